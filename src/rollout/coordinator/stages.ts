// The order of a rollout: add-ons, control planes one at a time, a canary, the other workers, and only then the stored settings.
import { recordChanges } from '../../engine/run.ts';
import { type Node, isControlPlane } from '../../kube/objects.ts';
import { eachAtMost } from '../../support/pool.ts';
import { withAbort } from '../../support/waiting.ts';
import { type NodeUpdate, UPDATE_LABEL, formatUpdate, updateOf } from '../node-labels.ts';
import { inOrder, listNodes, nameOf } from '../nodes.observe.ts';
import { mayProve } from '../plan/checks.ts';
import { limitOf } from '../plan/plan.observe.ts';
import { findOwnNode } from '../plan/task.ts';
import { DELETED, type RolloutNode, isDue, isUnderWay } from '../progress.ts';
import { CLUSTER_MAP, FILES_MAP, KUBELET_MAP, type SettingsMap, alteredMaps } from '../stored-settings.ts';
import { moveClients } from './clients.ts';
import type { Coordinator } from './context.ts';
import { label } from './node.apply.ts';
import { updateNode } from './update-node.ts';
import { lowerKubeProxy, storeSettings, updateRecord, writeNode } from './write.apply.ts';

const CALLS_AT_ONCE = 20;

/** Ends when every node that can has the change, or when `stopping` has aborted. */
export async function rollOut(run: Coordinator): Promise<'handed-over' | void> {
  const { plan, rollout, stopping } = run;
  if (rollout.change.addons) await (await import('./addons.ts')).rollOutAddons(run, rollout.change.addons);
  if (rollout.task) return rollOutTask(run);
  const planned = plan.selected.map(({ node }) => node);
  await retryFailed(run, planned);

  const controlPlanes = planned.filter(isControlPlane);
  if (rollout.change.kubeletVersion) {
    await rollWorkers(run, workersOf(run, planned));
    await updateAll(run, 1, controlPlanes);
  } else {
    await checkControlPlanes(run, controlPlanes);
    if (!stopping.aborted) await lowerKubeProxy(run);
    await moveClients(run, 'before-nodes');
    await updateAll(run, 1, controlPlanes);
    // In this order, a control plane that joins meanwhile gets no flag without its file.
    await store(run, FILES_MAP);
    await store(run, CLUSTER_MAP);
    await rollWorkers(run, workersOf(run, planned));
  }
  await store(run, KUBELET_MAP);
  if (stopping.aborted) return;

  // These have joined meanwhile, with the settings that were stored then.
  const known = new Set(planned.map(nameOf));
  const now = rollout.selector
    ? await run.call((api, signal) => listNodes(api, rollout.selector, signal))
    : run.nodes.all();
  const joined = now.filter((node) => !known.has(nameOf(node)));
  for (const node of joined) run.nodes.set(nameOf(node), node);
  await catchUp(run, joined);
  for (const node of joined) known.add(nameOf(node));
  await moveClients(run, 'after-nodes');
  await labelBehind(
    run,
    (node) => known.has(nameOf(node)) && ['behind', 'waiting'].includes(run.progressOf(node).state),
  );
}

/** The host of this process reboots last, and the control planes' daemons see to that. */
async function rollOutTask(run: Coordinator): Promise<'handed-over' | void> {
  const { plan, rollout } = run;
  const own = rollout.isHandedOver ? undefined : await findOwnNode(run.host.system, plan);
  const planned = plan.selected.map(({ node }) => node);
  const unsure = planned.filter((node) => latest(run, node).changes.includes('reboot if required'));
  await each(
    run,
    CALLS_AT_ONCE,
    unsure.filter((node) => latest(run, node).state === 'waiting'),
    (name) => updateIfDue(run, name, true),
  );

  const others = planned.filter((node) => nameOf(node) !== own);
  await retryFailed(run, others);
  await updateAll(run, 1, others.filter(isControlPlane));
  await rollWorkers(run, workersOf(run, others));
  const last = planned.find((node) => nameOf(node) === own);
  if (last && !run.stopping.aborted && needsUpdate(latest(run, last))) {
    await updateRecord(run, (current) => (current?.id === rollout.id ? { ...current, isHandedOver: true } : undefined));
    await setLabel(run, nameOf(last), { id: rollout.id, isBehind: true });
    return 'handed-over';
  }
  // A node that has missed an earlier rollout still catches up with the settings.
  await labelBehind(run, (node) => !!updateOf(node)?.isBehind && updateOf(node)?.id !== rollout.id);
}

/** A rollout that is resumed may have stopped at a node. No other goes on unless that one now succeeds. */
async function retryFailed(run: Coordinator, nodes: Node[]): Promise<void> {
  const failed = nodes.find((node) => latest(run, node).state === 'failed');
  if (failed) await updateIfDue(run, nameOf(failed));
}

const needsUpdate = (progress: RolloutNode): boolean => isDue(progress) || progress.state === 'failed';

/** Needs no canary, since other nodes have already proved the change. */
export async function catchUp(run: Coordinator, nodes: Node[]): Promise<void> {
  const ordered = inOrder(nodes);
  await updateAll(run, 1, ordered.filter(isControlPlane));
  await updateAll(run, limitOf(run.plan), workersOf(run, ordered));
}

