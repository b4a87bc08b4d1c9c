// One step of a rotation, from the coordinator's side.
import { createPublicKey } from 'node:crypto';
import { CERTS_SECRET, generateCertificateKey } from '../../cluster/uploaded-certs.ts';
import { applyObject, deleteAt } from '../../kube/objects.apply.ts';
import { isControlPlane, objectPath } from '../../kube/objects.ts';
import { sealText } from '../../pki/sealing.ts';
import { objectName } from '../../support/object.ts';
import type { Coordinator } from '../coordinator/context.ts';
import { rollOut } from '../coordinator/stages.ts';
import { write } from '../coordinator/write.apply.ts';
import { announcementOf } from '../node-labels.ts';
import { listNodes } from '../nodes.observe.ts';
import type { RotatedKey } from './key.ts';
import { loadKey } from './keys.ts';
import { lacksStep } from './nodes.ts';
import { type Rotation, rotationObject } from './record.ts';
import { isLastStep, stepsLeft } from './steps.ts';

/** Moves the rotation on to its next step, if no node lacks this one in the end. `supplied` are the user's CAs, by file. */
export async function takeStepEverywhere(
  run: Coordinator,
  given: Rotation,
  supplied?: Record<string, string>,
): Promise<void> {
  let rotation = given;
  const save = async (more: Partial<Rotation>): Promise<void> => {
    const object = rotationObject((rotation = { ...rotation, ...more }));
    await run.confirmLease();
    await write(run, 'apply', objectName(object), (api, signal) => applyObject(api, object, { ...run, signal }));
  };
  const { what, step } = rotation;
  const key = await loadKey(what);
  // An upload has the keys of an earlier step. No daemon makes another before its control plane has taken the last.
  if (step !== 'offer') {
    await save({});
    await write(run, 'delete', objectName(CERTS_SECRET), (api, signal) =>
      deleteAt(api, objectPath(CERTS_SECRET), signal),
    );
  }
  await key.before?.(run, rotation, save);
  await rollOut(run);
  const nodes = await run.call((api, signal) => listNodes(api, undefined, signal));
  if (run.stopping.aborted || nodes.some((node) => lacksStep(node, rotation))) return;

  await key.after?.(run, rotation);
  const recipients = nodes.filter(isControlPlane).map((node) => announcementOf(node)?.rotation?.recipient ?? '');
  const made = step === 'offer' && (await makeKeys(run, key, rotation, recipients, supplied));
  await save(isLastStep(rotation) ? { isDone: true } : { ...made, step: stepsLeft(rotation)[1] });
}

/** The private keys are nowhere but in this process's memory, and sealed. */
async function makeKeys(
  run: Coordinator,
  key: RotatedKey,
  { id }: Rotation,
  recipients: string[],
  supplied?: Record<string, string>,
): Promise<Partial<Rotation>> {
  const { secret, shown } = await key.make(run.plan.stored.cluster, id, supplied);
  const text = JSON.stringify({ ...secret, certificateKey: generateCertificateKey() });
  return {
    shown,
    sealed: await sealText(
      text,
      recipients.map((pem) => createPublicKey(pem)),
    ),
  };
}
