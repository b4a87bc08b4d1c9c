// All that a reconcile does for a node that has joined.
import { readLastScheduled } from '../backup/schedule.observe.ts';
import { findCertificates } from '../certs/inventory.observe.ts';
import { type Config, configOfDocuments } from '../config/config.ts';
import { changesInputs, configInUse } from '../config/stored.ts';
import { recordChanges } from '../engine/run.ts';
import { isCause } from '../health/diagnose.ts';
import type { Node } from '../kube/objects.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { REBOOT_SIGNS } from '../node/reboot-required.observe.ts';
import { expiryOf } from '../pki/inspect.ts';
import { mountedFilesOf } from '../pods/mounted-files.observe.ts';
import type { ProbeName } from '../registry/probes.ts';
import { readParticipant } from '../rollout/node/participant.observe.ts';
import { announce, proveReboot, runPendingUpdate } from '../rollout/node/run-update.apply.ts';
import { readDaemonConfig } from '../state/daemon-config.observe.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { readLastBackup } from '../state/last-backup.ts';
import { refuseIfRejected, reject } from '../state/rejection.apply.ts';
import { type State, readState } from '../state/state.ts';
import { STATUS_ANNOTATION } from '../status/cluster/node-status.ts';
import { examineNode } from '../status/status.ts';
import { NodebootError, hasCode } from '../support/errors.ts';
import { LAST_BACKUP_FILE, MANIFESTS_FOLDER, PKI_FOLDER, STATE_FILE } from '../support/paths.ts';
import { reconcileKubelet } from './member-kubelet.ts';
import { type Reconcile, dueBy, applyDaemonSettings } from './report.ts';

// Nobody waits for the answer, and a late one is better than a false alarm.
const PROBE_WAIT_MS = 10_000;
// For the lock that lets one control plane at a time renew.
const LOCK_WAIT_MS = 30_000;
// Between the looks at a node whose rollout waits for it.
const AFTER_BOOT_MS = 3000;
// No reboot causes a failure of these, so none holds its rollout up.
const NOT_OF_A_BOOT: ProbeName[] = ['drift', 'settings', 'version', 'secrets', 'rights', 'network-policy'];

/** A task that fails does not stop the others. The first failure is thrown at the end. */
export async function reconcileMember(run: Reconcile, state: State): Promise<void> {
  const { host, report } = run;
  Object.assign(report, { phase: 'member', problems: [] });
  applyDaemonSettings(run, state.inputs);
  const isControlPlane = (await readExistingNode(host.target)).role === 'control-plane';
  const failures: NodebootError[] = [];
  const attempt = <T>(task: Promise<T>): Promise<T | void> =>
    task.catch((error: unknown) => {
      if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
      failures.push(error);
    });

  // With an expired certificate, nothing else could be done.
  if (isControlPlane || (await host.target.stat(`${PKI_FOLDER}/ca.key`))) await attempt(renewIfDue(run, state));
  // The tasks below would wait in vain for a full etcd to take their writes.
  if (isControlPlane && state.inputs.NodebootConfiguration?.daemon?.defragment !== false)
    await attempt((await import('../etcd/defrag.ts')).defragmentIfDue(run));
  const node = await attempt(runPendingUpdate(run));
  // The state is read again, because an update stores new settings.
  await attempt(reconcileConfig(run, (await readState(host.target)) ?? state));
  await attempt(announceToRollouts(run, node ?? undefined));
  if (isControlPlane) {
    const { daemon = {} } = (await readState(host.target))?.inputs.NodebootConfiguration ?? {};
    const mounted = await Promise.all(COMPONENTS.map((component) => mountedFilesOf(host.target, component)));
    report.watch.push(MANIFESTS_FOLDER, LAST_BACKUP_FILE, ...mounted.flat());
    report.approval = daemon.approveServingCertificates;
    if (daemon.backup) {
      const { backUpIfDue } = await import('../backup/schedule.apply.ts');
      await attempt(backUpIfDue(run, daemon.backup, state.nodeName).then((next) => dueBy(run, next)));
      report.lastBackupAt = await readLastScheduled(host.target, daemon.backup, state.nodeName);
    }
    report.anyBackupAt = await readLastBackup(host.target);
  }
  await attempt(examine(run).then(() => awaitHealthAfterBoot(run, node ?? undefined)));
  if (failures[0]) throw failures[0];
}

