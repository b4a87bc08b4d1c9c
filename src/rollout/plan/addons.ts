// What a rollout does to the cluster's add-ons.
import { isDeepStrictEqual } from 'node:util';
import type { Copy } from '../../addons/copies.ts';
import type { Revision } from '../../kube/revision.ts';
import type { AddonsChange } from '../../kube/settings.observe.ts';
import { retry } from '../../support/waiting.ts';
import { specOf } from './options.ts';
import type { ClusterState, Plan, Planner } from './plan.observe.ts';

/** Undefined if the config names none. */
export async function addonsOfConfig(
  run: Planner,
  { stored }: ClusterState,
): Promise<{ change: AddonsChange; copies: Copy[] } | undefined> {
  const { config } = run;
  const { removeAddons: removed = [] } = specOf(config);
  if (removed.length === 0 && !config.documents.NodebootConfiguration?.addons?.length) return undefined;
  const given = await (await import('../../addons/read.observe.ts')).readAddons(run.host.files, config);
  return (await import('../../addons/plan.observe.ts')).planAddons(run.api, run, stored.addons ?? {}, {
    given,
    removed,
  });
}

/** The add-ons that differ from a revision's, and those that a rollout has left half applied. */
export function addonsOfRevision({ settings }: Revision, { stored, previous }: ClusterState): AddonsChange | undefined {
  const ids = settings.addons ?? {};
  const present = stored.addons ?? {};
  const unfinished = previous?.phase === 'done' ? undefined : previous?.change.addons;
  if (!unfinished && isDeepStrictEqual(ids, present)) return undefined;
  return {
    ids,
    given: Object.keys(ids).filter((name) => ids[name] !== present[name] || unfinished?.given.includes(name)),
  };
}

/** Throws for an object that the API server refuses. Without `planned`, the cluster has the copies. */
export async function tryAddons(run: Planner, change: AddonsChange, planned?: Copy[]): Promise<Plan['addons']> {
  const { fetchCopies } = await import('../../addons/plan.observe.ts');
  const { compareAddons } = await import('../../addons/addons.kind.ts');
  const copies = planned ?? (await retry(run, () => fetchCopies(run.api, change, run.signal)));
  const changes = await compareAddons(
    { all: copies, given: change.given, prunes: true, kubeconfig: run.kubeconfig },
    run,
  );
  return { copies, changes };
}
