import type { Phases } from '../engine/mode.ts';
import { NodebootError } from '../support/errors.ts';
import { quoted } from '../support/text.ts';

const within = (group: string, names: string): string[] => names.split(' ').map((name) => `${group}/${name}`);

/** kubeadm's phases, in its order. */
export const PHASES = {
  init: [
    'preflight',
    ...within('certs', 'ca apiserver apiserver-kubelet-client front-proxy-ca front-proxy-client'),
    ...within('certs', 'etcd-ca etcd-server etcd-peer etcd-healthcheck-client apiserver-etcd-client sa'),
    ...within('kubeconfig', 'admin super-admin kubelet controller-manager scheduler'),
    'etcd/local',
    ...within('control-plane', 'apiserver controller-manager scheduler'),
    'kubelet-start',
    'wait-control-plane',
    ...within('upload-config', 'kubeadm kubelet'),
    'upload-certs',
    'mark-control-plane',
    'bootstrap-token',
    'kubelet-finalize/enable-client-cert-rotation',
    ...within('addon', 'coredns kube-proxy'),
    'show-join-command',
  ],
  join: [
    'preflight',
    ...within('control-plane-prepare', 'download-certs certs kubeconfig control-plane'),
    'check-etcd',
    'kubelet-start',
    'kubelet-wait-bootstrap',
    ...within('control-plane-join', 'etcd update-status mark-control-plane'),
    'wait-control-plane',
  ],
  reset: ['preflight', 'remove-etcd-member', 'cleanup-node'],
  'upgrade apply': [
    'preflight',
    'control-plane',
    ...within('upload-config', 'kubeadm kubelet'),
    'kubeconfig',
    'kubelet-config',
    'bootstrap-token',
    ...within('addon', 'coredns kube-proxy'),
    'post-upgrade',
  ],
  'upgrade node': [
    'preflight',
    'control-plane',
    'kubeconfig',
    'kubelet-config',
    ...within('addon', 'coredns kube-proxy'),
    'post-upgrade',
  ],
};

// Other versions of kubeadm have these names for the same work.
const ALIASES = new Map([
  ['etcd-join', 'control-plane-join/etcd'],
  ['kubelet-finalize/experimental-cert-rotation', 'kubelet-finalize/enable-client-cert-rotation'],
]);

export const ALL_PHASES: Phases = { runs: () => true, alone: false };

/** `only` and each of `skipped` is a phase or a group, such as `addon/coredns`, `addon` or `addon/all`. */
export function selectPhases(command: keyof typeof PHASES, only: string | undefined, skipped: string[] = []): Phases {
  const all = PHASES[command];
  const expand = (given: string): string[] => {
    const found = all.filter((phase) => isWithin(phase, ALIASES.get(given) ?? given.replace(/\/all$/, '')));
    if (found.length > 0) return found;
    const [group = ''] = given.split('/');
    const near = all.filter((phase) => isWithin(phase, group));
    const known = near.length > 0 ? near : [...new Set(all.map((phase) => phase.split('/')[0]))];
    const hint = `It has: ${known.join(', ')}.`;
    throw new NodebootError('USAGE', `${command} has no phase ${quoted(given)}`, hint);
  };
  const left = new Set(skipped.flatMap(expand));
  const chosen = (only === undefined ? all : expand(only)).filter((phase) => !left.has(phase));
  return { runs: (name) => chosen.some((phase) => isWithin(phase, name)), alone: only !== undefined };
}

const isWithin = (phase: string, name: string): boolean => phase === name || phase.startsWith(`${name}/`);