async function announceToRollouts(run: Reconcile, node: Node | undefined): Promise<void> {
  const { announcement, watch } = await readParticipant(run);
  run.report.turnWatch = watch;
  run.report.published = node?.metadata.annotations?.[STATUS_ANNOTATION];
  run.report.watch.push(...REBOOT_SIGNS);
  await announce(run, announcement, node);
}

async function renewIfDue(run: Reconcile, { inputs: { NodebootConfiguration: own = {} } }: State): Promise<void> {
  if (own.daemon?.renewCertificates === false) return;
  const { renewCertificates } = await import('../certs/renew.ts');
  const config = configOfDocuments('init', { NodebootConfiguration: { renew: { ifDue: true } } }, STATE_FILE);
  try {
    const options = { restart: true, waitMs: LOCK_WAIT_MS };
    const { changes, renewed, nextDueAt } = await renewCertificates(['all'], config, run, options);
    recordChanges(run, changes);
    if (renewed.length > 0) run.reporter.step(`Renewed: ${renewed.join(', ')}`);
    // The time is given in whole seconds.
    if (nextDueAt) dueBy(run, Date.parse(nextDueAt) + 1000);
  } catch (error) {
    if (!hasCode(error, 'RENEWAL_DEFERRED')) throw error;
    run.reporter.warn(error.message, 'RETRYING');
    run.report.next = 'soon';
    // The backoff must not outlast a certificate that lives for minutes.
    const { leaves } = await findCertificates(config, run);
    const left = leaves.map(({ certificate }) => expiryOf(certificate).getTime() - Date.now()).filter((ms) => ms > 0);
    if (left.length > 0) dueBy(run, Date.now() + Math.min(...left) / 20);
  }
}

async function examine(run: Reconcile): Promise<void> {
  const { probes, drift, certificates, etcd } = await examineNode(run, PROBE_WAIT_MS, run.report);
  const problems = probes.filter(isCause).map(({ observed, hint }) => (hint ? `${observed}. ${hint}` : observed));
  Object.assign(run.report, { probes, drift, certificates, etcd, problems });
  // Drift stays until a file changes, which is watched. Anything else may end by itself.
  if (probes.some(({ name, outcome }) => ['fail', 'unknown'].includes(outcome) && name !== 'drift'))
    run.report.next = 'soon';
}

/** The repairs come first, since a boot may have left something for them to put right. */
async function awaitHealthAfterBoot(run: Reconcile, node: Node | undefined): Promise<void> {
  const { probes = [] } = run.report;
  const failing = probes.filter(
    ({ name, outcome }) => ['fail', 'unknown'].includes(outcome) && !NOT_OF_A_BOOT.includes(name),
  );
  if (await proveReboot(run, node, failing.find(isCause) ?? failing[0])) dueBy(run, Date.now() + AFTER_BOOT_MS);
}

/** Reconciles a node with its config files, or with the config in use if those are invalid or fail. */
async function reconcileConfig(run: Reconcile, state: State): Promise<void> {
  const { host } = run;
  let wanted: Config | undefined;
  try {
    wanted = await readDaemonConfig(run, state);
    if (changesInputs(wanted, state)) await refuseIfRejected(host.target, wanted);
    await reconcileKubelet(run, wanted, state);
    applyDaemonSettings(run, wanted.documents);
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted || error.code === 'UNDO_FAILED') throw error;
    if (wanted && !changesInputs(wanted, state)) throw error;
    // A config that was refused before it touched the host costs nothing to check again.
    if (wanted && error.exitCode === 6) await reject(host.target, wanted, error);
    await reconcileKubelet(run, configInUse(state), state).catch((other: unknown) => {
      if (!(other instanceof NodebootError)) throw other;
      if (other.message !== error.message) run.reporter.warn(other.message, 'RETRYING');
    });
    throw error;
  }
}
