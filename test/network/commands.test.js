// The built-in network through init, join, the daemon, status and reset.
import test from 'ava';
import { keepPodNetwork } from '../../src/network/agent.apply.ts';
import { mergeFields } from '../../src/support/data.ts';
import { pass } from '../helpers/fake-clock.js';
import { JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { fakeKernel } from '../helpers/fake-kernel.js';

const RECORD = '/var/lib/nodeboot/network.json';
const CNI_CONFIG = '/etc/cni/net.d/10-nodeboot.conflist';
const SETTINGS = '/api/v1/namespaces/kube-system/configmaps/kubeadm-config';
const named = (podNetwork) => ({ NodebootConfiguration: { podNetwork } });

/** A machine with the tools of the network, a kernel, and a service for the daemon. */
async function equipped(world, name, foreign) {
  const machine = await world.machine(name);
  const kernel = (machine.kernel = fakeKernel({ addresses: [`${machine.addresses[0].address}/24`], foreign }));
  machine.write(Object.fromEntries(['ptp', 'host-local', 'portmap'].map((plugin) => [`/opt/cni/bin/${plugin}`, ''])));
  const daemon = (machine.services.nodeboot = {});
  machine.intercept = ({ host, ...context }) => {
    const either =
      (method) =>
      (program, ...rest) =>
        (/^(ip|bridge|ip6?tables|nft|ethtool)$/.test(program) ? kernel.exec : host.exec)[method](program, ...rest);
    const initSystem = async () => {
      const real = await host.initSystem();
      const setting = (verb, field) => async (unit) =>
        unit === 'nodeboot' ? void (daemon[field] = true) : real[verb](unit);
      return { ...real, enable: setting('enable', 'enabled'), restart: setting('restart', 'active') };
    };
    const exec = { ...host.exec, run: either('run'), which: either('which') };
    return { ...context, ownCommand: async () => ['/opt/nodeboot'], host: { ...host, exec, initSystem } };
  };
  return machine;
}

async function clusterWith(t, podNetwork) {
  const world = fakeWorld(t);
  const cp = await equipped(world, 'cp1');
  await cp.init(JOINABLE, named(podNetwork));
  return { world, cp, api: await cp.api() };
}

function startAgent(t, machine) {
  const end = new AbortController();
  const running = keepPodNetwork(machine.intercept(machine.context({ signal: end.signal })));
  const stop = () => (end.abort(), running);
  t.teardown(stop);
  return stop;
}

/** What the controller manager and the kubelet do. */
function allocate(api, name, range, address) {
  const path = `/api/v1/nodes/${name}`;
  const patch = { spec: { podCIDRs: [range] }, status: { addresses: [{ type: 'InternalIP', address }] } };
  api.put(path, mergeFields(api.get(path) ?? { metadata: { name } }, patch));
}

const probeOf = async (machine, name) => (await outcome(machine.status())).probes.find((probe) => probe.name === name);

test.serial('a node learns of the network from its cluster, and starts its daemon', async (t) => {
  const { world, cp, api } = await clusterWith(t, 'builtin');
  t.regex(api.get(SETTINGS).data.ClusterConfiguration, /podSubnet: 10\.244\.0\.0\/16/);
  t.regex(api.get(SETTINGS).data.ClusterConfiguration, /kube-api-qps/);
  const dns = api.get('/apis/apps/v1/namespaces/kube-system/deployments/coredns');
  t.like(dns.spec.template.spec.containers[0].readinessProbe, { periodSeconds: 1, httpGet: { path: '/ready' } });
  const worker = await equipped(world, 'w1');
  t.true((await worker.join({ '--dry-run': true })).changes.some(({ target }) => target === RECORD));
  t.is(worker.tree()[RECORD], undefined);
  await worker.join();
  for (const machine of [cp, worker]) {
    t.like(JSON.parse(machine.tree()[RECORD]), { podNetwork: 'builtin', subnets: ['10.244.0.0/16'] });
    t.deepEqual(machine.services.nodeboot, { active: true, enabled: true });
    t.regex(machine.read('/etc/systemd/system/nodeboot.service'), /^ExecStart=\/opt\/nodeboot daemon$/m);
  }
  t.false((await worker.join()).changed);
  t.false((await cp.init(JOINABLE, named('builtin'))).changed);
  t.false((await cp.init(JOINABLE)).changed, 'an init that leaves the option out keeps the network');
  t.is(api.get(SETTINGS).data.NodebootPodNetwork, 'builtin');
});

test.serial(
  "without the option, a cluster is kubeadm's; a later init adds the network, and none removes it",
  async (t) => {
    const { world, cp, api } = await clusterWith(t);
    const worker = await equipped(world, 'w1');
    await worker.join();
    t.deepEqual([Object.keys(api.get(SETTINGS).data), worker.services.nodeboot], [['ClusterConfiguration'], {}]);
    await cp.init(JOINABLE, named('builtin-vxlan'));
    await worker.daemonPass();
    t.like(JSON.parse(worker.tree()[RECORD]), { podNetwork: 'builtin-vxlan' });
    await cp.init(JOINABLE, named('none'));
    await worker.daemonPass();
    t.deepEqual([cp.tree()[RECORD], worker.tree()[RECORD]], [undefined, undefined]);
  },
);

test.serial('a host that cannot carry the network is refused before any change', async (t) => {
  const { world } = await clusterWith(t, 'builtin');
  const cases = [
    [/overlaps this host's 10\.0\.0\.0\/8 on tun0/, () => {}, [{ dst: '10.0.0.0/8', dev: 'tun0' }]],
    [/overlaps this host's 10\.244\.3\.1\/32/, () => {}, [{ dst: '10.244.3.1', dev: 'cni0' }]],
    [/another CNI config, \S+99-old\.conf/, (host) => host.write({ '/etc/cni/net.d/99-old.conf': '{}' })],
    [/needs the CNI plugin \/opt\/cni\/bin\/ptp/, (host) => host.remove('/opt/cni/bin/ptp')],
    [/needs iptables or nft/, (host) => (host.kernel.programs = ['ip', 'bridge'])],
  ];
  for (const [index, [message, spoil, routes]] of cases.entries()) {
    const host = await equipped(world, `w${index}`, routes);
    spoil(host);
    const before = host.snapshot();
    await t.throwsAsync(host.join(), { code: 'PREFLIGHT_FAILED', message });
    t.deepEqual(host.snapshot(), before);
  }
  const behindVpn = await equipped(world, 'w9', [{ dst: '0.0.0.0/1', dev: 'tun0' }]);
  t.true((await behindVpn.join()).changed);
});

test.serial('settings that would give no Node a range are refused', async (t) => {
  const cp = await equipped(fakeWorld(t), 'cp1');
  const ClusterConfiguration = { controllerManager: { extraArgs: [{ name: 'allocate-node-cidrs', value: 'false' }] } };
  await t.throwsAsync(cp.init({}, { ...named('builtin'), ClusterConfiguration }), { message: /allocate-node-cidrs/ });
  await t.throwsAsync(cp.init({ '--service-cidr': 'fd96::/112' }, named('builtin')), { message: /for IPv6/ });
});

test.serial('the daemon follows the Nodes, status says what it lacks, and a reset takes all away', async (t) => {
  const { cp, api } = await clusterWith(t, 'builtin');
  const stop = startAgent(t, cp);
  await pass(2000);
  t.like(await probeOf(cp, 'routes'), { outcome: 'fail' });
  t.is(cp.tree()[CNI_CONFIG], undefined);

  allocate(api, 'cp1', '10.244.0.0/24', '10.0.0.11');
  allocate(api, 'far', '10.244.1.0/24', '10.0.9.1');
  await pass(1000);
  t.like(JSON.parse(cp.tree()[CNI_CONFIG]).plugins[0], {
    mtu: 1450,
    ipam: { ranges: [[{ subnet: '10.244.0.0/24' }]] },
  });
  t.like(await probeOf(cp, 'routes'), { outcome: 'pass' });

  cp.kernel.routes.clear();
  cp.kernel.rules.clear();
  await pass(11_000);
  t.deepEqual([cp.kernel.table(), cp.kernel.rules.size], [['10.244.1.0/24 via 10.244.1.0 on nodeboot.1'], 4]);

  api.put('/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies/deny', {
    metadata: { name: 'deny', namespace: 'shop' },
  });
  t.like(await probeOf(cp, 'network-policy'), { outcome: 'fail' });

  await stop();
  t.is(cp.kernel.table().length, 1, 'the routes outlast the daemon');
  await cp.reset({ '--discard-etcd-data': true });
  const { routes, rules, links } = cp.kernel;
  t.deepEqual(
    [routes.size, rules.size, links.length, cp.tree()[CNI_CONFIG], cp.tree()[RECORD]],
    [0, 0, 1, undefined, undefined],
  );
});
