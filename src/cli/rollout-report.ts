// A rollout's plan, progress and outcome as text.
import type { RolloutResult, RolloutSummary } from '../commands/rollout/result.ts';
import type { RolloutNode } from '../commands/rollout/standing.ts';
import { someOf } from '../support/text.ts';
import { section, table } from './format.ts';

const STATES = ['failed', 'applying', 'draining', 'preparing', 'waiting', 'behind', 'skipped', 'done', 'current'];

/** A row for each node, or for each run of nodes that have the same cells where there are many. */
function rowsOf(nodes: RolloutNode[], cellsOf: (node: RolloutNode) => string[]): string[][] {
  const groups = new Map<string, { names: string[]; cells: string[] }>();
  for (const node of nodes) {
    const cells = cellsOf(node).map((cell) => cell.replaceAll('\n', ' '));
    const key = JSON.stringify([nodes.length > 20 ? '' : node.name, ...cells]);
    if (!groups.has(key)) groups.set(key, { names: [], cells });
    groups.get(key)!.names.push(node.name);
  }
  return [...groups.values()].map(({ names, cells }) => [someOf(names, 3), ...cells]);
}

function whatOf({ kubernetesVersion, settings, selector }: RolloutSummary): string {
  const what = [kubernetesVersion ?? [], settings].flat().join(', ') || "the cluster's stored settings";
  return selector ? `${what}, for ${selector}` : what;
}

const leftOut = (nodes: RolloutNode[]): string =>
  section(
    'Left out',
    rowsOf(
      nodes.filter(({ state }) => state === 'behind' || state === 'skipped'),
      ({ state, detail = '' }) => [state === 'behind' ? `${detail}; it catches up when it can` : detail],
    ),
  );

export function planText({ rollout, nodes, diff = '' }: RolloutResult): string {
  const due = nodes.filter(({ restarts }) => restarts);
  const rows = rowsOf(due, ({ changes, restarts = [], drain }) => [
    changes.join(', '),
    restarts.join(', ') || 'nothing',
    drain ? `yes: ${drain}` : 'no',
  ]);
  const finished = nodes.filter(({ state }) => state === 'current' || state === 'done').length;
  const order = `Control planes go one at a time, then one worker, then the others ${rollout?.maxUnavailable} at a time.\n`;
  return [
    diff && `${diff}\n`,
    section(`Plan: ${whatOf(rollout!)}`, due.length > 0 ? [['NODE', 'CHANGES', 'RESTARTS', 'DRAINED'], ...rows] : []),
    leftOut(nodes),
    finished > 0 ? `${finished} of ${nodes.length} nodes have it already.\n` : '',
    due.length > 1 ? order : '',
  ].join('');
}

function tally(nodes: RolloutNode[]): string {
  const counts = STATES.map((name) => [nodes.filter(({ state }) => state === name).length, name] as const);
  return counts.flatMap(([count, name]) => (count > 0 ? `${count} ${name}` : [])).join(', ');
}

const statusTable = (nodes: RolloutNode[]): string =>
  table([
    ['NODE', 'ROLE', 'KUBELET', 'STATE', ''],
    ...rowsOf(nodes, ({ role, kubeletVersion, state, detail = '' }) => [role, kubeletVersion, state, detail]),
  ]);

export const liveLines = (nodes: RolloutNode[]): string[] => [
  tally(nodes),
  ...statusTable(nodes).trimEnd().split('\n'),
];

export const progressLine = ({ name, state, detail }: RolloutNode): string =>
  `${name}: ${state}${detail ? ` (${detail})` : ''}`;

export function outcomeText({ rollout, nodes }: Pick<RolloutResult, 'rollout' | 'nodes'>): string {
  const notes = rowsOf(
    nodes.filter(({ state, detail }) => state === 'done' && detail),
    ({ detail = '' }) => [detail],
  );
  const last = rollout
    ? `The rollout is ${rollout.phase}: ${tally(nodes)}.`
    : 'No node that takes part has anything to change.';
  return `${leftOut(nodes)}${section('Notes', notes)}${last}\n`;
}

export function statusText({ rollout, nodes }: RolloutResult): string {
  if (!rollout) return 'This cluster has had no rollout.\n';
  const { id, phase, startedAt, coordinator, failure } = rollout;
  const advice = {
    paused: "No process is at work on it. 'nodeboot rollout' finishes it, and 'nodeboot rollout abort' ends it.\n",
    failed: `${failure?.message}\n${failure?.hint}\n`,
  }[phase as string];
  return [
    `Rollout ${id} of ${whatOf(rollout)}, begun at ${startedAt}, is ${phase}${coordinator ? `, by ${coordinator}` : ''}.\n`,
    nodes.length > 0 ? `${statusTable(nodes)}${tally(nodes)}.\n` : '',
    advice ?? '',
  ].join('');
}
