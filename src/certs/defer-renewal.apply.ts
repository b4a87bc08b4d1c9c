// Control planes that were made together come due together. A renewal that can wait does so until all is well.
import { askCluster, askFor } from '../cluster/admin-api.ts';
import { perform } from '../engine/actions.ts';
import type { Mode } from '../engine/mode.ts';
import type { Run } from '../engine/run.ts';
import { DISRUPTION_LEASE, awaitNoDisruption } from '../etcd/disruption-lock.ts';
import { causeProbes, diagnose, isCause } from '../health/diagnose.ts';
import { type Subject, readSubject } from '../health/subject.observe.ts';
import type { Lease } from '../kube/objects.ts';
import { adminClient } from '../state/admin.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, RetryableError, hasCode } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, retry, withAbort, withDeadline } from '../support/waiting.ts';
import { type HostCertificate, isUrgent } from './host-certificate.ts';

/** On the Lease of the lock: which control plane's renewal was undone, and when. */
const FAILURE_ANNOTATION = 'nodeboot/renewal-failed';
const PAUSE_AFTER_FAILURE_MS = 600_000;
const PROBE_WAIT_MS = 5000;
const IGNORED_PROBES = ['memory', 'limits', 'certificates', 'endpoint', 'node'];

interface Gate {
  mode: Mode;
  waitMs: number;
  kubeconfig?: string;
  isResumed: boolean;
}

const deferred = (why: string, hint = 'It is tried again later.'): RetryableError =>
  new RetryableError('RENEWAL_DEFERRED', `Certificates are due, and their renewal is put off: ${why}`, hint);

/** Runs `work` when this control plane is healthy and no other is restarting, or when its certificates cannot wait. */
export async function whenHealthy<T>(run: Run, due: HostCertificate[], gate: Gate, work: () => Promise<T>): Promise<T> {
  const { mode, waitMs, kubeconfig, isResumed } = gate;
  const subject = await readSubject(run.host.target);
  const cannotWait = (): boolean => isResumed || due.some(isUrgent);
  const wait = async (): Promise<void> => {
    await withDeadline(run.signal, waitMs, (signal) =>
      retry({ ...run, signal }, () => requireHealthy({ ...run, signal }, subject, cannotWait(), kubeconfig), 2000),
    ).catch((error: Error) =>
      Promise.reject(error instanceof TimedOut ? deferred('the node answers too slowly') : error),
    );
    // A daemon that queued for the lock could not answer a rollout meanwhile.
    if (!cannotWait()) await awaitNoDisruption(run, kubeconfig, waitMs);
  };

  try {
    await perform(run, mode, [{ action: 'await', target: 'a healthy control plane', hidden: true, perform: wait }]);
    return await work();
  } catch (error) {
    if (hasCode(error, 'CONTROL_PLANE_BUSY') || hasCode(error, 'QUORUM_AT_RISK')) throw deferred(error.message);
    if (!(error instanceof NodebootError) || error.exitCode !== 6) throw error;
    const note = (): Promise<void> => noteFailure(run, subject.nodeName ?? run.host.system.hostname(), kubeconfig);
    await perform(run, mode, [
      { action: 'patch', target: DISRUPTION_LEASE, hidden: true, isCleanup: true, perform: note },
    ]);
    throw error;
  }
}

async function requireHealthy(run: Run, subject: Subject, cannotWait: boolean, kubeconfig?: string): Promise<void> {
  const rows = causeProbes(subject).filter(({ name }) =>
    cannotWait ? name === 'clock' : !IGNORED_PROBES.includes(name),
  );
  const found = await diagnose(run, subject, rows, PROBE_WAIT_MS);
  // A restart of this member of etcd could cost the quorum while another is down.
  const fault = found.find((item) => isCause(item) || (item.name === 'etcd' && item.outcome === 'warn'));
  if (fault) throw deferred(fault.observed, fault.hint);
  if (cannotWait) return;

  const asked = await askFor<Lease>(run, DISRUPTION_LEASE, kubeconfig);
  if (!asked) throw deferred('the API server does not say who holds the lock');
  const [name = '', time = ''] = asked.answer?.metadata?.annotations?.[FAILURE_ANNOTATION]?.split(' ') ?? [];
  if (Math.abs(Date.now() - Date.parse(time)) < PAUSE_AFTER_FAILURE_MS)
    throw deferred(`the renewal of ${excerpt(name)} has just failed`);
}

async function noteFailure(run: Run, name: string, kubeconfig: string | undefined): Promise<void> {
  const body = { metadata: { annotations: { [FAILURE_ANNOTATION]: `${name} ${formatTime(Date.now())}` } } };
  await withAbort(undefined, (signal) =>
    askCluster({ ...run, signal }, adminClient(run, kubeconfig), (api, within) =>
      retry({ ...run, signal: within }, () => api.call('PATCH', DISRUPTION_LEASE, { body, signal: within })),
    ),
  );
}
