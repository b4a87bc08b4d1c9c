import { table, timeLeft } from '../../cli/format.ts';
import { formatSpan } from '../../support/duration.ts';
import { excerpt } from '../../support/text.ts';
import type { ClusterStatus } from './cluster-status.ts';
import type { NodeHealth } from './node-health.ts';

const HEADER = ['NODE', 'HEALTH', 'KUBELET', 'RUNTIME', 'NODEBOOT', 'REVISION', 'CORDON', 'EXPIRY', 'REBOOT', 'CAUSE'];

export function clusterText({ nodes = [], etcd = [], lastBackup, revision }: Partial<ClusterStatus>): string {
  if (nodes.length === 0) return '';
  const age = lastBackup && `${formatSpan(Math.max(0, Date.now() - Date.parse(lastBackup.at)))} ago`;
  const summary = [
    ['Revision', String(revision ?? '-')],
    ['etcd', etcdText(etcd)],
    ['Last backup', lastBackup ? `${excerpt(lastBackup.at, 30)} on ${lastBackup.node}, ${age}` : 'None is known'],
  ];
  return `${table([HEADER, ...nodes.map(rowOf)], '')}\n${table(summary, '')}`;
}

const rowOf = (node: NodeHealth): string[] => [
  node.name,
  node.health,
  node.kubeletVersion,
  node.runtimeVersion.replace('://', ' '),
  node.nodebootVersion ?? '-',
  String(node.revision ?? '-'),
  node.cordoned ? 'yes' : 'no',
  node.expiresAt ? timeLeft(node.expiresAt) : '-',
  node.needsReboot === undefined ? '-' : node.needsReboot ? 'needed' : 'no',
  // The error has each cause in full.
  excerpt(node.cause ?? '', 100),
];

function etcdText(members: ClusterStatus['etcd']): string {
  const serving = members.filter(({ outcome }) => outcome === 'pass' || outcome === 'warn');
  // Each daemon has counted the members at another time, so of a healthy member only the version is shown.
  const wordsOf = ({ node, outcome, observed = `${node} does not say` }: (typeof members)[number]): string =>
    excerpt(outcome === 'pass' ? observed.replace(/,.*/, '') : observed, 200);
  const words = [...new Set(members.map(wordsOf))].join('; ');
  return `Serves on ${serving.length} of ${members.length} control planes${words && `: ${words}`}`;
}
