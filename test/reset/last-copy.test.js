import { cpSync, renameSync, statSync } from 'node:fs';
import test from 'ava';
import { undoFailedHint } from '../../src/engine/undo.ts';
import { reset } from '../../src/index.ts';
import { configOf, fakeCluster } from '../helpers/fake-control-plane.js';
import { lose, marker, markersOf } from '../helpers/fake-recovery.js';
import { assertRefused, manifest, resultOf, succeed } from '../helpers/fake-upgrade.js';

const pathsOf = (machine, pattern) => Object.keys(machine.tree()).filter((path) => pattern.test(path));
const SAVED = /^\/var\/backups\/nodeboot\/.*[^/]$/;

async function withMarker(t, ...names) {
  const cluster = await fakeCluster(t, ...names);
  (await cluster.cp1.api()).put(marker('kept'), { metadata: { name: 'kept' } });
  return cluster;
}

test.serial('a reset of the only control plane says so, and leaves a backup that restores it', async (t) => {
  const { cp1 } = await withMarker(t);
  const questions = [];
  const refuse = async (question) => void questions.push(question);
  const before = cp1.snapshot();
  await t.throwsAsync(
    cp1.run((context) => reset(configOf('reset'), context, { confirm: refuse })),
    { code: 'USAGE' },
  );
  t.regex(questions[0], /ends the cluster/);
  t.regex((await succeed(cp1, 'reset --dry-run')).backup, /\.tar$/);
  t.deepEqual(cp1.snapshot(), before);

  const { backup, warnings } = await succeed(cp1, 'reset --force');
  t.regex(warnings.join(), /ends the cluster/);
  t.deepEqual([pathsOf(cp1, SAVED), pathsOf(cp1, /member|\.key$/)], [[backup], []]);
  t.is(statSync(cp1.root + backup).mode & 0o777, 0o600);
  t.like(await succeed(cp1, 'reset --force'), { changed: false });
  await succeed(cp1, `restore ${backup} --yes`);
  t.deepEqual(await markersOf(cp1), ['kept']);
});

test.serial('when etcd does not answer, its data and the keys are set aside, and can be brought back', async (t) => {
  const { cp1 } = await withMarker(t);
  cp1.podError = (name) => name === 'etcd' && 'panic';
  cp1.pods.running('etcd').exit(1);
  const { left } = await succeed(cp1, 'reset --force');
  const [folder, member] = left.map((line) => line.split(/[: ]/)[0]);
  cp1.podError = () => undefined;
  cpSync(cp1.root + folder, cp1.root, { recursive: true });
  renameSync(`${cp1.root}/var/lib/etcd/${member}`, `${cp1.root}/var/lib/etcd/member`);
  await cp1.init({ '--control-plane-endpoint': 'api.example:6443' });
  t.deepEqual(await markersOf(cp1), ['kept']);
});

for (const phase of ['remove-etcd-member', 'cleanup-node']) {
  test.serial(`the phase ${phase} takes that backup too`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    const { backup } = await succeed(cp1, `reset phase ${phase}`);
    t.like(await succeed(cp1, `backup verify ${backup}`), { sound: true });
  });
}

test.serial('nothing is kept of a member that has left, or with --discard-etcd-data', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  t.deepEqual((await succeed(cp2, 'reset --force')).warnings, []);
  t.regex((await succeed(cp1, 'reset --force --discard-etcd-data')).warnings.join(), /deleted for good/);
  t.deepEqual(
    [cp1, cp2].flatMap((machine) => pathsOf(machine, /^\/var\/backups|\/etcd\/member/)),
    [],
  );
});

test.serial('--keep-etcd-data resets a member that cannot leave, and sets its data aside', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  await lose(cp1);
  const data = cp2.read('/var/lib/etcd/member/snap/db');
  t.regex((await assertRefused(t, cp2, 'reset -f --timeout 20s', /voting member/)).error.hint, /--keep-etcd-data/);
  t.like(await resultOf(cp2, 'reset -f --keep-etcd-data --discard-etcd-data'), { exitCode: 2 });
  await succeed(cp2, 'reset --force --keep-etcd-data');
  t.deepEqual(pathsOf(cp2, /\/snap\/db$/).map(cp2.read), [data]);
  t.is(pathsOf(cp2, /\/member\//).length, 0);
  t.is(pathsOf(cp2, /^\/var\/backups\/.*\/pki\/ca\.key$/).length, 1);
});

for (const [option, left] of [
  ['--discard-etcd-data', /^$/],
  ['--keep-etcd-data', /^\/var\/lib\/etcd\/log\.before-[^/]+\/0-0\.wal$/],
]) {
  test.serial(`etcd's log in a folder of its own goes the way of its data, with ${option}`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    cp1.edit(manifest('etcd'), '- etcd\n', '- etcd\n    - --wal-dir=/var/lib/etcd/log\n');
    cp1.write({ '/var/lib/etcd/log/0-0.wal': 'writes' });
    await succeed(cp1, `reset --force ${option}`);
    t.regex(pathsOf(cp1, /\.wal$/).join(), left);
  });
}

test('an undo that fails offers a reset only to a host that was no node', (t) => {
  const hintOf = (...made) => undoFailedHint({ entries: made.map((target) => ({ target, existed: false })) });
  t.regex(hintOf('/var/lib/nodeboot/state.json', '/etc/kubernetes/kubelet.conf'), /nodeboot reset/);
  t.notRegex(hintOf('/var/lib/nodeboot/state.json'), /reset/);
  t.notRegex(hintOf('/etc/kubernetes/kubelet.conf'), /reset/);
});
