import test from 'ava';
import { DISRUPTION_LEASE } from '../../src/etcd/disruption-lock.ts';
import { mayCorruptInDefrag } from '../../src/etcd/space.ts';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { backedUp, lose, markersOf } from '../helpers/fake-recovery.js';
import { assertRefused, during, resultOf, succeed } from '../helpers/fake-upgrade.js';

const MIB = 2 ** 20;

/** cp1 is the leader. `sizes` are each member's, in MiB. */
async function etcdOf(t, { count = 3, version = '3.6.5', db = 900, used = 300, live = 100, alarm } = {}) {
  const world = fakeWorld(t);
  for (let number = 1; number <= count; number++) {
    const machine = Object.assign(await world.machine(`cp${number}`), { etcdVersion: () => version });
    await (number === 1 ? machine.init(JOINABLE) : machine.join(AS_CONTROL_PLANE));
  }
  await world.settle();
  const [cp1, cp2, cp3] = world.machines;
  const { cluster } = cp1.pods.running('etcd');
  for (const member of cluster.members)
    Object.assign(member, { dbBytes: db * MIB, usedBytes: used * MIB, liveBytes: live * MIB });
  cluster.alarms = alarm ? [`memberID:${cluster.members.at(-1).ID} alarm:${alarm} `] : [];
  return { cp1, cp2, cp3, cluster };
}

const FULL = { db: 2048, used: 2040, alarm: 'NOSPACE' };

test.serial('members are defragmented in turn, under the lock, the leader last', async (t) => {
  const { cp1, cp2, cluster } = await etcdOf(t);
  const steps = ['etcd', 'etcd/cp2', 'etcd/cp3', 'etcd/cp1'];
  t.deepEqual(
    (await succeed(cp2, 'etcd defrag --dry-run')).changes.map(({ target }) => target),
    steps,
  );
  t.falsy(cluster.defragmented ?? cluster.compactedAt);

  const api = await cp1.api();
  const unlocked = [];
  const isAtWork = () => cluster.defragmented && cluster.members[0].dbBytes > 100 * MIB;
  const look = () => isAtWork() && !api.get(DISRUPTION_LEASE)?.spec.holderIdentity && unlocked.push(Date.now());
  const { changes, members } = await during(() => succeed(cp2, 'etcd defrag'), look);
  t.deepEqual([changes.map(({ target }) => target), unlocked], [steps, []]);
  t.like(members[0], { name: 'cp1', state: 'leader', dbBytes: 100 * MIB, quotaBytes: 2048 * MIB, alarms: [] });
  await succeed(cp2, 'etcd defrag');
  t.is(cluster.defragmented.length, 3, 'a member with nothing to gain is not blocked');
});

test.serial(
  'no member is blocked while another is down, on a version that it could corrupt, or on a full disk',
  async (t) => {
    const { cp1, cp3, cluster } = await etcdOf(t, { version: '3.6.4' });
    await assertRefused(
      t,
      cp1,
      'etcd defrag --ignore-preflight-errors all',
      /^\[EtcdDefragVersion\] etcd 3\.6\.4 can corrupt/,
    );
    await outcome(cp1.daemonPass());
    const line = 'etcd defrag --ignore-preflight-errors EtcdDefragVersion';
    cp1.diskUsage = { ...cp1.diskUsage, bytes: { free: 200 * MIB, total: 2 ** 40 } };
    await assertRefused(t, cp1, line, /^\[Disk\] Defragmenting needs 300 MiB/);
    await lose(cp3);
    await assertRefused(t, cp1, line, /no quorum while a member is defragmented, since these do not serve: cp3/);
    t.like(await resultOf(cp1, 'etcd status'), { exitCode: 7, error: { message: 'cp3 is down' } });
    t.is(cluster.defragmented, undefined);
    const versions = ['3.4.37', '3.5.22', '3.5.23', '3.6.0', '3.6.4', '3.6.5', '3.7.0'];
    t.deepEqual(versions.filter(mayCorruptInDefrag), ['3.4.37', '3.5.22', '3.6.0', '3.6.4']);
  },
);

