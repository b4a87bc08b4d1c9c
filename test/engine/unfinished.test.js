import { statSync } from 'node:fs';
import test from 'ava';
import { disturb, killWhen, leftoversOf } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

const JOURNAL = '/var/lib/nodeboot/journal.json';
const manifest = (name) => `/etc/kubernetes/manifests/${name}.yaml`;
const BAD_FLAG = { extraArgs: [{ name: 'no-such-flag', value: '1' }] };
const BAD_CONFIGS = {
  'kube-apiserver': { apiServer: BAD_FLAG },
  'kube-scheduler': { scheduler: BAD_FLAG },
  etcd: { etcd: { local: BAD_FLAG } },
};
const badInit = (cp1, name = 'kube-apiserver') => cp1.init(JOINABLE, { ClusterConfiguration: BAD_CONFIGS[name] });

/** A control plane with a bad manifest, whose run was killed before it could undo that. */
async function killedInit(t, name = 'kube-apiserver') {
  const { world, cp1 } = await fakeCluster(t);
  const before = cp1.snapshot();
  await killWhen(
    cp1,
    () => cp1.read(manifest(name)).includes('no-such-flag'),
    () => badInit(cp1, name),
  );
  await world.settle();
  return { world, cp1, before };
}

/** A worker whose join was killed with its files written, and its kubelet not yet started. */
async function killedJoin(t) {
  const { world } = await fakeCluster(t);
  const w1 = await world.machine('w1');
  await killWhen(
    w1,
    (change) => change === 'service restart kubelet',
    () => w1.join(),
  );
  return w1;
}

for (const name of Object.keys(BAD_CONFIGS)) {
  test.serial(`a bad flag for ${name} is undone, and the old one serves by the time that init returns`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    const before = cp1.snapshot();
    cp1.podDelay = (started, words) => started === name && !words.join().includes('no-such') && 11_000;
    const { error, changed } = await outcome(badInit(cp1, name));
    t.like({ error, changed }, { error: { code: 'CONTROL_PLANE_FAILED', exitCode: 6 }, changed: false });
    t.regex(error.message, /unknown flag: --no-such-flag/);
    t.true(cp1.pods.running(name)?.isUp());
    t.deepEqual(cp1.snapshot().files, before.files);
    t.truthy(await cp1.api());
  });

  test.serial(`a bad flag for ${name} whose run was killed is undone by the same command`, async (t) => {
    const { world, cp1, before } = await killedInit(t, name);
    await t.throwsAsync(badInit(cp1, name), { code: 'CONTROL_PLANE_FAILED' });
    await world.settle();
    t.deepEqual(cp1.snapshot(), before);
  });
}

