import type { Run } from '../engine/run.ts';
import { certificatesDirOfEtcd, peerUrlOfPod } from '../manifests/read-pod.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError } from '../support/errors.ts';
import { sleep } from '../support/waiting.ts';
import { askKnownMembers, askMembers } from './members.observe.ts';
import { type EtcdMember, memberAt, nameOf } from './members.ts';

// A member that another run has just restarted is back within this time.
const RETURNS_WITHIN_MS = 30_000;

/**
 * Throws if etcd serves now, and stopping this host's member would cost the quorum because another member is down.
 * A healthy cluster of one or two members loses its quorum in every restart, so that alone is not refused.
 */
export async function requireQuorumWithoutOwn(run: Run, isUrgent = false): Promise<void> {
  const until = performance.now() + RETURNS_WITHIN_MS;
  for (let told = false; ; told = true) {
    const down = await findNeededMembers(run);
    if (down.length === 0) return;
    const message = `etcd would lose its quorum if this member stopped, since these do not serve: ${down.map(nameOf).join(', ')}`;
    if (performance.now() >= until) {
      if (isUrgent)
        return run.reporter.warn(`${message}. Its certificates cannot wait, so it is restarted.`, 'DATA_AT_RISK');
      const hint = `Bring them back; or for one that is gone for good, run 'nodeboot remove ${nameOf(down[0]!)}'. Nothing was changed.`;
      throw new NodebootError('QUORUM_AT_RISK', message, hint);
    }
    if (!told) run.reporter.step(`Waiting: ${message}`);
    await sleep(1000, run.signal);
  }
}

async function findNeededMembers(run: Run): Promise<EtcdMember[]> {
  const pod = await readPod(run.host.target, 'etcd');
  const voters = (pod && (await askKnownMembers(run)))?.filter(({ isLearner }) => !isLearner) ?? [];
  if (!memberAt(voters, peerUrlOfPod(pod)) || voters.length === 1) return [];
  const down = (await askMembers(run, voters, certificatesDirOfEtcd(pod))).filter(({ status }) => !status?.hasLeader);
  const keepsQuorum = down.length + 1 < voters.length / 2;
  return keepsQuorum || memberAt(down, peerUrlOfPod(pod)) ? [] : down;
}
