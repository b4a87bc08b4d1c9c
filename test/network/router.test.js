import test from 'ava';
import fc from 'fast-check';
import { peerOf } from '../../src/network/peers.ts';
import { createRouter } from '../../src/network/router.apply.ts';
import { fakeKernel } from '../helpers/fake-kernel.js';

const SUBNETS = ['10.240.0.0/12', 'fd44::/48'];

const peer = (name, podCIDRs, addresses, creationTimestamp = '2026-01-01T00:00:00Z') =>
  peerOf({
    metadata: { name, creationTimestamp },
    spec: { podCIDRs: [podCIDRs].flat() },
    status: { addresses: [addresses].flat().map((address) => ({ type: 'InternalIP', address })) },
  });

const OWN = peer('own', '10.244.0.0/24', '10.0.0.1');
const NEAR = peer('near', '10.244.1.0/24', '10.0.0.2');
const FAR = peer('far', '10.244.2.0/24', '10.0.9.2');
const LATER = '2026-02-01T00:00:00Z';

async function routing(peers, kernel = fakeKernel(), podNetwork = 'builtin') {
  const router = createRouter(kernel.exec, 'own', { subnets: SUBNETS, podNetwork });
  router.seeAll(peers);
  const see = (name, next) => (router.see(name, next), router.sync(false));
  return { kernel, router, see, ...(await router.sync(true)) };
}

test('a node of the same subnet is reached directly, and any other through the tunnel', async (t) => {
  const { kernel, see } = await routing([OWN, NEAR]);
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.2 on eth0']);
  t.is(kernel.links.length, 1);
  await see('far', FAR);
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.2 on eth0', '10.244.2.0/24 via 10.244.2.0 on nodeboot.1']);
  t.like(kernel.links[1], { mtu: 1450, flags: ['UP'], addr_info: [{ local: '10.244.0.0' }] });

  const far = fakeKernel({ addresses: ['10.0.9.2/24'] });
  await routing(
    [
      { ...FAR, name: 'own' },
      { ...OWN, name: 'other' },
    ],
    far,
  );
  t.is(kernel.neighbours.get('10.244.2.0'), far.links[1].address, 'both ends agree on the MAC');
  t.deepEqual([...kernel.forwarding], [[far.links[1].address, '10.0.9.2']]);
});

test('builtin-vxlan, a link without ARP and an address of its own subnet use only the tunnel', async (t) => {
  for (const [kernel, name] of [
    [fakeKernel(), 'builtin-vxlan'],
    [fakeKernel({ flags: ['UP', 'NOARP'] })],
    [fakeKernel({ addresses: ['10.0.0.1/32'] })],
  ])
    t.deepEqual((await routing([OWN, NEAR], kernel, name)).kernel.table(), [
      '10.244.1.0/24 via 10.244.1.0 on nodeboot.1',
    ]);
});

test('each family goes directly if it can, and the headers of an IPv6 tunnel take 70 bytes', async (t) => {
  const kernel = fakeKernel({ addresses: ['fd00::1/64', '10.0.0.1/24'], mtu: 9000 });
  const own = peer('own', ['fd44::/64', '10.244.0.0/24'], ['fd00::1', '10.0.0.1']);
  const onlyIpv6 = peer('a', ['fd44:0:0:1:0::/64', '10.244.1.0/24'], 'FD00::2');
  const { router } = await routing([own, onlyIpv6, peer('b', '10.244.2.0/24', '10.0.0.3')], kernel);
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.244.1.0 on nodeboot.1', 'fd44:0:0:1::/64 via fd00::2 on eth0']);
  t.is(kernel.links[1].mtu, 8930);
  t.regex(router.skipped.get('b'), /no address of the family/);
  t.is((await router.sync(true)).changes, 0);
});