test.serial('it is undone an hour later too', async (t) => {
  const { world, cp1, before } = await killedInit(t);
  await pass(3_600_000);
  await t.throwsAsync(cp1.init({ ...JOINABLE, '--timeout': '10m' }, { ClusterConfiguration: { apiServer: BAD_FLAG } }));
  await world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

test.serial("the corrected command does not take a killed run's manifest for an edit", async (t) => {
  const { world, cp1, before } = await killedInit(t);
  await cp1.init(JOINABLE);
  await world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

test.serial('init says so when the old API server does not come back', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const before = cp1.read(manifest('kube-apiserver'));
  cp1.podDelay = (name, words) => name === 'kube-apiserver' && !words.join().includes('no-such') && Infinity;
  const { error, warnings } = await outcome(badInit(cp1));
  t.regex(error.message, /unknown flag/);
  const said = [error.message, error.hint, ...warnings].join('\n');
  if (error.code !== 'UNDO_FAILED') t.regex(said, /\bnot\b.*\b(back|serving|healthy|running)\b/);
  t.is(cp1.read(manifest('kube-apiserver')), before);
});

test.serial(
  "join's preflight phase leaves a killed join's journal, which the whole command then finishes",
  async (t) => {
    const w1 = await killedJoin(t);
    const before = w1.snapshot();
    t.false((await w1.join({}, {}, { phase: 'preflight' })).changed);
    t.deepEqual(w1.snapshot(), before);
    t.true(JOURNAL in before.files);
    await w1.join();
    t.deepEqual([leftoversOf(w1), (await w1.status()).problems], [[], []]);
  },
);

test.serial("so does init's, and a dry run and status", async (t) => {
  const { cp1 } = await killedInit(t);
  const before = cp1.snapshot();
  await cp1.init(JOINABLE, {}, { phase: 'preflight' });
  await cp1.init({ ...JOINABLE, '--dry-run': true });
  await t.throwsAsync(cp1.status(), { code: 'UNHEALTHY' });
  t.deepEqual(cp1.snapshot(), before);
});

const OTHER_RUNS = {
  'certs renew': (cp1) => cp1.renew(['admin.conf']),
  'a phase': (cp1) =>
    cp1.init(JOINABLE, { ClusterConfiguration: { scheduler: BAD_FLAG } }, { phase: 'control-plane/scheduler' }),
  '--configure-only': (cp1) => cp1.init({ ...JOINABLE, '--kubelet-arg': ['max-pods=5'] }, {}, { configureOnly: true }),
};

for (const [title, command] of Object.entries(OTHER_RUNS)) {
  test.serial(`${title} cannot verify a killed init, and stops before it changes a file`, async (t) => {
    const { cp1 } = await killedInit(t);
    const before = cp1.snapshot();
    const { error } = await outcome(command(cp1));
    t.like({ error }, { error: { code: 'RUN_UNFINISHED', exitCode: 3 } });
    t.regex(error.message + error.hint, /init/);
    t.deepEqual(cp1.snapshot(), before);
  });
}

test.serial('--configure-only cannot verify a killed join either', async (t) => {
  const w1 = await killedJoin(t);
  const before = w1.snapshot();
  await t.throwsAsync(w1.configure({ '--kubelet-arg': ['max-pods=5'] }), { code: 'RUN_UNFINISHED' });
  t.deepEqual(w1.snapshot(), before);
});

test.serial("the daemon does not commit a killed init's bad manifest", async (t) => {
  const { world, cp1, before } = await killedInit(t);
  await outcome(cp1.daemonPass());
  await t.throwsAsync(badInit(cp1));
  await world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

test.serial('a failed certs renew puts the old certificates back', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const before = cp1.snapshot();
  const old = cp1.read('/etc/kubernetes/scheduler.conf');
  const isRenewed = () => cp1.read('/etc/kubernetes/scheduler.conf') !== old;
  cp1.podError = (name) => name === 'kube-scheduler' && isRenewed() && 'Error: bad certificate';
  const { error, changed } = await outcome(cp1.renew());
  t.like({ error, changed }, { error: { exitCode: 6 }, changed: false });
  t.regex(error.message, /bad certificate/);
  await world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

test.serial('a failure after the commit point lists the changes that were kept', async (t) => {
  const { world } = await fakeCluster(t);
  const w1 = await world.machine('w1');
  const join = () => w1.join({ '--success-file': '/etc/joined' });
  const { result } = await disturb(w1, 'fail', (change) => change === 'files write /etc/joined', join);
  t.like(result, { error: { code: 'FILE_ERROR' }, changed: true });
  await join();
  t.true('/etc/joined' in w1.tree());
});

test.serial('a component that fails when a new cluster is past undoing is not exit 6', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  cp1.podDelay = (name) => name === 'kube-scheduler' && 10_000;
  cp1.podError = (name) => name === 'kube-scheduler' && 'Error: no profile';
  const { error, changed } = await outcome(cp1.init());
  t.like({ error, changed }, { error: { code: 'CHANGES_KEPT', exitCode: 3 }, changed: true });
  t.regex(error.message, /no profile/);
  t.truthy(await cp1.api());
});

test.serial('a commit keeps a generation that only root can read, and a run without a change keeps none', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  const generations = () => Object.keys(w1.tree()).filter((path) => /\/nodeboot\/generations\/\d+\.json$/.test(path));
  const before = generations();
  await w1.join();
  t.deepEqual(generations(), before);
  await w1.join({ '--kubelet-arg': ['max-pods=5'] });
  const added = generations().filter((path) => !before.includes(path));
  t.deepEqual(
    added.map((path) => statSync(w1.root + path).mode & 0o777),
    [0o600],
  );
});

test.serial("a join that was killed just after it wrote etcd's manifest notes that manifest as its own", async (t) => {
  const cp2 = await (await fakeCluster(t)).world.machine('cp2');
  const written = `/var/lib/nodeboot/written${manifest('etcd')}`;
  const join = () => cp2.join(AS_CONTROL_PLANE);
  await killWhen(cp2, (change) => change === `files write ${written}`, join);
  await join();
  t.is(cp2.read(written), cp2.read(manifest('etcd')));
});

const DAMAGED = [
  ['journal.json', { version: 1, id: 'a', entries: [null] }],
  ['journal.json', { version: 1, id: 'a', entries: [{ kind: 'file' }] }],
  ['journal.json', { version: 1, id: 'a', entries: [{ kind: 'contents', target: '/var/lib/kubelet', names: 7 }] }],
  ['journal.closed.json', { version: 1, id: 'a', entries: [null] }],
  ['state.json', { version: 1, command: 'init', nodeName: 'cp1', inputs: { InitConfiguration: null }, files: [null] }],
  ['state.json', { version: 1, command: 'init', nodeName: 7, inputs: {}, files: [], adoptedFlags: [null] }],
  ['control-plane.json', { version: 1, cluster: {}, applied: {} }],
  ['control-plane.json', { version: 1, cluster: { etcd: null }, applied: {}, taints: [null] }],
];

for (const [name, content] of DAMAGED) {
  test.serial(`${name} with ${JSON.stringify(content)} is named by init, and cleared by reset`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    cp1.write({ [`/var/lib/nodeboot/${name}`]: JSON.stringify(content) });
    await t.throwsAsync(cp1.init(JOINABLE), { code: 'STATE_UNREADABLE', message: new RegExp(name) });
    await cp1.reset();
    t.deepEqual(
      Object.keys(cp1.tree()).filter((path) => path.startsWith('/var/lib/') && !path.includes('/member.before-')),
      [],
    );
  });
}

test.serial("a worker's damaged journal is named by join, and after a reset it joins", async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  w1.write({ [JOURNAL]: '{"version":1,"id":"a","entries":[null]}' });
  await t.throwsAsync(w1.join(), { code: 'STATE_UNREADABLE' });
  await w1.reset();
  t.true((await w1.join()).changed);
});
