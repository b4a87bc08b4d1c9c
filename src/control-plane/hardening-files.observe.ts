import type { FileResource } from '../engine/kinds/file.kind.ts';
import { renderAuditPolicy } from '../manifests/audit-policy.render.ts';
import { type Cluster, argOf } from '../manifests/cluster.ts';
import { PLAIN_CONFIG, hasOwnKeys, newEncryptionKey, withKey, withReadersOf } from '../manifests/encryption-keys.ts';
import { ENCRYPTION_FLAG } from '../manifests/encryption.ts';
import { auditPolicyPath, encryptionPath, isHardened } from '../manifests/hardening.ts';
import { flagOfPod } from '../manifests/read-pod.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { fileResource } from '../registry/kinds.ts';
import type { Pods } from '../state/pods.observe.ts';

/** The audit policy and the first encryption config of a hardened control plane. A file that it has stays as it is. */
export async function observeHardeningFiles(
  files: Reader,
  cluster: Cluster,
  pods: Pods,
  isFounder: boolean,
): Promise<FileResource[]> {
  if (!isHardened(cluster)) return [];
  const policy = auditPolicyPath(cluster);
  const encryption = encryptionPath(cluster);
  const contents = {
    [policy]:
      argOf(cluster.apiServer, 'audit-policy-file') === policy && !(await files.read(policy)) && renderAuditPolicy(),
    [encryption]:
      argOf(cluster.apiServer, ENCRYPTION_FLAG) === encryption &&
      firstConfig(await files.read(encryption), pods, isFounder),
  };
  return Object.entries(contents).flatMap(([path, content]) =>
    content ? (fileResource({ path, content, mode: 0o600, secret: path === encryption }) as FileResource) : [],
  );
}

/** Only a new cluster gets a key here. In place of a file that is lost or has yet to come, a new one would read nothing. */
function firstConfig(present: string | undefined, { 'kube-apiserver': pod }: Pods, isFounder: boolean): string | false {
  if (isFounder) return !present && withKey(PLAIN_CONFIG, newEncryptionKey(), 'writes');
  if (!pod || flagOfPod(pod, ENCRYPTION_FLAG)) return false;
  // A restore of data from before the encryption leaves keys, which the other control planes lack.
  return hasOwnKeys(present) ? withReadersOf(PLAIN_CONFIG, present!) : !present && PLAIN_CONFIG;
}
