// A node's side of a rotation's step, whichever key it is for.
import { certificateKeyPath } from '../../cluster/uploaded-certs.ts';
import { forgetFiles } from '../../engine/generations.ts';
import type { Result, Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { readEncryption } from '../../manifests/encryption.ts';
import { isClusterCredential } from '../../manifests/pki-plan.ts';
import { generateKey } from '../../pki/keys.ts';
import { openSealed } from '../../pki/sealing.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { checksumOfKey } from '../../state/retired.ts';
import { stateText } from '../../state/state.ts';
import { NodebootError } from '../../support/errors.ts';
import { KUBELET_PKI_FOLDER, ROTATION_FILE, isWithin } from '../../support/paths.ts';
import { callerOf } from '../api-retry.ts';
import { withTaskSession } from '../node/task-session.ts';
import type { Rollout } from '../record.ts';
import { type HostRotation, readHostRotation } from './host-record.ts';
import type { Turn } from './key.ts';
import { loadKey } from './keys.ts';
import { readRotation } from './record.ts';
import { retire } from './retire.apply.ts';
import { type RotationTask, hasTaken, isLastStep } from './steps.ts';

const save = ({ host }: Run, own: HostRotation): Promise<void> =>
  host.target.write(ROTATION_FILE, stateText(own), 0o600);

async function turnOf(
  run: Run,
  subject: Subject,
  { pace }: Rollout,
  task: RotationTask,
): Promise<[Turn, HostRotation]> {
  const { what, id } = task;
  const isControlPlane = subject.role === 'control-plane';
  const found = await readHostRotation(run.host.target);
  const own: HostRotation = found?.id === id ? found : { version: 1, what, id, step: 'offer', held: {} };
  return [{ ...task, subject, isControlPlane, held: own.held, ignoredChecks: pace.ignoredChecks }, own];
}

/** Makes the checks, and fetches the new keys while the API server is still up. */
export const prepareRotation = (outer: Run, rollout: Rollout, task: RotationTask): Promise<Result> =>
  withTaskSession(outer, rollout, async (run, subject) => {
    const [turn, own] = await turnOf(run, subject, rollout, task);
    const key = await loadKey(task.what);
    if (task.step === 'offer')
      return enforce(ignoreFailures(await key.check(run, turn), turn.ignoredChecks), run.reporter);
    if (!turn.isControlPlane || own.held.certificateKey || hasTaken(own, task)) return;
    const { sealed = {} } = (await callerOf(run, await failoverAdminClient(run))(readRotation)) ?? {};
    const opened = await openSealed(sealed, own.recipientKey ?? '');
    if (!opened)
      throw new NodebootError('PKI_UNUSABLE', 'This control plane cannot open the new keys', 'Run the command again.');
    const held = JSON.parse(opened) as Turn['held'];
    await save(run, { ...own, held: { ...held, ...(await key.hold?.(run, { ...turn, held })) } });
  });

export const takeStep = (outer: Run, rollout: Rollout, task: RotationTask): Promise<Result> =>
  withTaskSession(outer, rollout, async (session, subject) => {
    const [turn, own] = await turnOf(session, subject, rollout, task);
    const { step } = task;
    if (step === 'offer') {
      const recipientKey = own.recipientKey ?? (turn.isControlPlane ? await generateKey('ECDSA-P256') : undefined);
      return save(session, { ...own, recipientKey });
    }
    if (hasTaken(own, task)) return;
    if (step === 'trust') await replaceCertificateKey(session, turn);
    const more = await (await loadKey(task.what)).take(session, turn);
    await forgetOldFiles(session, subject);
    await save(session, {
      ...own,
      step,
      ...(isLastStep(task) ? { held: {}, recipientKey: undefined } : { held: { ...own.held, ...more } }),
    });
  });

/** A backup holds the certificate key that a control plane keeps, and could open the new keys once they are uploaded. */
async function replaceCertificateKey(run: Run, { subject: { record }, held }: Turn): Promise<void> {
  const path = record && certificateKeyPath(record.cluster);
  const present = path && (await run.host.target.read(path));
  if (!present || present.trim() === held.certificateKey) return;
  await retire(run, { certificateKeys: [checksumOfKey(present)] });
  await run.host.target.write(path, `${held.certificateKey}\n`, 0o600);
}

async function forgetOldFiles({ host: { target } }: Session, { certificatesDir, pods }: Subject): Promise<void> {
  const encryption = await readEncryption(pods['kube-apiserver'], target);
  await forgetFiles(
    target,
    (path) =>
      [certificatesDir, KUBELET_PKI_FOLDER].some((folder) => isWithin(path, folder)) ||
      isClusterCredential(path, certificatesDir) ||
      path === encryption?.hostPath,
  );
}
