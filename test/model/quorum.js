// The second invariant: at no moment has nodeboot taken two members of etcd down, or one that the quorum needs.
import { votersDown } from '../helpers/fake-ha.js';

export function checkQuorum(site) {
  const etcd = site.cluster?.etcd;
  if (!etcd || site.isRestoring) return;
  const down = votersDown(site.world, etcd);
  const stopped = down.filter((name) => site.hosts[name].isMember && !site.hosts[name].outage);
  if (stopped.length > 1) site.fail(`The members of etcd on ${stopped.join(' and ')} are down together`);

  // One or two members cannot restart without a pause, and a cluster that has no quorum anyway loses none.
  const voters = etcd.members.filter(({ isLearner }) => !isLearner).length;
  const hasQuorum = (absent) => voters - absent > voters / 2;
  if (voters > 2 && !hasQuorum(down.length) && hasQuorum(down.length - stopped.length))
    site.fail(`etcd has lost its quorum, since ${stopped[0]} was stopped while another member was down`);
}
