import { etcdStatus } from './maintenance.observe.ts';
import { type EtcdMember, clientUrlsOf, listKnownMembers, memberAt, nameOf } from './members.ts';
import { flagOfPod } from '../manifests/read-pod.ts';
import type { Run } from '../engine/run.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { sleep } from '../support/waiting.ts';
import { askCluster } from '../cluster/admin-api.ts';
import { ownEtcd } from './client.ts';

// A member that another run has just restarted is back within this time.
const RETURNS_WITHIN_MS = 30_000;

/**
 * Throws if etcd serves now, and would lose its quorum with this host's member because another one is down. One or two
 * members have no quorum through any restart, and that is no reason to refuse it.
 */
export async function requireQuorumWithoutOwn(run: Run, isUrgent = false): Promise<void> {
  const until = performance.now() + RETURNS_WITHIN_MS;
  for (let told = false; ; told = true) {
    const down = await findNeededMembers(run);
    if (down.length === 0) return;
    const message = `etcd would lose its quorum if this member stopped, since these do not serve: ${down.map(nameOf).join(', ')}`;
    if (performance.now() >= until) {
      if (isUrgent) return run.reporter.warn(`${message}. Its certificates cannot wait, so it is restarted.`);
      const hint = `Bring them back; or for one that is gone for good, run 'nodeboot remove ${nameOf(down[0]!)}'. Nothing was changed.`;
      throw new NodebootError('QUORUM_AT_RISK', message, hint);
    }
    if (!told) run.reporter.step(`Waiting: ${message}`);
    await sleep(1000, run.signal);
  }
}

async function findNeededMembers(run: Run): Promise<EtcdMember[]> {
  const pod = await readPod(run.host.target, 'etcd');
  const { answer: members = [] } = (pod && (await askCluster(run, ownEtcd(run), listKnownMembers))) ?? {};
  const voters = members.filter(({ isLearner }) => !isLearner);
  const own = memberAt(voters, flagOfPod(pod, 'initial-advertise-peer-urls')?.split(',')[0] ?? '');
  if (!own || voters.length === 1) return [];
  const serves = async (member: EtcdMember): Promise<boolean> =>
    !!(await askCluster(run, ownEtcd(run, clientUrlsOf(member)[0]), etcdStatus));
  const answers = await Promise.all(voters.map(serves));
  const down = voters.filter((member, index) => member !== own && !answers[index]);
  const quorum = Math.floor(voters.length / 2) + 1;
  const left = voters.length - 1 - down.length;
  return answers[voters.indexOf(own)] && left < quorum ? down : [];
}
