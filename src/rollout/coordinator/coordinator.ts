import type { Api } from '../../kube/api.ts';
import { follow } from '../../kube/follow.ts';
import type { ConfigMap } from '../../kube/objects.ts';
import { NodebootError } from '../../support/errors.ts';
import { withAbort } from '../../support/waiting.ts';
import { SLACK_MS, callerOf } from '../api-retry.ts';
import { cacheNodes, listNodes } from '../nodes.observe.ts';
import { planRollout } from '../plan/plan.observe.ts';
import { type RolloutNode, progressReader } from '../progress.ts';
import { type Failure, ROLLOUT_NAME, type Rollout, rolloutIn } from '../record.ts';
import { readSettings } from '../stored-settings.ts';
import type { Coordinator, LeaseHolder } from './context.ts';
import { windDown } from './stages.ts';
import { updateRecord } from './write.apply.ts';

/** Is called whenever a node's state has changed, with that node and all the others. */
export type ProgressListener = (node: RolloutNode, all: ReadonlyMap<string, RolloutNode>) => void;

interface Work {
  /** Without it, the rollout is only wound down. */
  stages?: (run: Coordinator) => Promise<'handed-over' | void>;
  progress?: ProgressListener;
}

/**
 * Runs the stages of a rollout that is in the record. If a node fails or the rollout is aborted, it cancels the other
 * nodes' updates first and records the failure last. Until then, the same command can resume from here.
 */
export function coordinate(
  holder: LeaseHolder,
  rollout: Rollout,
  { stages, progress }: Work = {},
): Promise<{ rollout: Rollout; nodes: RolloutNode[] }> {
  return withAbort(holder.signal, async (signal, crash) => {
    const call = callerOf({ ...holder, signal }, holder.api, rollout.pace.timeoutMs + SLACK_MS);
    const plan = await call(async (api, within) => {
      const run = { ...holder, signal: within };
      const all = await listNodes(api, undefined, within);
      return planRollout(run, api, rollout, { all, stored: await readSettings(api, run) });
    });
    const progressOf = progressReader(rollout, plan.stored);
    const nodes = cacheNodes(holder.api, plan.all, signal, crash);
    const shown = new Map(plan.selected.map((item) => [item.progress.name, item.progress]));
    const show: Coordinator['show'] = (name, state, detail) => {
      const before = shown.get(name);
      if (before?.state === state && before.detail === detail) return;
      const now = progressOf(nodes.get(name) ?? { metadata: { name } });
      shown.set(name, { ...before, ...now, state, detail: detail ?? (state === 'done' ? now.detail : undefined) });
      progress?.(shown.get(name)!, shown);
    };

    let failure: Failure | undefined;
    const ending = await withAbort(signal, async (stopping, halt) => {
      const end = (): void => halt(new NodebootError('ROLLOUT_ABORTED', 'The rollout has stopped', ''));
      const stop: Coordinator['stop'] = (cause) => ((failure ??= cause), end());
      const run = { ...holder, signal, call, rollout, plan, progressOf, nodes, stopping, stop, show };
      if (['failed', 'aborted'].includes(rollout.phase)) end();
      else onAbort(holder.api, rollout, end, signal).catch(crash);
      const outcome = await stages?.(run);
      if (!stopping.aborted) return outcome ?? 'done';
      // Add-ons ask nothing of a node, and one that is behind catches up once they are finished or taken back.
      if (!(failure && rollout.task?.addons)) await windDown(run);
      return failure && rollout.phase !== 'aborted' ? 'failed' : 'aborted';
    });

    const phase = ending === 'done' || ending === 'failed' ? ending : undefined;
    const last = await updateRecord({ ...holder, call }, (current) =>
      phase && current?.id === rollout.id && current.phase !== phase ? { ...current, phase, failure } : undefined,
    );
    return { rollout: last?.id === rollout.id ? last : { ...rollout, phase: 'aborted' }, nodes: [...shown.values()] };
  });
}

/** Deleting the record is an abort too. */
function onAbort(api: Api, { id }: Rollout, end: () => void, signal: AbortSignal): Promise<void> {
  const update = (map: ConfigMap): void => {
    const current = rolloutIn(map);
    if (current.id === id && current.phase === 'aborted') end();
  };
  const path = `/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3D${ROLLOUT_NAME}`;
  return follow<ConfigMap>(api, { path }, { replace: (maps) => maps.forEach(update), update, remove: end }, signal);
}
