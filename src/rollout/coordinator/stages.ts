// The order of a rollout: control planes one at a time, a canary, the other workers, and only then the stored settings.
import type { Node } from '../../kube/objects.ts';
import { eachAtMost } from '../../support/pool.ts';
import { UPDATE_LABEL, formatUpdate, updateOf } from '../node-labels.ts';
import { recordChanges } from '../../engine/run.ts';
import { withAbort } from '../../support/waiting.ts';
import { mayProve } from '../plan/checks.ts';
import type { Coordination } from './context.ts';
import { lowerKubeProxy } from '../kube-proxy.ts';
import { inOrder, isControlPlane, listNodes, nameOf } from '../nodes.observe.ts';
import { type Plan, limitOf } from '../plan/plan.observe.ts';
import { CLUSTER_MAP, KUBELET_MAP, type SettingsMap, alteredMaps } from '../stored-settings.ts';
import { type Judge, isDue, isUnderWay } from '../progress.ts';
import { storeSettings } from './cluster-objects.ts';
import { giveTurn, patchNode } from './update-node.ts';

export interface Stages extends Coordination {
  plan: Plan;
  judge: Judge;
}

const CALLS_AT_ONCE = 20;

/** Ends when every node that can has the change, or when `stopping` has aborted. */
export async function rollOut(run: Stages): Promise<void> {
  const { plan, rollout, stopping } = run;
  const planned = plan.selected.map(({ node }) => node);
  // The process before this one was killed after this failure. No other node goes on unless this one now succeeds.
  const earlier = plan.selected.find(({ standing }) => standing.state === 'failed');
  if (earlier) await takeTurn(run, earlier.standing.name);

  const controlPlanes = planned.filter(isControlPlane);
  if (rollout.change.kubeletVersion) {
    await rollWorkers(run, workersOf(run, planned));
    await takeTurns(run, 1, controlPlanes);
  } else {
    await checkControlPlanes(run, controlPlanes);
    if (!stopping.aborted) await lowerKubeProxy(run, plan);
    await takeTurns(run, 1, controlPlanes);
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
  for (const node of joined) run.nodes.see(nameOf(node), node);
  await catchUp(run, joined);
  if (!stopping.aborted) await markBehind(run, new Set([...known, ...joined.map(nameOf)]));
}

/** For nodes whose change has been proved. */
export async function catchUp(run: Stages, nodes: Node[]): Promise<void> {
  const ordered = inOrder(nodes);
  await takeTurns(run, 1, ordered.filter(isControlPlane));
  await takeTurns(run, limitOf(run.plan), workersOf(run, ordered));
}

/** Each host has files of its own, so all make their checks before the first is changed. That one does so in its turn. */
async function checkControlPlanes(run: Stages, nodes: Node[]): Promise<void> {
  const standings = nodes.map((node) => run.judge(run.nodes.get(nameOf(node)) ?? node));
  if (standings.some(({ state }) => ['draining', 'applying', 'done'].includes(state))) return;
  const due = nodes.filter(
    (_, index) => isDue(standings[index]!) && standings[index]!.changes.includes('control plane'),
  );
  await each(run, Infinity, due.slice(1), (name) => takeTurn(run, name, true));
}

async function rollWorkers(run: Stages, queue: Node[]): Promise<void> {
  const isDone = (node: Node): boolean => run.judge(run.nodes.get(nameOf(node)) ?? node).state === 'done';
  for (let hasPassed = queue.some(isDone); !hasPassed && queue.length > 0 && !run.stopping.aborted;) {
    const canary = queue.shift()!;
    await takeTurn(run, nameOf(canary));
    hasPassed = isDone(canary);
  }
  await takeTurns(run, limitOf(run.plan), queue);
}

/** Those that have a turn come first, since they count against the limit already. */
const workersOf = ({ judge }: Stages, nodes: Node[]): Node[] =>
  [true, false].flatMap((first) => nodes.filter((node) => !isControlPlane(node) && isUnderWay(judge(node)) === first));

const takeTurns = (run: Stages, limit: number, nodes: Node[]): Promise<void> =>
  each(run, limit, nodes, (name) => takeTurn(run, name));

/** A node is judged when its time has come, since it may have left or come back by then. */
async function takeTurn(run: Stages, name: string, onlyChecks = false): Promise<void> {
  const { plan, rollout } = run;
  const node = run.nodes.get(name);
  if (!node) return run.show(name, 'skipped', 'it was deleted');
  const standing = run.judge(node);
  const isNeeded = plan.older.includes(name);
  if (!isDue(standing) && standing.state !== 'failed' && !(isNeeded && standing.state === 'behind')) {
    // It has been brought up to date by hand.
    if (rollout.phase === 'done' && standing.state !== 'behind') await setTurnLabel(run, name, null);
    return run.show(name, standing.state, standing.detail);
  }

  const outcome = await giveTurn(run, name, { isNeeded, onlyChecks });
  run.show(name, outcome.state, outcome.state === 'failed' ? undefined : outcome.detail);
  if (outcome.state === 'done') recordChanges(run, [{ action: 'update', target: `node/${name}` }]);
  if (outcome.state === 'behind' && isNeeded) {
    const message = `${name} must run ${rollout.change.kubernetesVersion} before any worker does, and ${outcome.detail}`;
    run.stop({ nodeName: name, code: 'NODE_NOT_READY', message, hint: "Run 'nodeboot status' there." });
  }
}

async function store(run: Stages, map: SettingsMap): Promise<void> {
  const { plan, rollout, nodes, judge } = run;
  if (run.stopping.aborted || !alteredMaps(rollout.change, plan.stored).some((item) => item.map === map)) return;
  const hasIt = (node: Node): boolean => !isDue(judge(node)) && mayProve({ node, standing: judge(node) }, map);
  if (!plan.selected.flatMap(({ standing }) => nodes.get(standing.name) ?? []).some(hasIt)) {
    const message = `No node has taken the new ${map.name}, so it is not stored`;
    return run.stop({ code: 'NODE_NOT_READY', message, hint: "'nodeboot rollout status' says why." });
  }
  await run.confirmLease();
  await storeSettings(run, map);
}

/** The label is what a control plane's daemon watches for. Those of an earlier rollout go. */
function markBehind(run: Stages, selected: Set<string>): Promise<void> {
  const label = formatUpdate({ id: run.rollout.id, isBehind: true });
  return each(run, CALLS_AT_ONCE, run.nodes.all(), async (name, node) => {
    const isBehind = selected.has(name) && ['behind', 'waiting'].includes(run.judge(node).state);
    await setTurnLabel(run, name, isBehind ? label : null);
  });
}

/** Waits for the nodes that are applying a change, takes every other turn back, and lets no node catch up. */
export function windDown(run: Stages): Promise<void> {
  const labelled = run.nodes.all().filter((node) => updateOf(node));
  return each({ ...run, stopping: run.signal }, Infinity, labelled, async (name, node) => {
    const turn = updateOf(node);
    if (turn?.step && turn.id === run.rollout.id) await takeTurn(run, name);
    await setTurnLabel(run, name, null);
  });
}

async function setTurnLabel(run: Stages, name: string, value: string | null): Promise<void> {
  const node = run.nodes.get(name);
  if (node && (node.metadata?.labels?.[UPDATE_LABEL] ?? null) !== value)
    await patchNode(run, name, { metadata: { labels: { [UPDATE_LABEL]: value } } });
}

const each = (
  run: Stages,
  limit: number,
  nodes: Node[],
  work: (name: string, node: Node) => Promise<void>,
): Promise<void> =>
  withAbort(run.signal, (signal, fail) =>
    eachAtMost(limit, nodes, { signal, fail }, async (node) => {
      if (!run.stopping.aborted) await work(nameOf(node), node);
    }),
  );
