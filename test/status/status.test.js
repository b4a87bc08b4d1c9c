import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { WITH_ENCRYPTION, lose } from '../helpers/fake-recovery.js';
import { UNHANDLED } from '../helpers/fake-static-pods.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const PKI = '/etc/kubernetes/pki';
const never = () => new Promise(() => {});
const causesOf = ({ probes }) =>
  probes.flatMap(({ name, outcome, causedBy }) => (outcome === 'fail' && !causedBy ? name : []));

function crash(machine, component, line) {
  machine.podError = (name) => name === component && line;
  machine.pods.running(component).exit(1, line);
}

/** Changes the context of a machine's commands. */
const withHost = (machine, change) =>
  (machine.intercept = (context) => ({ ...context, host: { ...context.host, ...change(context.host) } }));

/** What breaks cp1, the one probe that is the cause, and what it says. */
const BREAKAGES = {
  'a disk that is 96 % full': [
    ({ cp1 }) => (cp1.diskUsage.bytes = { free: 4 * 2 ** 30, total: 100 * 2 ** 30 }),
    ['disk', /kubelet is 96 % full, and the kubelet evicts pods at nodefs.available<10%/],
  ],
  'a disk without inodes': [({ cp1 }) => (cp1.diskUsage.inodes.free = 3), ['disk', /only 3 inodes left/]],
  'a host without memory': [
    ({ cp1 }) =>
      withHost(cp1, ({ system }) => ({
        system: { ...system, memory: async () => ({ totalBytes: 2 ** 32, availableBytes: 2 ** 25 }) },
      })),
    ['memory', /32 MiB of 4 GiB available/],
  ],
  'an etcd that exits': [
    ({ cp1 }) => crash(cp1, 'etcd', JSON.stringify({ level: 'fatal', msg: 'cannot open', error: 'wal: crc mismatch' })),
    ['etcd', /etcd exited with code 1: cannot open: wal: crc mismatch/],
  ],
  'an etcd that is full': [
    ({ cp1 }) => (cp1.pods.running('etcd').cluster.alarms = ['memberID:1 alarm:NOSPACE']),
    ['etcd', /takes no writes.*NOSPACE/],
  ],
  'an API server that exits': [
    ({ cp1 }) => crash(cp1, 'kube-apiserver', 'Error: no such plugin at https://ops:hunter22@proxy'),
    ['kube-apiserver', /code 1: Error: no such plugin at https:\/\/ops:<redacted>@proxy$/],
  ],
  "another certificate's key": [
    ({ cp1 }) => cp1.write({ [`${PKI}/front-proxy-client.key`]: cp1.read(`${PKI}/apiserver.key`) }),
    ['certificates', /front-proxy-client.crt does not have its key/],
  ],
  'a certificate of another CA': [
    ({ cp1 }) => cp1.write({ [`${PKI}/apiserver.crt`]: cp1.read(`${PKI}/etcd/server.crt`) }),
    ['certificates', /apiserver.crt is not signed by/],
  ],
  'a Node under pressure': [
    async ({ cp1 }) =>
      (await cp1.api())
        .get('/api/v1/nodes/cp1')
        .status.conditions.push({ type: 'PIDPressure', status: 'True', message: 'few' }),
    ['node', /cp1 has PIDPressure/],
  ],
  'a runtime that hangs': [
    ({ cp1 }) =>
      withHost(cp1, () => ({ cri: async () => ({ ...cp1.pods.cri, version: never, listContainers: never }) })),
    ['runtime', /hangs/],
  ],
  'a systemd that hangs': [
    ({ cp1 }) =>
      withHost(cp1, (host) => ({ initSystem: async () => ({ ...(await host.initSystem()), status: never }) })),
    ['kubelet', /systemd does not answer/],
  ],
  'a clock that is an hour behind': [
    ({ cp1 }) =>
      (cp1.intercept = (context) => ({
        ...context,
        connect(access) {
          const api = context.connect(access);
          return { ...api, call: (...call) => (call[2]?.onDate?.(Date.now() + 3_600_000), api.call(...call)) };
        },
      })),
    ['clock', /60 minutes behind that of https:\/\/api.example:6443/],
  ],
};

