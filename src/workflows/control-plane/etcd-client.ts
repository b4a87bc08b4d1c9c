import { type Etcd, type EtcdMember, connectEtcd } from '../../cluster/etcd.ts';
import { type ReadFile, readPair } from '../../pki/cluster-pki.ts';
import type { Context } from '../run.ts';

/** A client of the stacked etcd at these URLs, with the API server's credentials. */
export async function openEtcd(
  { connect }: Context,
  urls: string[],
  certificatesDir: string,
  read: ReadFile,
): Promise<Etcd> {
  const [ca, pair] = await Promise.all([
    read(`${certificatesDir}/etcd/ca.crt`),
    readPair(`${certificatesDir}/apiserver-etcd-client`, read),
  ]);
  return connectEtcd(urls.map((server) => connect({ server, ca, ...pair, direct: true })));
}

export const removalHint = ({ ID }: EtcdMember): string =>
  `run 'etcdctl member remove ${BigInt(ID).toString(16)}' in the etcd pod of another control plane`;
