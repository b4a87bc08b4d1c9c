import { type Run, clientOf } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import type { ExternalEtcd } from '../manifests/cluster.ts';
import { certificatesDirOfEtcd, flagOfPod } from '../manifests/read-pod.ts';
import { readPair } from '../pki/cluster-pki.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { readPod } from '../state/pods.observe.ts';
import { type Etcd, type EtcdMember, connectEtcd, nameOf } from './members.ts';

/** Clients of the stacked etcd's members at these URLs, with the API server's credentials unless others are given. */
export async function etcdClients(
  run: Run & Partial<Reader>,
  urls: string[],
  pki: string,
  given?: KeyPair,
): Promise<Api[]> {
  const files = run.read ? (run as Reader) : run.host.target;
  const ca = await files.read(`${pki}/etcd/ca.crt`);
  const pair = given ?? (await readPair(`${pki}/apiserver-etcd-client`, files));
  return urls.map((server) => clientOf(run, { server, ca, ...pair, direct: true, isEtcd: true }));
}

export const openEtcd = async (...where: Parameters<typeof etcdClients>): Promise<Etcd> =>
  connectEtcd(await etcdClients(...where));

/** The client of this host's member, as its manifest describes it. */
export async function ownEtcd(run: Run): Promise<Api> {
  const pod = await readPod(run.host.target, 'etcd');
  const [url = 'https://127.0.0.1:2379'] = flagOfPod(pod, 'advertise-client-urls')?.split(',') ?? [];
  return (await etcdClients(run, [url], certificatesDirOfEtcd(pod)))[0]!;
}

export async function externalEtcd(run: Run, files: Reader, etcd: ExternalEtcd): Promise<Api[]> {
  const paths = [etcd.caFile, etcd.certFile, etcd.keyFile];
  const [ca, certificate, key] = await Promise.all(paths.map(async (path) => path && files.read(path)));
  return etcd.endpoints
    .filter((url) => url.startsWith('https://'))
    .map((url) => clientOf(run, { server: new URL(url).origin, ca, certificate, key, direct: true, isEtcd: true }));
}

export const removalHint = (member: EtcdMember): string =>
  `run 'nodeboot remove ${nameOf(member)}' on another control plane`;
