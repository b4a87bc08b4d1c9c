// Which nodes a rollout would drain. Each node decides again in its update, since it may have settings of its own.
import { type Load, addPod, emptyLoad } from '../../cluster/node-load.observe.ts';
import type { Api } from '../../kube/api.ts';
import { listAll } from '../../kube/follow.ts';
import type { Metadata } from '../../kube/objects.ts';
import type { Pod } from '../../kube/pod-objects.ts';
import { isEmpty } from '../../support/data.ts';
import { type Finding, fatal, warn } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { flatten, kubeletAfter, kubeletVersionAfter } from '../../upgrade/settings-change.ts';
import { disruptionOf, lossesOf, reasonToDrain } from '../disruption.ts';
import { type Disruption, announcementOf } from '../node-labels.ts';
import { isDue } from '../progress.ts';
import { disruptionOfTask } from '../task.ts';
import type { Plan } from './plan.observe.ts';

const CHECK = 'Drain';

/** Fills in each node's `drain`, and gives what would stand in a drain's way. */
export async function planDrains(api: Api, plan: Plan, signal: AbortSignal): Promise<Finding[]> {
  const { pace } = plan.rollout;
  const disrupted = plan.selected
    .filter(({ progress }) => isDue(progress) && !pace.skipDrain)
    .map((item) => ({ ...item, disruption: expectedDisruption(plan, item), load: emptyLoad() }))
    .filter(({ disruption }) => !isEmpty(disruption));
  if (disrupted.length === 0) return [];

  const loads = new Map(disrupted.map(({ progress, load }) => [progress.name, load]));
  const count = (pod: Pod): boolean => {
    const load = loads.get(pod.spec.nodeName ?? '');
    if (load) addPod(load, pod);
    return false;
  };
  await listAll(api, '/api/v1/pods', count, signal);
  for (const { progress, disruption, load } of disrupted) progress.drain = reasonToDrain(disruption, load);

  const drained = disrupted.flatMap(({ progress, load }) => (progress.drain ? load : []));
  const findings = lossesOf(drained, pace).map(({ message, hint }) => fatal(CHECK, message, hint));
  const spent = await findSpentBudgets(api, drained, signal);
  if (spent.length === 0) return findings;
  const message = `These PodDisruptionBudgets allow no eviction now: ${someOf(spent)}`;
  return [...findings, warn(CHECK, message, 'A drain waits for them.')];
}

function expectedDisruption(
  { rollout: { change, task }, stored }: Plan,
  { node, progress }: Plan['selected'][number],
): Disruption {
  if (task) return progress.changes.includes('reboot if required') ? {} : disruptionOfTask(task);
  const base = { shared: stored.kubelet, selected: announcementOf(node)?.selected };
  const from = { version: progress.kubeletVersion, config: flatten(base) };
  const version = (progress.changes.includes('kubelet') && kubeletVersionAfter(change)) || from.version;
  return disruptionOf(from, { version, config: flatten(kubeletAfter(change, base)) }, node.status?.capacity);
}

interface Budget {
  metadata?: Metadata;
  status?: { expectedPods?: number; disruptionsAllowed?: number };
}

async function findSpentBudgets(api: Api, loads: Load[], signal: AbortSignal): Promise<string[]> {
  const namespaces = new Set(loads.flatMap(({ movable }) => movable.map(({ namespace }) => namespace)));
  if (namespaces.size === 0) return [];
  const isSpent = ({ metadata, status }: Budget): boolean =>
    namespaces.has(metadata?.namespace ?? '') && !!status?.expectedPods && !status.disruptionsAllowed;
  const { items } = await listAll(api, '/apis/policy/v1/poddisruptionbudgets', isSpent, signal);
  return items.map(({ metadata }) => `${metadata?.namespace}/${metadata?.name}`);
}