/** Each host has its own files, so all make their checks before the first is changed. The first checks in its update. */
async function checkControlPlanes(run: Coordinator, nodes: Node[]): Promise<void> {
  if (nodes.some((node) => ['draining', 'applying', 'done'].includes(latest(run, node).state))) return;
  const due = nodes.filter((node) => isDue(latest(run, node)) && latest(run, node).changes.some(isOfPods));
  await each(run, Infinity, due.slice(1), (name) => updateIfDue(run, name, true));
}

const isOfPods = (change: string): boolean => change === 'control plane' || change === 'files';

const latest = ({ nodes, progressOf }: Coordinator, node: Node): RolloutNode =>
  progressOf(nodes.get(nameOf(node)) ?? node);

async function rollWorkers(run: Coordinator, queue: Node[]): Promise<void> {
  const isDone = (node: Node): boolean => latest(run, node).state === 'done';
  for (let hasPassed = queue.some(isDone); !hasPassed && queue.length > 0 && !run.stopping.aborted;) {
    const canary = queue.shift()!;
    await updateIfDue(run, nameOf(canary));
    hasPassed = isDone(canary);
  }
  await updateAll(run, limitOf(run.plan), queue);
}

/** Workers whose update is under way come first, since they already count against the limit. */
const workersOf = ({ progressOf }: Coordinator, nodes: Node[]): Node[] =>
  [true, false].flatMap((first) =>
    nodes.filter((node) => !isControlPlane(node) && isUnderWay(progressOf(node)) === first),
  );

const updateAll = (run: Coordinator, limit: number, nodes: Node[]): Promise<void> =>
  each(run, limit, nodes, (name) => updateIfDue(run, name));

/** A node's progress is read when its time has come, since it may have left or come back by then. */
async function updateIfDue(run: Coordinator, name: string, onlyChecks = false): Promise<void> {
  const { plan, rollout } = run;
  const node = run.nodes.get(name);
  if (!node) return run.show(name, 'skipped', DELETED);
  const progress = run.progressOf(node);
  const isRequired = plan.notUpgraded.includes(name);
  if (!needsUpdate(progress) && !(isRequired && progress.state === 'behind')) {
    // It has been brought up to date by hand.
    if (rollout.phase === 'done' && progress.state !== 'behind') await setLabel(run, name);
    return run.show(name, progress.state, progress.detail);
  }

  const outcome = await updateNode(run, name, { isRequired, onlyChecks });
  run.show(name, outcome.state, outcome.state === 'failed' ? undefined : outcome.detail);
  if (outcome.state === 'done') recordChanges(run, [{ action: 'update', target: `node/${name}` }]);
  if (outcome.state === 'behind' && isRequired) {
    const message = `${name} must run ${rollout.change.kubernetesVersion} before any worker does, and ${outcome.detail}`;
    run.stop({ nodeName: name, code: 'NODE_NOT_READY', message, hint: "Run 'nodeboot status' there." });
  }
}

async function store(run: Coordinator, map: SettingsMap): Promise<void> {
  const { plan, rollout, nodes, progressOf } = run;
  if (run.stopping.aborted || !alteredMaps(rollout.change, plan.stored).some((item) => item.map === map)) return;
  const hasIt = (node: Node): boolean =>
    !isDue(progressOf(node)) && mayProve({ node, progress: progressOf(node) }, map);
  if (!plan.selected.flatMap(({ progress }) => nodes.get(progress.name) ?? []).some(hasIt)) {
    const message = `No node has taken the new ${map.name}, so it is not stored`;
    return run.stop({ code: 'NODE_NOT_READY', message, hint: "'nodeboot rollout status' says why." });
  }
  await run.confirmLease();
  await storeSettings(run, map);
}

/** A control plane's daemon watches for this label. The labels of an earlier rollout are removed. */
function labelBehind(run: Coordinator, isBehind: (node: Node) => boolean): Promise<void> {
  const update = { id: run.rollout.id, isBehind: true };
  return each(run, CALLS_AT_ONCE, run.nodes.all(), (name, node) =>
    setLabel(run, name, isBehind(node) ? update : undefined),
  );
}

/** Waits for the nodes that are applying a change, cancels every other update, and lets no node catch up. */
export function windDown(run: Coordinator): Promise<void> {
  const labelled = run.nodes.all().filter((node) => updateOf(node));
  return each({ ...run, stopping: run.signal }, Infinity, labelled, async (name, node) => {
    const update = updateOf(node);
    if (update?.step && update.id === run.rollout.id) await updateIfDue(run, name);
    await setLabel(run, name);
  });
}

async function setLabel(run: Coordinator, name: string, update?: NodeUpdate): Promise<void> {
  const node = run.nodes.get(name);
  if (node && node.metadata.labels?.[UPDATE_LABEL] !== (update && formatUpdate(update)))
    await writeNode(run, 'label', name, label(update));
}

const each = (
  run: Coordinator,
  limit: number,
  nodes: Node[],
  work: (name: string, node: Node) => Promise<void>,
): Promise<void> =>
  withAbort(run.signal, (signal, fail) =>
    eachAtMost(limit, nodes, { signal, fail }, async (node) => {
      if (!run.stopping.aborted) await work(nameOf(node), node);
    }),
  );