for (const [title, [breakIt, [probe, says]]] of Object.entries(BREAKAGES)) {
  test.serial(`status and the daemon name ${title}, and none of its follow-on failures`, async (t) => {
    const cluster = await fakeCluster(t);
    await breakIt(cluster);
    await pass(5000);
    const [before, began] = [cluster.cp1.snapshot().files, Date.now()];
    const status = await outcome(cluster.cp1.status());
    t.true(Date.now() - began < 2500, 'by the fake clock');
    t.deepEqual([status.error.code, causesOf(status)], ['UNHEALTHY', [probe]]);
    t.regex(status.problems[0], says);
    t.deepEqual(cluster.cp1.snapshot().files, before);
    if (title.includes('is full'))
      t.deepEqual((await cluster.cp1.daemonPass()).daemon.problems, [], 'it lifts the alarm');
    else if (!title.includes('hangs'))
      t.regex((await outcome(cluster.cp1.daemonPass())).daemon.problems[0], new RegExp(says.source.replace(/\$$/, '')));
  });
}

test.serial('a slow host gets more time, and raises no alarm', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const slowly = (call) => async () => (await pass(4000), call());
  const cri = async () => ({ ...cp1.pods.cri, version: slowly(cp1.pods.cri.version) });
  withHost(cp1, () => ({ cri }));
  t.deepEqual(causesOf(await outcome(cp1.status())), ['runtime']);
  t.like(await resultOf(cp1, 'status --timeout 10s'), { exitCode: 0 });
  let busy = 0;
  withHost(cp1, ({ system }) => ({ cri, system: { ...system, busyMs: () => (busy++ ? 2000 : 0) } }));
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('a controller manager that is back is a warning after a crash, and not after a stop', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const warningsAfter = async (line) => {
    cp1.pods.running('kube-controller-manager').exit(UNHANDLED.code, line);
    await world.settle();
    return (await cp1.status()).warnings;
  };
  t.deepEqual(await warningsAfter(UNHANDLED.line), []);
  t.regex((await warningsAfter('panic: nil map')).join(), /is back for .* exited with code 2: panic: nil map/);
});

test.serial('a member that is down is a warning while the quorum holds, and then the cause', async (t) => {
  const { cp1, cp2, cp3, w1 } = await fakeCluster(t, 'cp2', 'cp3', 'w1');
  await lose(cp3);
  t.regex((await cp1.status()).warnings.join(), /1 of its 3 members is down: cp3.*nodeboot remove cp3/);
  await lose(cp2);
  t.deepEqual((await outcome(cp1.status())).problems, ['etcd has no quorum: 2 of its 3 members are down: cp2, cp3']);
  const ofWorker = await outcome(w1.status());
  t.deepEqual(
    [causesOf(ofWorker), ofWorker.error.hint],
    [['endpoint'], "To learn why, run 'nodeboot status' on a control plane."],
  );
});

test.serial('every other node is behind when the settings change, until upgrade node', async (t) => {
  const { world, cp1, cp2, w1 } = await fakeCluster(t, 'cp2', 'w1');
  const ClusterConfiguration = { scheduler: { extraArgs: [{ name: 'v', value: '2' }] } };
  await cp1.init(JOINABLE, { ClusterConfiguration, KubeletConfiguration: { maxPods: 50 } });
  t.deepEqual((await cp1.status()).problems, []);
  for (const [machine, says] of [
    [cp2, /^Behind the cluster.*kube-scheduler.yaml$/],
    [w1, /^Behind the cluster.* in maxPods$/],
  ]) {
    const { problems, error } = await outcome(machine.status());
    t.regex(problems.join('|'), says);
    await succeed(machine, /'nodeboot (.*)'/.exec(error.hint)[1]);
    await world.settle();
    t.deepEqual((await machine.status()).problems, []);
  }
});