test("a Node cannot draw the host's or another node's traffic, or put words into a command", async (t) => {
  const liars = [
    peer('outside', '10.0.5.0/24', '10.0.0.6', LATER),
    peer('all', '10.240.0.0/12', '10.0.0.6', LATER),
    peer('same', '10.244.1.7/24', '10.0.0.6', LATER),
    peer('part', '10.244.1.0/25', '10.0.0.6', LATER),
    peer('mine', '10.244.0.0/24', '10.0.0.6', LATER),
    peer('loop', '10.244.6.0/24', '10.244.1.5', LATER),
  ];
  const garbage = peer('garbage', '10.244.7.0/24\nlink del eth0', '10.0.0.7 dev lo', LATER);
  const { kernel, router, see } = await routing([OWN, NEAR, ...liars, garbage]);
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.2 on eth0']);
  t.deepEqual(
    [...router.skipped.keys()],
    liars.map(({ name }) => name),
  );
  await see('all', undefined);
  await see('near', undefined);
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.6 on eth0']);
});

test('one more node costs the same beside 10 as beside 1,000, and a heartbeat costs nothing', async (t) => {
  const nodeOf = (n) => peer(`n${n}`, `10.${245 + (n >> 8)}.${n & 255}.0/24`, `10.1.${n >> 8}.${n & 255}`);
  for (const count of [10, 1000]) {
    const { kernel, router, see } = await routing([OWN, ...Array.from({ length: count }, (_, n) => nodeOf(n))]);
    t.is(kernel.table().length, count);
    t.false(router.see('n1', nodeOf(1)));
    Object.assign(kernel, { changes: [], started: [] });
    await see('far', FAR);
    t.deepEqual([kernel.started, kernel.changes.length], [['bridge', 'ip'], 3]);
  }
});

test('a new process changes nothing that is right, and removes what no Node has', async (t) => {
  const { kernel } = await routing([OWN, NEAR, FAR]);
  t.is((await routing([OWN, NEAR, FAR], kernel)).changes, 0);
  await routing([OWN], kernel);
  t.deepEqual([kernel.table(), kernel.links.length], [[], 1]);
});

test('without its own Node, range or address it says so, and keeps the routes', async (t) => {
  const { kernel, see } = await routing([OWN, NEAR]);
  for (const [own, message] of [
    [undefined, /no Node own/],
    [peer('own', [], '10.0.0.1'), /no podCIDR/],
    [peer('own', '10.244.0.0/24', []), /no InternalIP/],
    [peer('own', '10.244.0.0/24', '10.9.9.9'), /No link of this host/],
  ])
    await t.throwsAsync(see('own', own), { message });
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.2 on eth0']);
});

test('a kernel without VXLAN still gets the direct routes', async (t) => {
  const kernel = Object.assign(fakeKernel(), { hasVxlan: false });
  await t.throwsAsync(routing([OWN, NEAR, FAR], kernel), { message: /Unknown device type/ });
  t.deepEqual(kernel.table(), ['10.244.1.0/24 via 10.0.0.2 on eth0']);
});

test('after any events, the kernel has what a new process would give it', async (t) => {
  const event = fc.tuple(fc.nat(4), fc.option(fc.tuple(fc.integer({ min: 1, max: 4 }), fc.nat(1), fc.nat(3))));
  const property = fc.asyncProperty(fc.array(event, { maxLength: 15 }), async (events) => {
    const { kernel, see } = await routing([OWN]);
    const peers = new Map([['own', OWN]]);
    for (const [id, made] of events) {
      const next = made ? peer(`n${id}`, `10.244.${made[0]}.0/24`, `10.0.${made[1]}.${2 + made[2]}`) : undefined;
      peers[next ? 'set' : 'delete'](`n${id}`, next);
      await see(`n${id}`, next);
    }
    const { kernel: fresh } = await routing([...peers.values()]);
    for (const table of ['routes', 'neighbours', 'forwarding'])
      t.deepEqual(new Map([...kernel[table]].sort()), new Map([...fresh[table]].sort()));
  });
  await fc.assert(property, { seed: 30, numRuns: 40 });
});
