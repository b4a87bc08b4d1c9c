// A backup from before a rotation, on a host that has taken part in that. No old key comes back into use.
import { certificateKeyPath } from '../../cluster/uploaded-certs.ts';
import type { Run } from '../../engine/run.ts';
import { hasOwnKeys, withReadersOf } from '../../manifests/encryption-keys.ts';
import { readEncryption } from '../../manifests/encryption.ts';
import { isClusterCredential } from '../../manifests/pki-plan.ts';
import { manifestPath } from '../../manifests/static-pod.render.ts';
import { withSignerOf } from '../../rollout/rotation/ca.render.ts';
import { readHostRotation } from '../../rollout/rotation/host-record.ts';
import { type FileWithContent, contentOf, podsOf } from '../format.ts';
import type { Backup } from '../read.observe.ts';

/** The backup's files, without the CAs and keys that this host has replaced since. */
export async function withoutRotated(
  { host: { target }, reporter }: Run,
  { files, record }: Backup,
): Promise<FileWithContent[]> {
  if (!(await readHostRotation(target))) return files;
  const { certificatesDir } = record.cluster;
  const ca = (await target.read(`${certificatesDir}/ca.crt`)) ?? '';
  const hasOtherCa = !!ca && ca !== contentOf(files, `${certificatesDir}/ca.crt`);
  const inBackup = { read: (path: string) => Promise.resolve(contentOf(files, path)) };
  const { hostPath: config } = (await readEncryption(podsOf(files)['kube-apiserver'], inBackup)) ?? {};
  const keys = config && (await target.read(config));

  return files.flatMap((file) => {
    const { path, content } = file;
    if (path === certificateKeyPath(record.cluster) || (hasOtherCa && isClusterCredential(path, certificatesDir)))
      return [];
    if (hasOtherCa && path === manifestPath('kube-controller-manager'))
      return { ...file, content: withSignerOf(content, certificatesDir, ca) };
    if (path !== config || !hasOwnKeys(keys) || keys === content) return file;
    reporter.warn(
      "The backup's Secrets are under an earlier key, which is kept for reading. To be rid of it, run 'nodeboot rotate encryption-key'.",
      'MANUAL_STEP',
    );
    return { ...file, content: withReadersOf(keys!, content) };
  });
}
