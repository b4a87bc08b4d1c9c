import { type Etcd, type EtcdMember, findEtcdUrls, memberAt } from '../../cluster/etcd.ts';
import type { ControlPlane } from '../../control-plane/cluster.ts';
import { ETCD_URL_ANNOTATION, etcdIdentity } from '../../control-plane/etcd.ts';
import type { ReadFile } from '../../pki/cluster-pki.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { retry, withDeadline } from '../../support/waiting.ts';
import { adminAccess } from '../control-plane/admin.ts';
import { openEtcd, removalHint } from '../control-plane/etcd-client.ts';
import type { Present } from '../control-plane/present.ts';
import type { Run } from '../run.ts';

export interface EtcdContact {
  etcd: Etcd;
  members: EtcdMember[];
}

/** Finds the cluster's etcd, and makes sure that it has a quorum and room for this node. The caller closes it. */
export async function contactEtcd(
  run: Run,
  node: ControlPlane,
  present: Present,
  read: ReadFile,
): Promise<EtcdContact> {
  const { name, peerUrl, clientUrl } = etcdIdentity(node);
  run.reporter.step("Checking the cluster's etcd");
  const api = run.connect(await adminAccess(read));
  const urls = await retry(run, () => findEtcdUrls(api, ETCD_URL_ANNOTATION, run.signal)).finally(() => api.close());
  const others = urls.filter((url) => url !== clientUrl);
  const etcd = await openEtcd(run, others.length > 0 ? others : urls, node.cluster.certificatesDir, read);
  try {
    const members = await etcd.members(run);
    const own = memberAt(members, peerUrl);
    // A member that has run before and has lost its data cannot come back under the same ID.
    const isLost = own?.name && !present.hasRun && !present.pods.etcd;
    const clash = isLost ? own : members.find((member) => member !== own && member.name === name);
    if (!clash) return { etcd, members };
    throw new NodebootError(
      'ETCD_MEMBER_EXISTS',
      `etcd has a member ${clash.name} at ${clash.peerURLs?.join(', ')} already, and this host does not have its data`,
      `If that control plane is gone for good, ${removalHint(clash)}, and join again.`,
    );
  } catch (error) {
    etcd.close();
    throw error;
  }
}

const WITHDRAW_MS = 20_000;

/** Takes a member out again after a failure, past the run's own deadline or interruption. Says whether it is out. */
export async function withdrawMember({ reporter }: Run, etcd: Etcd, peerUrl: string): Promise<boolean> {
  reporter.step("Removing this node's etcd member");
  try {
    await withDeadline(undefined, WITHDRAW_MS, (signal) => etcd.remove(peerUrl, { signal, reporter }));
    return true;
  } catch (error) {
    reporter.warn(
      `The etcd member at ${peerUrl} is not removed: ${messageOf(error)}. Join again to finish, or run 'nodeboot reset'.`,
    );
    return false;
  }
}
