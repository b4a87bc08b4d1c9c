// Control planes that were made together come due together, and must not restart together.
import { acquireLease, handOver } from '../../cluster/lease-lock.ts';
import { leasePath } from '../../cluster/objects.ts';
import { CHAIN, diagnose, isCause } from '../../health/diagnose.ts';
import { readSubject } from '../../health/subject.ts';
import { hasExpired } from '../../pki/cluster-pki.ts';
import { askCluster } from '../../resources/cluster/admin-api.ts';
import type { Run } from '../../run/run.ts';
import { adminClient } from '../../state/admin.ts';
import type { HostCertificate } from '../../state/certificates.ts';
import { isUrgent } from '../../state/expiry.ts';
import { NodebootError, NotYet } from '../../support/errors.ts';
import { excerpt } from '../../support/text.ts';
import { TimedOut, retry, withAbort, withDeadline } from '../../support/waiting.ts';

const LEASE = leasePath('nodeboot-certificate-renewal', 'kube-system');
const FAILED = ', whose renewal failed';
const PROBE_PATIENCE_MS = 5000;
// Beyond the renewal's own deadline, for its undo.
const LEASE_MARGIN_MS = 300_000;

interface Turn {
  timeoutMs: number;
  patienceMs?: number;
  kubeconfig?: string;
  isResumed: boolean;
}

const deferred = (why: string, hint = 'It is tried again later.'): NotYet =>
  new NotYet('RENEWAL_DEFERRED', `Certificates are due, and their renewal is put off: ${why}`, hint);

/** Runs `work` when this control plane is healthy and no other is renewing, or when its certificates cannot wait. */
export async function inTurn<T>(run: Run, due: HostCertificate[], turn: Turn, work: () => Promise<T>): Promise<T> {
  const { timeoutMs, patienceMs = timeoutMs, kubeconfig, isResumed } = turn;
  const subject = await readSubject(run.host.target);
  const holder = subject.nodeName ?? run.host.system.hostname();

  const attempt = async (waiting: Run): Promise<boolean> => {
    const cannotWait = isResumed || due.some(isUrgent);
    const { memory, certificates, endpoint, node, ...chain } = CHAIN;
    const found = await diagnose(waiting, subject, cannotWait ? { clock: chain.clock } : chain, PROBE_PATIENCE_MS);
    // A restart of this member of etcd could cost the quorum while another is down.
    const fault = found.find((item) => isCause(item) || (item.name === 'etcd' && item.outcome === 'warn'));
    if (fault) throw deferred(fault.observed, fault.hint);

    const yields = (other: string): boolean => cannotWait && other.endsWith(FAILED);
    const asked = await askCluster(waiting, adminClient(run, kubeconfig), (api, signal) =>
      acquireLease(api, LEASE, { holder, ms: timeoutMs + LEASE_MARGIN_MS, yields }, signal),
    );
    if (asked?.answer === holder) return true;
    if (due.some(({ certificate }) => hasExpired(certificate))) return false;
    if (cannotWait && !asked) return false;
    throw deferred(
      asked ? `it is the turn of ${excerpt(asked.answer)}` : 'the API server does not say whose turn it is',
    );
  };
  const isHeld = await withDeadline(run.signal, patienceMs, (signal) =>
    retry({ ...run, signal }, () => attempt({ ...run, signal }), 2000),
  ).catch((error: Error) =>
    Promise.reject(error instanceof TimedOut ? deferred('the node answers too slowly') : error),
  );

  let next = '';
  try {
    return await work();
  } catch (error) {
    // Until the lease runs out, no control plane is restarted for this again.
    if (error instanceof NodebootError && error.exitCode === 6) next = holder + FAILED;
    throw error;
  } finally {
    const release = (signal: AbortSignal): Promise<unknown> =>
      askCluster({ ...run, signal }, adminClient(run, kubeconfig), (api, within) =>
        retry({ ...run, signal: within }, () => handOver(api, LEASE, holder, next, within)),
      );
    if (isHeld) await withAbort(undefined, release);
  }
}
