// The local balancer, a control plane's new address, and etcd's upkeep.
import { LOCAL, publishedIn, readdress, serverIn } from '../../helpers/fake-balanced.js';
import { isUnfinished } from '../hosts.js';

const isWhole = (site) => site.mustServe().length > 0 && site.mustServe().length === site.controlPlanes().length;

export const balance = {
  hosts: (site) => site.mustServe(),
  weight: () => 2,
  changes: 15,
  stopsPods: true,
  reachesAllNodes: true,
  prepare: (site) => ({
    line: 'rollout --local-balancer --yes',
    async unmet() {
      const servers = [...site.members().map((host) => serverIn(host, 'kubelet')), ...publishedIn(await site.api())];
      return servers.filter((server) => server !== LOCAL).map((server) => `something still uses ${server}`);
    },
  }),
};

/** The host gets another address, and the operator moves its control plane there. */
export const move = {
  hosts: (site) => (isWhole(site) ? site.mustServe().filter((host) => !isUnfinished(host)) : []),
  weight: () => 2,
  changes: 30,
  prepare(site, host) {
    const address = `10.0.1.${site.past.length}`;
    readdress(host, address);
    host.outage = 'move';
    return {
      line: `init --apiserver-advertise-address ${address}`,
      mustFinish: true,
      ended: (result) => void Object.assign(host, result?.exitCode === 0 && { outage: undefined }),
      unmet: () =>
        String(host.pods.running('etcd')?.member.peerURLs).includes(address) ? [] : ['etcd has the old address'],
    };
  },
};

export const defrag = {
  hosts: (site) => site.mustServe(),
  weight: () => 2,
  changes: 6,
  runsBesideOthers: true,
  keepsNoHistory: true,
  prepare(site) {
    const { members } = site.cluster.etcd;
    for (const member of members) Object.assign(member, { dbBytes: 2 ** 26, usedBytes: 2 ** 25 });
    return {
      line: 'etcd defrag --ignore-preflight-errors EtcdDefragVersion',
      unmet: (result) =>
        result.members.filter(({ dbBytes }) => dbBytes === 2 ** 26).map(({ name }) => `${name} is as large as before`),
    };
  },
};
