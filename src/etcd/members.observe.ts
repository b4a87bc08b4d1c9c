import { type EtcdStatus, askStatus } from './maintenance.observe.ts';
import { type EtcdMember, clientUrlsOf } from './members.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { askCluster, listSystemPods } from '../cluster/admin-api.ts';
import { etcdClients } from './client.ts';
import { type Run, clientOf } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { ETCD_URL_ANNOTATION } from '../manifests/etcd.render.ts';
import { adminAccess } from '../state/admin.ts';
import type { Fields } from '../support/data.ts';
import { RetryableError } from '../support/errors.ts';

export type AskedMember = EtcdMember & { /** Undefined for one that does not answer. */ status?: EtcdStatus };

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
export type EtcdPods = { pods: Fields[]; urls: string[] };

export async function findEtcdPods(api: Api, signal: AbortSignal): Promise<EtcdPods> {
  const pods = await listSystemPods(api, 'component=etcd,tier=control-plane', signal);
  const urls = pods.flatMap(({ metadata }) => metadata?.annotations?.[ETCD_URL_ANNOTATION]?.split(',') ?? []);
  if (urls.length > 0) return { pods, urls };
  const hint = 'Check that the kubelet of an existing control plane is running.';
  throw new RetryableError('ETCD_UNAVAILABLE', 'No etcd pod in kube-system advertises its address yet', hint);
}

/** Those URLs, asked once at the cluster's shared address, since this host's API server may be down. None if it does not say. */
export async function askEtcdUrls(run: Run, kubeconfig?: string): Promise<string[]> {
  const admin = adminAccess(run.host.target, kubeconfig).then((access) => clientOf(run, access));
  return (await askCluster(run, admin, findEtcdPods))?.answer.urls ?? [];
}
