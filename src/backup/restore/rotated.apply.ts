import { CERTS_SECRET } from '../../cluster/uploaded-certs.ts';
import type { Run } from '../../engine/run.ts';
import { deleteAt } from '../../kube/objects.apply.ts';
import { objectPath } from '../../kube/objects.ts';
import { publicKeyOf } from '../../pki/cluster-pki.ts';
import { readHostRotation } from '../../rollout/rotation/host-record.ts';
import { publishToExtensions, publishToJoins } from '../../rollout/rotation/published-ca.apply.ts';
import { ROTATION_PATH } from '../../rollout/rotation/record.ts';
import { findTokenSecrets, reissueToken, sealFilesAnew } from '../../rollout/rotation/token-key-users.apply.ts';
import { adminClient } from '../../state/admin.ts';
import { contentOf } from '../format.ts';
import type { Backup } from '../read.observe.ts';

/** Brings the restored objects up to the keys that this host has. */
export async function followRotations(run: Run, { files, record }: Backup): Promise<void> {
  const { host, signal } = run;
  const api = await adminClient(run);
  if (await deleteAt(api, ROTATION_PATH, signal))
    run.reporter.warn(
      "The backup was taken during a rotation. Run 'nodeboot rotate' for that key again.",
      'MANUAL_STEP',
    );
  if (!(await readHostRotation(host.target))) return;
  await deleteAt(api, objectPath(CERTS_SECRET), signal);
  const pathOf = (name: string): string => `${record.cluster.certificatesDir}/${name}`;
  const [ca = '', ofFrontProxy = '', key = ''] = await Promise.all(
    ['ca.crt', 'front-proxy-ca.crt', 'sa.key'].map((name) => host.target.read(pathOf(name))),
  );
  if (ca !== contentOf(files, pathOf('ca.crt'))) {
    await publishToJoins(api, () => ca, signal);
    await publishToExtensions(api, ca, ofFrontProxy, signal);
  }
  const formerKey = contentOf(files, pathOf('sa.key'));
  if (key === formerKey) return;
  const publicKey = publicKeyOf(key, pathOf('sa.key'));
  await sealFilesAnew(run, api, formerKey, publicKey);
  for (const name of await findTokenSecrets(api, publicKey, signal)) await reissueToken(api, name, signal);
}
