// A rollout's plan, progress and outcome as text.
import { section, table } from '../cli/format.ts';
import { excerpt, someOf } from '../support/text.ts';
import type { RolloutNode } from './progress.ts';
import type { RolloutResult, RolloutSummary } from './result.ts';
import type { HistoryResult } from './status.ts';
import { describeTask } from './task.ts';

const STATES = [
  'failed',
  'applying',
  'draining',
  'preparing',
  'waiting',
  'behind',
  'skipped',
  'rolled-back',
  'done',
  'current',
];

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

function whatOf({
  kubernetesVersion,
  kubeletVersion,
  undoTo,
  settings,
  files = [],
  addons = [],
  task,
  selector,
}: RolloutSummary): string {
  const what =
    [
      task && addons.length === 0 ? describeTask(task) : [],
      kubernetesVersion ?? [],
      kubeletVersion ? `kubelets ${kubeletVersion}` : [],
      settings,
      files,
      addons.map((name) => `the add-on ${name}`),
    ]
      .flat()
      .join(', ') || "the cluster's stored settings";
  if (undoTo !== undefined) return `${what}, back to revision ${undoTo}`;
  return selector ? `${what}, for ${selector}` : what;
}

const leftOut = (nodes: RolloutNode[], rollout: RolloutSummary | undefined): string =>
  section(
    'Left out',
    rowsOf(
      nodes.filter(({ state }) => state === 'behind' || state === 'skipped'),
      ({ state, detail = '' }) => [
        state === 'behind' && !rollout?.task ? `${detail}; it catches up when it can` : detail,
      ],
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
  const workers = `one worker, then the others ${rollout?.maxUnavailable} at a time`;
  const order = rollout?.kubeletVersion
    ? `The kubelets go back first: ${workers}, then the control planes.\n`
    : `Control planes go one at a time${due.some(({ role }) => role === 'worker') ? `, then ${workers}` : ''}.\n`;
  return [
    diff && `${diff}\n`,
    section(`Plan: ${whatOf(rollout!)}`, due.length > 0 ? [['NODE', 'CHANGES', 'RESTARTS', 'DRAINED'], ...rows] : []),
    leftOut(nodes, rollout),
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
  const isPartial = rollout?.phase === 'done' && nodes.some(({ state }) => state === 'behind');
  const last = rollout
    ? `The rollout is ${rollout.phase}${isPartial ? ', without some nodes' : ''}${nodes.length > 0 ? `: ${tally(nodes)}` : ''}.`
    : 'No node that takes part has anything to change.';
  return `${leftOut(nodes, rollout)}${section('Notes', notes)}${last}\n`;
}

export function hardenedText({ changed, changes }: RolloutResult, isDryRun: boolean): string {
  if (!changed) return 'The cluster is hardened already; nothing changed.\n';
  if (!isDryRun)
    return 'The cluster is hardened. Earlier backups hold its Secrets as they were stored then: take a new one.\n';
  const later = {
    encrypt: 'Encrypt the Secrets, as a rotation does',
    check: 'Have the API servers check the kubelets',
  };
  const parts = Object.entries(later).flatMap(([name, text]) =>
    changes.some(({ action }) => action === name) ? text : [],
  );
  return `${section('Then', parts)}This was a dry run: nothing was changed.\n`;
}

export function statusText({ rollout, nodes }: RolloutResult): string {
  if (!rollout) return 'This cluster has had no rollout.\n';
  const { id, phase, startedAt, coordinator, failure } = rollout;
  const advice = {
    paused: "No process is at work on it. 'nodeboot rollout' finishes it, and 'nodeboot rollout abort' ends it.\n",
    'rolled-back':
      "Nodes were rolled back since. 'nodeboot rollout undo' takes the whole cluster back, and the same rollout brings them forward again.\n",
    failed: `${failure?.message}\n${failure?.hint}\n`,
  }[phase as string];
  return [
    `Rollout ${id} of ${whatOf(rollout)}, begun at ${startedAt}, is ${phase}${coordinator ? `, by ${coordinator}` : ''}.\n`,
    nodes.length > 0 ? `${statusTable(nodes)}${tally(nodes)}.\n` : '',
    advice ?? '',
  ].join('');
}

export function historyText({ revisions }: HistoryResult): string {
  if (revisions.length === 0) return 'This cluster stores no settings.\n';
  const rows = revisions.map(({ number, createdAt = '', author, kubernetesVersion, changed }) => {
    const { command = 'outside nodeboot', undoTo, host, files = [] } = author ?? {};
    const by = [command, undoTo && `--to ${undoTo}`, host && `on ${host}`].filter(Boolean).join(' ');
    const cells = [String(number), kubernetesVersion, createdAt, by, someOf(changed), someOf(files)];
    return cells.map((cell) => excerpt(cell));
  });
  return table([['REVISION', 'VERSION', 'SINCE', 'BY', 'CHANGED', 'FILES'], ...rows], '');
}
