// Clusters of fake machines that have the local balancer, and machines that get another address.
import { renderDaemonUnit } from '../../src/node/daemon-unit.render.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { TOKEN } from './fake-cluster.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from './fake-control-plane.js';

export const LOCAL = 'https://127.0.0.1:7643';
/** As its package leaves a machine. */
export const PACKAGE = {
  '/usr/bin/nodeboot': '',
  '/usr/lib/systemd/system/nodeboot.service': renderDaemonUnit(['/usr/bin/nodeboot']),
};
export const WITH_NODEBOOT = { files: { ...PACKAGE, '/srv/': '' } };
export const BALANCED = { ...JOINABLE, '--control-plane-endpoint': undefined, '--local-balancer': true };
export const AT_FIRST = { ENDPOINT: '10.0.0.11:6443' };

/** As `fakeCluster`. With other `options` for its init, it has no balancer yet. */
export async function balancedCluster(t, names = [], options = BALANCED) {
  const world = fakeWorld(t);
  const machines = {};
  for (const name of ['cp1', ...names]) {
    const machine = (machines[name] = await world.machine(name, WITH_NODEBOOT));
    await (name === 'cp1'
      ? machine.init(options)
      : machine.join({ ...AT_FIRST, ...(name.startsWith('cp') && AS_CONTROL_PLANE) }));
  }
  await world.settle();
  return { world, ...machines };
}

export const joinLine = (cp1, endpoints) =>
  `join ${endpoints} --token ${TOKEN} --discovery-token-ca-cert-hash ${pinsOf(cp1.read('/etc/kubernetes/pki/ca.crt'))}`;

export const serverIn = (machine, name) => /server: (\S+)/.exec(machine.read(`/etc/kubernetes/${name}.conf`))[1];

/** The servers that kube-proxy and joining nodes are told. */
export const publishedIn = (api) =>
  ['kube-system/configmaps/kube-proxy', 'kube-public/configmaps/cluster-info'].map(
    (path) => /server: (\S+)/.exec(Object.values(api.get(`/api/v1/namespaces/${path}`).data).join('\n'))[1],
  );

export const readdress = (machine, address) => void (machine.addresses = [{ interface: 'eth0', address }]);
