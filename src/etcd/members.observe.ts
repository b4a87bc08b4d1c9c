import { askCluster, listSystemPods } from '../cluster/admin-api.ts';
import { type Run, clientOf } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { confirmingRefusals } from '../kube/forbidden.ts';
import { type ControlPlane, sharedServer } from '../manifests/cluster.ts';
import { ETCD_URL_ANNOTATION } from '../manifests/etcd.render.ts';
import { type CredentialName, OWN_CLIENT, identitiesOf } from '../manifests/pki-plan.ts';
import { issue, readPair } from '../pki/cluster-pki.ts';
import { generateKey } from '../pki/keys.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { adminAccess } from '../state/admin.ts';
import type { Fields } from '../support/data.ts';
import { RetryableError } from '../support/errors.ts';
import { retry } from '../support/waiting.ts';
import { etcdClients, ownEtcd } from './client.ts';
import { type EtcdStatus, askStatus } from './maintenance.observe.ts';
import { type EtcdMember, clientUrlsOf, listKnownMembers } from './members.ts';

/** A member that does not answer has no status. */
export type AskedMember = EtcdMember & { status?: EtcdStatus };

/** The members as this host's etcd lists them. Undefined if it does not answer. */
export const askKnownMembers = async (run: Run): Promise<EtcdMember[] | undefined> =>
  (await askCluster(run, ownEtcd(run), listKnownMembers))?.answer;

/** Asks each member about itself, side by side. `run` may read the certificates from elsewhere than the host. */
export function askMembers(
  run: Run & Partial<Reader>,
  members: EtcdMember[],
  pki: string,
  given?: KeyPair,
): Promise<AskedMember[]> {
  const askOne = async (member: EtcdMember): Promise<AskedMember> => {
    const clients = etcdClients(run, clientUrlsOf(member), pki, given);
    const asked = await askCluster(run, clients, async ([client], signal) => client && askStatus(client, signal));
    return { ...member, status: asked?.answer };
  };
  return Promise.all(members.map(askOne));
}

/** The members' mirror pods, and the client URLs that they advertise. */
type EtcdPods = { pods: Fields[]; urls: string[] };

async function findEtcdPods(api: Api, signal: AbortSignal): Promise<EtcdPods> {
  const pods = await listSystemPods(api, 'component=etcd,tier=control-plane', signal);
  const urls = pods.flatMap(({ metadata }) => metadata?.annotations?.[ETCD_URL_ANNOTATION]?.split(',') ?? []);
  if (urls.length > 0) return { pods, urls };
  const hint = 'Check that the kubelet of an existing control plane is running.';
  throw new RetryableError('ETCD_UNAVAILABLE', 'No etcd pod in kube-system advertises its address yet', hint);
}

/** Asks once for those URLs, at the cluster's endpoint, since this host's API server may be down. Empty without an answer. */
export async function askEtcdUrls(run: Run, kubeconfig?: string): Promise<string[]> {
  const admin = adminAccess(run.host.target, kubeconfig).then((access) => clientOf(run, access));
  return (await askCluster(run, admin, findEtcdPods))?.answer.urls ?? [];
}

/** For a control plane that has no credentials until its checks have passed. It lasts an hour, and is never written. */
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

/** An administrator's client of the cluster that a control plane is about to join. */
export const apiToJoin = (run: Run, files: Reader, node: ControlPlane): Promise<Api> =>
  run.keep('cluster to join', async () => {
    const admin = await temporaryCredential(files, node, 'admin.conf', 'ca');
    const own = await temporaryCredential(files, node, OWN_CLIENT, 'ca');
    const access = admin
      ? {
          server: node.reachedAt?.[0] ?? sharedServer(node),
          ca: await files.read(`${node.cluster.certificatesDir}/ca.crt`),
          ...own,
          orElse: admin,
        }
      : await adminAccess(files);
    return confirmingRefusals(clientOf(run, access));
  });

/** The etcd pods of that cluster. */
export const etcdToJoin = (run: Run, files: Reader, node: ControlPlane): Promise<EtcdPods> =>
  run.keep('etcd to join', () => retry(run, async () => findEtcdPods(await apiToJoin(run, files, node), run.signal)));

/** Its credential for that cluster's etcd. It is made once, so that all who ask etcd share their connections. */
export const etcdCredentialToJoin = async (run: Run, files: Reader, node: ControlPlane): Promise<KeyPair | undefined> =>
  (
    await run.keep('etcd credential', async () => [
      await temporaryCredential(files, node, 'apiserver-etcd-client', 'etcd/ca'),
    ])
  )[0];
