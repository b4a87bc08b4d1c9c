// All that a pass does for a node that has joined.
import { configOfDocuments } from '../config/config.ts';
import { lastBackupAt } from '../backup/schedule.observe.ts';
import { isCause } from '../health/diagnose.ts';
import { expiryOf } from '../pki/inspect.ts';
import { recordChanges } from '../engine/run.ts';
import { findCertificates } from '../certs/inventory.observe.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { type State, readState } from '../state/state.ts';
import { NodebootError, hasCode } from '../support/errors.ts';
import { MANIFESTS_FOLDER, PKI_FOLDER, STATE_FILE } from '../support/paths.ts';
import { examineNode } from '../status/status.ts';
import { reconcileMember } from './member-config.ts';
import { type Pass, dueBy, takeSettings } from './report.ts';
import { announce, takeTurn } from '../rollout/node/run-update.ts';

// Nobody waits for the answer, and a late one is better than a false alarm.
const PROBE_WAIT_MS = 10_000;
const TURN_WAIT_MS = 30_000;

/** One duty's failure is no reason to leave out the others, and the first is the pass's. */
export async function doDuties(pass: Pass, state: State): Promise<void> {
  const { host, report } = pass;
  Object.assign(report, { phase: 'member', problems: [] });
  takeSettings(pass, state.inputs);
  const isControlPlane = (await readExistingNode(host.target)).role === 'control-plane';
  const failures: NodebootError[] = [];
  const attempt = <T>(duty: Promise<T>): Promise<T | void> =>
    duty.catch((error: unknown) => {
      if (!(error instanceof NodebootError) || pass.signal.aborted) throw error;
      failures.push(error);
    });

  // With an expired certificate, nothing else could be done.
  if (isControlPlane || (await host.target.stat(`${PKI_FOLDER}/ca.key`))) await attempt(renewIfDue(pass, state));
  const node = await attempt(takeTurn(pass));
  // A turn stores new settings.
  await attempt(reconcileMember(pass, (await readState(host.target)) ?? state));
  await attempt(announce(pass, node ?? undefined));
  if (isControlPlane) {
    const { daemon = {} } = (await readState(host.target))?.inputs.NodebootConfiguration ?? {};
    report.watch.push(MANIFESTS_FOLDER);
    report.approval = daemon.approveServingCertificates;
    if (daemon.backup) {
      await attempt((await import('../backup/schedule.apply.ts')).backUpIfDue(pass, daemon.backup, state.nodeName));
      report.lastBackupAt = (await lastBackupAt(host.target, daemon.backup, state.nodeName)) ?? 0;
    }
  }
  await attempt(examine(pass));
  if (failures[0]) throw failures[0];
}

async function renewIfDue(pass: Pass, { inputs: { NodebootConfiguration: own = {} } }: State): Promise<void> {
  if (own.daemon?.renewCertificates === false) return;
  const { renewCertificates } = await import('../certs/renew.ts');
  const config = configOfDocuments('init', { NodebootConfiguration: { renew: { ifDue: true } } }, STATE_FILE);
  try {
    const options = { restart: true, waitMs: TURN_WAIT_MS };
    const { changes, renewed, nextDueAt } = await renewCertificates(['all'], config, pass, options);
    recordChanges(pass, changes);
    if (renewed.length > 0) pass.reporter.step(`Renewed: ${renewed.join(', ')}`);
    // The time is given in whole seconds.
    if (nextDueAt) dueBy(pass, Date.parse(nextDueAt) + 1000);
  } catch (error) {
    if (!hasCode(error, 'RENEWAL_DEFERRED')) throw error;
    pass.reporter.warn(error.message);
    pass.report.next = 'soon';
    // The backoff must not outlast a certificate that lives for minutes.
    const { leaves } = await findCertificates(config, pass);
    const left = leaves.map(({ certificate }) => expiryOf(certificate).getTime() - Date.now()).filter((ms) => ms > 0);
    if (left.length > 0) dueBy(pass, Date.now() + Math.min(...left) / 20);
  }
}

async function examine(pass: Pass): Promise<void> {
  const { probes, drift, certificates } = await examineNode(pass, PROBE_WAIT_MS);
  const problems = probes.filter(isCause).map(({ observed, hint }) => (hint ? `${observed}. ${hint}` : observed));
  Object.assign(pass.report, { probes, drift, certificates, problems });
  // Drift stays until a file changes, which is watched. Anything else may end by itself.
  if (probes.some(({ name, outcome }) => ['fail', 'unknown'].includes(outcome) && name !== 'drift'))
    pass.report.next = 'soon';
}
