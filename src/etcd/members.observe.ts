import { type EtcdStatus, askStatus } from './maintenance.observe.ts';
import { type EtcdMember, clientUrlsOf } from './members.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { askCluster } from '../cluster/admin-api.ts';
import { etcdClients } from './client.ts';
import type { Run } from '../engine/run.ts';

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
