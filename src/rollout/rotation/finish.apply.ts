import { certificateKeyPath } from '../../cluster/uploaded-certs.ts';
import type { Run } from '../../engine/run.ts';
import { deleteAt } from '../../kube/objects.apply.ts';
import { pinsOf } from '../../pki/inspect.ts';
import { failoverAdminClient } from '../../state/admin.ts';
import { readRecord } from '../../state/record.ts';
import { callerOf } from '../api-retry.ts';
import { write } from '../coordinator/write.apply.ts';
import { loadKey } from './keys.ts';
import { ROTATION_PATH, type Rotation } from './record.ts';

/** What is left for the user to do. */
export interface Aftermath {
  /** The new pin, for --discovery-token-ca-cert-hash. */
  caCertHash?: string;
  /** The pods that hold the old CA or an old token until they restart, as NAMESPACE/NAME. */
  podsToRestart?: string[];
  /** The Secrets whose token is new, as NAMESPACE/NAME. */
  reissuedSecrets?: string[];
  /** Where this control plane keeps the new certificate key, if it keeps one. */
  certificateKeyFile?: string;
  /** The workers that have been left with the old key. */
  givenUp?: string[];
}

/** Deletes the record of a rotation that is done. */
export async function finishRotation(run: Run, rotation: Rotation, kubeconfig: string | undefined): Promise<Aftermath> {
  const { target } = run.host;
  const call = callerOf(run, await failoverAdminClient(run, kubeconfig));
  const key = await loadKey(rotation.what);
  const podsToRestart = await call(async (api, signal) => key.podsToRestart?.(api, rotation, signal));
  const record = kubeconfig ? undefined : await readRecord(target);
  const kept = record && certificateKeyPath(record.cluster);
  await write({ ...run, call }, 'delete', ROTATION_PATH, (api, signal) => deleteAt(api, ROTATION_PATH, signal));
  return {
    caCertHash: pinsOf(rotation.shown.ca ?? '')[0],
    podsToRestart,
    reissuedSecrets: rotation.reissued,
    certificateKeyFile: kept && (await target.stat(kept)) ? kept : undefined,
    givenUp: rotation.givenUp,
  };
}
