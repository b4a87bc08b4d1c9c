// How a control plane that has no credentials yet learns of the etcd that it is to join.
import { type EtcdPods, findEtcdPods } from './members.observe.ts';
import { type ControlPlane, sharedServer } from '../manifests/cluster.ts';
import { type CredentialName, identitiesOf } from '../manifests/pki-plan.ts';
import { issue, readPair } from '../pki/cluster-pki.ts';
import { generateKey } from '../pki/keys.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { type Run, clientOf } from '../engine/run.ts';
import { adminAccess } from '../state/admin.ts';
import { retry } from '../support/waiting.ts';

/** Lasts an hour, and is never written: the node's own are made only once nothing stands in the way of its join. */
export async function temporaryCredential(
  files: Reader,
  node: ControlPlane,
  credential: CredentialName,
  ca: string,
): Promise<KeyPair | undefined> {
  const issuer = await readPair(`${node.cluster.certificatesDir}/${ca}`, files);
  if (!issuer.certificate || !issuer.key) return undefined;
  const key = await generateKey('ECDSA-P256');
  return { key, certificate: await issue(identitiesOf(node)[credential].subject, key, 3_600_000, issuer as KeyPair) };
}

export const etcdToJoin = (run: Run, files: Reader, node: ControlPlane): Promise<EtcdPods> =>
  run.keep('etcd to join', async () => {
    const admin = await temporaryCredential(files, node, 'admin.conf', 'ca');
    const access = admin
      ? { server: sharedServer(node), ca: await files.read(`${node.cluster.certificatesDir}/ca.crt`), ...admin }
      : await adminAccess(files);
    return retry(run, () => findEtcdPods(clientOf(run, access), run.signal));
  });
