// The built-in pod network, with both families and a worker in a second subnet.
import test from 'ava';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost, startRegistry, untilReady } from '../helpers/lab.js';
import { readOn, serveOn, shellOn, startBareNode, withoutNetwork } from '../helpers/network-lab.js';

const DUAL = '--pod-network-cidr 10.244.0.0/16,fd44::/56 --service-cidr 10.96.0.0/12,fd96::/112';
let cp, w1, w2, join, inW2, web;

const routesOf = (host) => host.sh('ip route show table all proto 210');
const get = (address, path = '') =>
  `wget -qO- -T 5 http://${address.includes(':') ? `[${address}]` : address}:8080/${path}`;
const probeOf = async (host, name) => (await host.nodeboot('status')).json.probes.find((probe) => probe.name === name);
const withIpv6 = async (host, address) => {
  await host.sh(`ip address add ${address}/64 dev eth0 nodad && ip -6 route add default dev eth0`);
  return `--node-ip ${host.address},${address}`;
};

test.before(async () => {
  await removeHosts();
  cp = await startBareNode('cp', 10);
  w1 = await startHost('w1', 11);
  w2 = await startBareNode('w2', 12, { far: true });
  const made = await succeed(cp, `init --pod-network builtin ${DUAL} ${await withIpv6(cp, 'fd77::10')} --wait ready`);
  join = `join ${argsOf(made.joinCommand)}`;
});

test.afterEach.always(async (t) => {
  if (t.passed) return;
  for (const host of [cp, w1, w2])
    t.log((await host?.attempt('journalctl -u nodeboot -n 15 -o cat; ip route'))?.stdout);
});

test.after.always(() => process.env.LAB_KEEP || removeHosts());

test('a host with another CNI config, or with a route into the pod subnet, is refused and left as it is', async (t) => {
  t.regex((await w1.nodeboot(join)).json.error.message, /another CNI config, \/etc\/cni\/net\.d\/10-lab\.conflist/);
  await withoutNetwork(w1);
  await w1.sh('ip route add 10.244.200.0/24 via 10.77.0.1');
  t.regex((await w1.nodeboot(join)).json.error.message, /10\.244\.0\.0\/16 overlaps this host's 10\.244\.200\.0\/24/);
  await w1.sh('ip route del 10.244.200.0/24');
  t.is(await w1.sh('ls /var/lib/kubelet; ls /etc/systemd/system | grep nodeboot || true'), '');
});

test('routes are direct within a subnet, and through the tunnel across', async (t) => {
  await w1.sh('iptables -P FORWARD DROP && ip6tables -P FORWARD DROP');
  await succeed(w1, `${join} ${await withIpv6(w1, 'fd77::11')} --wait ready`);
  t.regex(await routesOf(cp), /10\.244\.1\.0\/24 via 10\.77\.0\.11 dev eth0[^]*fd44:0:0:1::\/64 via fd77::11 dev eth0/);
  t.not((await cp.attempt('ip link show nodeboot.1')).exitCode, 0, 'no port is open for a tunnel that nobody needs');

  // This one has nftables alone.
  await w2.sh('mv /usr/sbin/iptables /usr/sbin/iptables.off');
  await succeed(w2, `${join} --wait ready`);
  t.regex(
    await routesOf(w1),
    /10\.244\.2\.0\/24 via 10\.244\.2\.0 dev nodeboot\.1[^]*fd44:0:0:2::\/64 .* dev nodeboot\.1/,
  );
  await serveOn(cp, 'w1');
  for (const node of ['cp', 'w1', 'w2']) t.is(await readOn(cp, node), 'hello');
});

test('pods keep their addresses and send large replies in both families, and reach the outside', async (t) => {
  const addressesOf = async (pod) => (await cp.kubectl(`get pod ${pod} -o jsonpath={.status.podIPs[*].ip}`)).split(' ');
  web = await addressesOf('web');
  t.is(web.length, 2);
  const registry = await startRegistry();
  for (const host of [cp, w1, w2]) {
    const shell = await shellOn(cp, host);
    const own = await addressesOf(`shell-${host.name}`);
    for (const [index, address] of web.entries()) {
      t.true((await shell(get(address, 'cgi-bin/peer'))).includes(own[index]));
      t.is(await shell(`${get(address, 'big')} | busybox wc -c`), '300000');
      t.is(await host.sh(`busybox ${get(address)}`), 'hello');
    }
    t.is(await shell('cat /sys/class/net/eth0/mtu'), '1450');
    // The hub has no route back to a pod.
    t.is(await shell(`wget -qO- -T 5 http://${registry}/v2/`), '{}');
    inW2 = shell;
  }
});

test('traffic goes on while the daemons are down, and status says that they are', async (t) => {
  for (const host of [w1, w2]) await host.sh('systemctl stop nodeboot');
  t.is(await inW2(get(web[0])), 'hello');
  t.like(await probeOf(w2, 'daemon'), { outcome: 'fail' });
  const before = await w2.sh('cat /sys/class/net/nodeboot.1/ifindex');
  await w1.sh('systemctl start nodeboot');
  t.deepEqual((await succeed(w2, join)).changes, [{ action: 'start', target: 'nodeboot' }]);
  await eventually('health', () => w2.sh('sleep 2; nodeboot status'));
  t.is(await w2.sh('cat /sys/class/net/nodeboot.1/ifindex'), before);
});

test('routes, rules and the tunnel come back after somebody flushes them, and after a reboot', async (t) => {
  await w1.sh('ip route flush proto 210; ip link del nodeboot.1; iptables -F FORWARD');
  t.is(await eventually('the repair', () => inW2(get(web[0]))), 'hello');
  await w2.reboot();
  await untilReady(cp, w2);
  t.is(await readOn(cp, 'w2'), 'hello');
});

test('status fails while a NetworkPolicy exists', async (t) => {
  const spec = { podSelector: {} };
  const policy = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name: 'deny' }, spec };
  await cp.kubectl('create -f -', { input: JSON.stringify(policy) });
  for (const host of [cp, w1])
    t.regex((await host.nodeboot('status')).json.error.message, /NetworkPolicy default\/deny/);
  await cp.kubectl('delete networkpolicy deny');
  t.like(await probeOf(w1, 'network-policy'), { outcome: 'pass' });
});

test("a reset leaves nothing of the network, and the other nodes drop a deleted Node's routes", async (t) => {
  const traces = `ip route show table all proto 210; ls /sys/class/net /etc/cni/net.d /var/lib/nodeboot | grep 'nodeboot[.]\\|network';
    nft list ruleset | grep nodeboot; pgrep -f 'daemon networ[k]'; true`;
  for (const host of [w2, w1]) {
    await succeed(host, 'reset --force');
    await eventually(`${host.name} to be clean`, async () => (await host.sh(traces)) === '', 30_000);
    await cp.kubectl(`delete node ${host.name}`);
  }
  await eventually('the routes to go', async () => !/via/.test(await routesOf(cp)));
  await succeed(w2, `${join} --wait ready`);
  t.regex(await routesOf(cp), /dev nodeboot\.1/);
});

test('--pod-network none takes it off every node', async (t) => {
  await succeed(cp, `init --pod-network none --node-ip ${cp.address},fd77::10`);
  await w2.sh('systemctl reload nodeboot');
  for (const host of [cp, w2]) await eventually('its end', async () => (await routesOf(host)) === '');
  t.is(await w2.sh('ls /etc/cni/net.d'), '');
});
