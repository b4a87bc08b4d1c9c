// The one lock, on three fake control planes.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { comeDue, haCluster, outagesDuring } from '../helpers/fake-ha.js';
import { rolloutOf, until } from '../helpers/fake-rollout.js';
import { APPLY, assertRefused, editSettings, resultOf, succeed } from '../helpers/fake-upgrade.js';

const leaseOf = (name) => `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeboot-${name}`;
const OF_ETCD = { etcd: { local: { extraArgs: argList({ 'snapshot-count': '5000' }) } } };
const together = (outages) => outages.filter((names) => names.includes('+'));
const holderIn = (api) => api.get(leaseOf('disruption'))?.spec.holderIdentity;

/** Another machine has the lease, and stamps it by a clock that is `skewMs` off. It renews it for `ms`. */
async function holdLease(api, name, { skewMs, ms }) {
  const metadata = { name: `nodeboot-${name}`, namespace: 'kube-system' };
  for (let held = 0; held <= ms; held += 5000, await pass(5000)) {
    const renewTime = new Date(Date.now() + skewMs).toISOString();
    api.put(leaseOf(name), { metadata, spec: { holderIdentity: 'elsewhere', leaseDurationSeconds: 30, renewTime } });
  }
}

test.serial('a renewal that comes due during a rollout never stops a second member', async (t) => {
  const { world, cp1, cp3 } = await haCluster(t);
  await comeDue(cp3);
  const before = cp3.read('/etc/kubernetes/pki/etcd/server.crt');
  const { outages } = await outagesDuring(world, async () => {
    const rolling = succeed(cp1, rolloutOf(cp1, { Cluster: OF_ETCD }));
    await Promise.all([rolling, succeed(cp3, 'certs renew all --if-due --timeout 10m')]);
  });
  t.deepEqual([together(outages), [...new Set(outages)].sort()], [[], ['cp1', 'cp2', 'cp3']]);
  t.not(cp3.read('/etc/kubernetes/pki/etcd/server.crt'), before);
});

test.serial('an upgrade, a renewal, a second init and a rollback that begin together go one at a time', async (t) => {
  const { world, cp1, cp2, cp3, api } = await haCluster(t);
  await editSettings(cp1, OF_ETCD);
  const atOnce = (...lines) =>
    outagesDuring(world, () => Promise.all([cp1, cp2, cp3].map((machine, index) => succeed(machine, lines[index]))));

  const forward = await atOnce('init', 'certs renew all', 'upgrade node');
  t.deepEqual(forward.outages.toSorted(), ['cp1', 'cp2', 'cp3']);
  const back = await atOnce('rollback --yes', 'certs renew all', 'rollback --yes');
  t.deepEqual(back.outages.toSorted(), ['cp1', 'cp2', 'cp3']);
  t.is(holderIn(api), '');
});

test.serial('no command stops a member while another is down, whatever it is told to ignore', async (t) => {
  const { cp1, cp3 } = await haCluster(t);
  await editSettings(cp1, OF_ETCD);
  cp3.isCutOff = true;
  for (const line of ['certs renew all', 'init', 'upgrade node --ignore-preflight-errors all']) {
    const { error } = await assertRefused(t, cp1, line, /would lose its quorum .*: cp3$/);
    t.is(error.code, 'QUORUM_AT_RISK');
  }
  t.deepEqual((await succeed(cp1, 'certs renew scheduler.conf')).renewed, ['scheduler.conf']);
});

test.serial('a removal waits for the lock, and the holder keeps it while its own API server is away', async (t) => {
  const { cp1, cp2, cp3, api } = await haCluster(t);
  cp1.podDelay = (name) => (name === 'kube-apiserver' ? 90_000 : 0);
  const upgrading = succeed(cp1, APPLY);
  await until(async () => !(await cp1.api()));
  const holder = holderIn(api);
  const leaving = succeed(cp3, 'reset --force');
  await pass(70_000);
  t.deepEqual([holderIn(api), cp2.members().length], [holder, 3]);
  await Promise.all([upgrading, leaving]);
  t.deepEqual(cp2.members(), ['cp1', 'cp2']);
});

test.serial('the undo of a killed run is finished under the lock too', async (t) => {
  const { cp1, api } = await haCluster(t);
  cp1.stopDaemon();
  await editSettings(cp1, { ...OF_ETCD, scheduler: { extraArgs: argList({ 'no-such-flag': 'x' }) } });
  const isUndoing = () => '/var/lib/nodeboot/journal.undoing.json' in cp1.tree();
  await killWhen(cp1, isUndoing, () => resultOf(cp1, 'upgrade node'));
  const holding = holdLease(api, 'disruption', { skewMs: 0, ms: 60_000 });
  t.is((await resultOf(cp1, 'certs renew admin.conf --timeout 40s')).error?.code, 'CONTROL_PLANE_BUSY');
  t.true(isUndoing());
  await holding;
  await succeed(cp1, 'certs renew admin.conf');
  t.false(isUndoing());
});

test.serial('a reset that keeps the member waits for the lock too', async (t) => {
  const { cp3, api } = await haCluster(t);
  const holding = holdLease(api, 'disruption', { skewMs: 0, ms: 60_000 });
  await assertRefused(
    t,
    cp3,
    'reset --force --skip-phases remove-etcd-member --timeout 40s',
    /is restarting or removing/,
  );
  await holding;
});

test.serial("a lease runs out by the reader's clock alone", async (t) => {
  const { cp1, api } = await haCluster(t);
  const attempts = [
    ['disruption', 'certs renew all', 'CONTROL_PLANE_BUSY'],
    ['rollout', rolloutOf(cp1, { Kubelet: { maxPods: 150 } }), 'ROLLOUT_BUSY'],
  ];
  for (const [name, line, code] of attempts) {
    const alive = holdLease(api, name, { skewMs: -3_600_000, ms: 200_000 });
    t.is((await resultOf(cp1, line)).error?.code, code);
    await alive;
    await holdLease(api, name, { skewMs: 3_600_000, ms: 0 });
    t.true((await succeed(cp1, line)).changed);
  }
});

test.serial('with no API server, only a run that repairs this control plane goes on', async (t) => {
  const { world, cp1 } = await haCluster(t);
  for (const machine of world.machines)
    machine.edit('/etc/kubernetes/manifests/kube-apiserver.yaml', '--allow-privileged', '--no-such-flag');
  await world.settle();
  await until(async () => !(await cp1.api()));
  const before = cp1.snapshot();
  t.regex((await resultOf(cp1, 'certs renew scheduler.conf')).error.message, /No API server can give the lock/);
  t.deepEqual(cp1.snapshot(), before);
  await succeed(cp1, 'init --overwrite-edits');
  t.truthy(await cp1.api());
});