test.serial(
  'a run under way is no fault, and one that was killed is, also while the daemon holds the lock',
  async (t) => {
    const { world, w1 } = await fakeCluster(t, 'w1');
    w1.write({ '/etc/nodeboot/config.yaml': configText({ KubeletConfiguration: { maxPods: 50 } }) });
    const [, during] = await Promise.all([w1.daemonPass(), pass(1000).then(() => w1.status())]);
    t.regex(during.warnings.join(), /\[run\] Another nodeboot .* is changing this node/);

    await killWhen(
      w1,
      (change) => change.startsWith('service restart'),
      () => w1.join({ '--kubelet-arg': ['v=4'] }),
    );
    await world.settle();
    const { pid } = w1.context().host.system;
    w1.write({ [`/run/nodeboot/lock/${pid}-${pid}-1`]: '' });
    t.deepEqual((await outcome(w1.status())).problems, ["A run of 'nodeboot join' was interrupted"]);
  },
);

test.serial('the errors of init, join and upgrade go on to the cause that the probes find', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const w1 = await world.machine('w1', { nodeBecomesReady: false });
  w1.diskUsage.bytes.free = 2 ** 20;
  const joined = await outcome(w1.join({ '--wait': 'ready', '--timeout': '20s' }));
  t.regex(
    joined.error.message,
    /not Ready at the deadline.*\nThe cause: The disk that holds \/var\/lib\/kubelet is 100 % full/,
  );

  crash(cp1, 'etcd', 'Error: wal: crc mismatch');
  await pass(5000);
  t.regex(
    (await resultOf(cp1, 'upgrade plan --timeout 20s')).error.message,
    /\nThe cause: .* is damaged. etcd exited .* crc mismatch$/,
  );
  t.regex((await outcome(cp1.init(JOINABLE))).error.message, /crc mismatch/);
});

test.serial('a component whose phase is skipped is not missed', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({ '--skip-phases': ['control-plane/scheduler'] });
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial(
  'faults that do not follow from each other are all named, and so is one that stops the comparison',
  async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1', { files: { '/patches/': '' } });
    await cp1.init({ '--patches': '/patches' });
    cp1.write({ [`${PKI}/front-proxy-client.key`]: cp1.read(`${PKI}/apiserver.key`) });
    cp1.remove('/etc/sysctl.d/90-nodeboot.conf');
    t.deepEqual(causesOf(await outcome(cp1.status())), ['certificates', 'drift']);
    cp1.remove('/patches');
    t.regex((await outcome(cp1.status())).problems[1], /no such folder of patches/);
  },
);

test.serial('init warns of an endpoint that leads nowhere', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  const { warnings } = await cp1.init({ '--control-plane-endpoint': '10.0.0.99' });
  t.regex(warnings.join(), /endpoint does not serve. Cannot reach https:\/\/10.0.0.99:6443/);
});

test.serial("check has a control plane's checks, and fails on a disk that is nearly full", async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1', { busyPorts: [6443] });
  const failures = async (args) =>
    (await resultOf(cp1, `check${args}`)).checks.flatMap(({ check, outcome }) => (outcome === 'fail' ? check : []));
  cp1.write({ '/init.yaml': configText({ InitConfiguration: {}, ClusterConfiguration: WITH_ENCRYPTION }) });
  t.deepEqual([await failures(''), await failures(' --control-plane')], [[], ['Port-6443']]);
  t.deepEqual(await failures(' --config /init.yaml'), ['Port-6443', 'ExtraVolumes', 'ExtraVolumes']);
  cp1.diskUsage.bytes.free = 2 ** 30;
  t.deepEqual(
    [await failures(''), await failures(' --kubelet-arg eviction-hard=nodefs.available<500Mi')],
    [['Disk'], []],
  );
});

test.serial("a certificate is listed once where the usual folder is a link to the cluster's own", async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({ '--cert-dir': '/etc/kubernetes/ssl' });
  await cp1.disk.rename(PKI, '/etc/kubernetes/unused').catch(() => {});
  await cp1.disk.link(PKI, 'ssl');
  const paths = (await outcome(cp1.status())).certificates.map(({ path }) => path);
  t.deepEqual(
    paths.filter((path) => path.endsWith('/apiserver.crt')),
    ['/etc/kubernetes/ssl/apiserver.crt'],
  );
});
