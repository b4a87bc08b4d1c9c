// Tells the cluster how this node is. The supervisor does so, since a reconcile may crash, or run with no daemon.
import type { Context } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import { withFailover } from '../kube/failover.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { routesOf } from '../state/admin.ts';
import { isUsable, readIdentity } from '../state/identity.ts';
import type { NodeStatus } from '../status/cluster/node-status.ts';
import { publishStatus } from '../status/cluster/publish.apply.ts';
import { formatTime } from '../support/duration.ts';
import { KUBELET_SERVING_CERTIFICATE } from '../support/paths.ts';
import { silentReporter } from '../support/reporter.ts';
import { cut } from '../support/text.ts';
import { retry } from '../support/waiting.ts';
import type { ReconcileResult } from './report.ts';
import manifest from 'nodeboot/package.json' with { type: 'json' };

/** It tries until the signal aborts. */
export type Publisher = (status: NodeStatus | 'stopped', signal: AbortSignal) => Promise<void>;

const PAUSE_MS = 2000;

/** It remembers the node's last good credentials, so that it can still say when they have been damaged. */
export function createPublisher(files: Files, connect: Context['connect']): Publisher {
  let known: { name: string; routes: Access[] } | undefined;
  return async (status, signal) => {
    const identity = await readIdentity(files, undefined).catch(() => undefined);
    if (isUsable(identity)) known = { name: identity.nodeName, routes: await routesOf(files, identity.access) };
    if (!known) return;
    const { name, routes } = known;
    const api = withFailover(routes.map((access) => connect(access)));
    const publish = (): Promise<void> => publishStatus(api, name, status, signal);
    try {
      await retry({ signal, reporter: silentReporter }, () => publish().catch(publish), PAUSE_MS);
    } finally {
      api.close();
    }
  };
}

/** What a reconcile has found. `bootId` is the host's. */
export function statusAfter({ error, daemon }: ReconcileResult, bootId: string | undefined): NodeStatus {
  const { probes = [], certificates = [], problems = [], etcd } = daemon ?? {};
  const lastBackupAt = Math.max(daemon?.lastBackupAt ?? 0, daemon?.anyBackupAt ?? 0);
  const failed = probes.find(({ outcome, causedBy }) => outcome === 'fail' && !causedBy);
  const otherRun = probes.find(({ name, outcome }) => name === 'run' && outcome === 'unknown');
  const {
    name: reason,
    observed: cause,
    hint,
  } = failed ??
    (error && { name: error.code, observed: error.message, hint: error.hint }) ??
    otherRun ?? { name: problems[0] && 'held', observed: problems[0] };
  // Nothing checks the kubelet's self-signed certificate.
  const expiries = certificates.flatMap(({ path, expiresAt }) =>
    path === KUBELET_SERVING_CERTIFICATE ? [] : expiresAt,
  );
  const ofEtcd = probes.find(({ name }) => name === 'etcd');
  return {
    state: cause === undefined ? 'healthy' : reason === 'run' && otherRun ? 'changing' : 'unhealthy',
    nodeboot: manifest.version,
    bootId,
    reason,
    cause: cause && cut(cause, 1000),
    hint: hint && cut(hint, 1000),
    expiresAt: expiries.sort()[0],
    etcdOutcome: ofEtcd?.outcome,
    etcd: (ofEtcd?.outcome === 'pass' && etcd) || ofEtcd?.observed,
    lastBackupAt: lastBackupAt ? formatTime(lastBackupAt) : undefined,
  };
}
