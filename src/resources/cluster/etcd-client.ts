import { type Etcd, type EtcdMember, connectEtcd } from '../../cluster/etcd.ts';
import type { View } from '../../engine/resource.ts';
import { readPair } from '../../pki/cluster-pki.ts';
import type { KeyPair } from '../../pki/x509.ts';
import { type Run, clientOf } from '../../run/run.ts';

/** A client of the stacked etcd at these URLs, with the API server's credentials unless others are given. */
export async function openEtcd(run: Run | View, urls: string[], pki: string, given?: KeyPair): Promise<Etcd> {
  const files = 'read' in run ? run : run.host.target;
  const ca = await files.read(`${pki}/etcd/ca.crt`);
  const pair = given ?? (await readPair(`${pki}/apiserver-etcd-client`, files));
  return connectEtcd(urls.map((server) => clientOf(run, { server, ca, ...pair, direct: true, isEtcd: true })));
}

export const removalHint = ({ ID }: EtcdMember): string =>
  `run 'etcdctl member remove ${BigInt(ID).toString(16)}' in the etcd pod of another control plane`;