test.serial('status and upgrade name the command that gives a full etcd its writes back', async (t) => {
  const { cp1, cluster } = await etcdOf(t, { ...FULL, version: '3.6.4' });
  for (const line of ['status', 'etcd status', 'upgrade node'])
    t.regex((await resultOf(cp1, line)).error.hint, /'nodeboot etcd defrag'/);
  t.deepEqual(
    (await resultOf(cp1, 'etcd status')).members.map(({ alarms }) => alarms),
    [[], [], ['NOSPACE']],
  );
  cluster.members[0].appliedIndex = 9000;
  await assertRefused(t, cp1, 'etcd defrag', /can corrupt its data.*: cp2, cp3$/);
  cluster.members[0].appliedIndex = undefined;
  t.like((await succeed(cp1, 'etcd defrag')).changes.at(-1), { action: 'disarm' });
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('an etcd that its objects fill keeps its alarm, and one that is corrupt is not touched', async (t) => {
  const { cp1, cluster } = await etcdOf(t, { ...FULL, used: 2047, live: 2047, count: 1 });
  t.like(await resultOf(cp1, 'etcd defrag'), { exitCode: 3, error: { code: 'ETCD_FULL' } });
  t.is(cluster.alarms.length, 1);
  cluster.alarms.push('memberID:1 alarm:CORRUPT ');
  await assertRefused(t, cp1, 'etcd defrag', /^\[EtcdCorrupt\]/);
});

test.serial('status warns before the quota is reached', async (t) => {
  const { cp1, cluster } = await etcdOf(t, { db: 1500, used: 1490 });
  t.deepEqual((await cp1.status()).warnings, []);
  cluster.members[1].dbBytes = 1700 * MIB;
  t.regex((await cp1.status()).warnings.join(), /etcd on cp2 is nearly full: it has 1\.7 GiB of its quota of 2 GiB/);
});

test.serial('the daemon defragments only where much is gained, and with all members up', async (t) => {
  const { cp1, cp2, cp3, cluster } = await etcdOf(t, { used: 600 });
  await cp2.daemonPass();
  cluster.members[0].usedBytes = 300 * MIB;
  cp3.isCutOff = true;
  await outcome(cp2.daemonPass());
  t.is(cluster.defragmented, undefined);
  cp3.isCutOff = false;
  await cp2.daemonPass();
  t.deepEqual([cluster.defragmented, cluster.compactedAt], [['cp1'], undefined]);

  for (const member of cluster.members) Object.assign(member, { dbBytes: 2048 * MIB, usedBytes: 2040 * MIB });
  cluster.alarms = ['memberID:1 alarm:NOSPACE '];
  await outcome(cp2.daemonPass());
  t.is(cluster.alarms.length, 1, "without the lock, only the leader's daemon acts");
  await cp1.daemonPass();
  t.deepEqual(cluster.alarms, []);
});

test.serial('a restore lifts NOSPACE, and stops at CORRUPT', async (t) => {
  const { cp1 } = await backedUp(t);
  const alarms = () => cp1.pods.running('etcd').cluster.alarms;
  async function backUpWith(alarm) {
    cp1.pods.running('etcd').cluster.alarms = [`memberID:1 alarm:${alarm} `];
    t.regex((await succeed(cp1, `backup /srv/${alarm}.tar`)).warnings.join(), new RegExp(alarm));
    return `restore /srv/${alarm}.tar --yes`;
  }
  await succeed(cp1, await backUpWith('NOSPACE'));
  t.deepEqual(alarms(), []);

  const line = await backUpWith('CORRUPT');
  await assertRefused(t, cp1, `${line} --ignore-preflight-errors all`, /^\[EtcdCorrupt\]/);
  await assertRefused(t, cp1, 'restore --keep-data --yes', /^\[EtcdCorrupt\]/);
  await succeed(cp1, `${line} --ignore-preflight-errors EtcdCorrupt`);
  t.deepEqual([alarms(), await markersOf(cp1)], [[], ['before', 'after']]);
});
