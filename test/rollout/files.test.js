// Rollouts that carry files, on fake machines.
import { mkdirSync, statSync, symlinkSync } from 'node:fs';
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE } from '../helpers/fake-control-plane.js';
import { rolloutCluster, rolloutOf, startDaemon, statesOf } from '../helpers/fake-rollout.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig, keysOf } from '../helpers/fake-secrets.js';
import { assertRefused, manifest, resultOf, succeed } from '../helpers/fake-upgrade.js';

const FOLDER = '/etc/kubernetes/audit';
const POLICY = `${FOLDER}/policy.yaml`;
const AUDITING = {
  extraArgs: argList({ 'audit-policy-file': POLICY, 'audit-log-path': '-' }),
  extraVolumes: [{ name: 'audit', hostPath: FOLDER, mountPath: FOLDER, readOnly: true, pathType: 'Directory' }],
};
const policyOf = (level) => `apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n  - level: ${level}\n`;

/** Writes a file, and gives the option that carries it. */
function fileOf(machine, content, path = POLICY) {
  machine.write({ '/srv/given': content });
  return `--file /srv/given:${path}`;
}

const startAuditing = (cp, level = 'Metadata') =>
  succeed(cp, rolloutOf(cp, { Cluster: { apiServer: AUDITING } }, `-y ${fileOf(cp, policyOf(level))}`));

const restartsOf = ({ podStarts }) => podStarts.filter((name) => name === 'kube-apiserver').length;

test.serial('a file reaches each control plane and each that joins, and no object or worker shows it', async (t) => {
  const { world, cp1, cp2, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
  t.deepEqual(statesOf(await startAuditing(cp1, 'MarkerLevel')), ['cp1 done', 'cp2 done', 'w1 current']);
  const cp3 = await world.machine('cp3');
  await cp3.join(AS_CONTROL_PLANE);
  await world.settle();
  await startDaemon(t, cp3);
  for (const cp of [cp1, cp2, cp3]) {
    t.is(await cp.pods.running('kube-apiserver').read(POLICY), policyOf('MarkerLevel'));
    t.is(statSync(cp.root + POLICY).mode & 0o777, 0o600);
  }
  const objects = [...api.objects.values()];
  const secrets = objects.flatMap(({ kind, data }) => (kind === 'Secret' ? Object.values(data).map(atob) : []));
  t.notRegex(JSON.stringify([objects, secrets, w1.tree(), world.machines.map(({ lines }) => lines)]), /MarkerLevel/);
  t.false((await startAuditing(cp2, 'MarkerLevel')).changed);
  for (const cp of [cp1, cp3]) t.deepEqual((await succeed(cp, 'status')).problems, []);
});

for (const path of ['/var/lib/nodeboot/files.json', manifest('etcd'), manifest('kube-scheduler')])
  test.serial(`a join that was killed at ${path} ends with the cluster's files`, async (t) => {
    const { world, cp1 } = await rolloutCluster(t);
    await startAuditing(cp1);
    const cp2 = await world.machine('cp2');
    const join = () => cp2.join(AS_CONTROL_PLANE);
    await killWhen(cp2, (change) => change === `files write ${path}`, join);
    await join();
    t.is(await cp2.pods.running('kube-apiserver').read(POLICY), policyOf('Metadata'));
  });

test.serial('new contents restart the component, are a revision, and an undo brings the old ones back', async (t) => {
  const { world, cp1, cp2 } = await rolloutCluster(t, 'cp2');
  await startAuditing(cp1);
  const laptop = await world.machine('laptop', { files: { '/srv/k': cp1.read('/etc/kubernetes/admin.conf') } });
  const before = restartsOf(cp2);
  await succeed(laptop, `rollout -y --kubeconfig /srv/k ${fileOf(laptop, policyOf('Request'))}`);
  t.deepEqual([cp2.read(POLICY), restartsOf(cp2)], [policyOf('Request'), before + 1]);
  t.deepEqual((await succeed(cp1, 'rollout history')).revisions.at(-1).changed, ['files']);
  await succeed(cp1, 'rollout undo -y');
  t.deepEqual([cp2.read(POLICY), restartsOf(cp2)], [policyOf('Metadata'), before + 2]);
});

test.serial('a file that ends the component is put back, and no other control plane gets it', async (t) => {
  const { world, cp1, cp2 } = await rolloutCluster(t, 'cp2');
  await startAuditing(cp1);
  cp1.podError = (name) => name === 'kube-apiserver' && /Wrong/.test(cp1.read(POLICY)) && 'Error: unsupported level';
  const result = await resultOf(cp1, `rollout -y ${fileOf(cp1, policyOf('Wrong'))}`);
  t.like(result, { exitCode: 6 });
  t.regex(result.error.message, /cp1: .*unsupported level/);
  await world.settle();
  t.deepEqual([cp1.read(POLICY), cp2.read(POLICY)], [policyOf('Metadata'), policyOf('Metadata')]);
  await succeed(cp1, 'status');
});

test.serial(
  'an edit of a mounted file is drift, which a restart ends and a rollout of the file replaces',
  async (t) => {
    const { cp1 } = await rolloutCluster(t);
    await startAuditing(cp1);
    await pass(5000);
    cp1.edit(POLICY, 'Metadata', 'None');
    t.regex((await resultOf(cp1, 'status')).error.hint, /rollout restart kube-apiserver/);
    await succeed(cp1, 'rollout restart kube-apiserver -y');
    t.like(
      (await succeed(cp1, 'status')).probes.find(({ name }) => name === 'files'),
      { outcome: 'warn' },
    );
    await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
    t.is(cp1.read(POLICY), policyOf('None'));
    await startAuditing(cp1);
    t.is(cp1.read(POLICY), policyOf('Metadata'));
  },
);

test.serial('no file becomes a program, a static pod or a credential, or lands where nothing reads it', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  await startAuditing(cp1);
  const text = policyOf('None');
  for (const [content, path, message] of [
    [text, '/usr/local/bin/kubelet', /not below \/etc\/kubernetes/],
    [text, '/etc/kubernetes/manifests/audit.yaml', /static pod/],
    [text, `${FOLDER}/../manifests/audit.yaml`, /plain path/],
    ['kind: Pod\n', POLICY, /static pod/],
    ['#!/bin/sh\n', POLICY, /program/],
    ['users: [{ user: { exec: { command: sh } } }]\n', POLICY, /runs a program/],
    [text, '/etc/kubernetes/pki/ca.key', /own credentials/],
    [text, '/etc/kubernetes/admin.conf', /own credentials/],
    [text, '/etc/kubernetes/other/policy.yaml', /No component mounts/],
    ['\n', POLICY, /is empty/],
    ['#'.repeat(600_000), POLICY, /larger than 512 KiB/],
  ]) {
    const { exitCode } = await assertRefused(t, cp1, `rollout -y ${fileOf(cp1, content, path)}`, message);
    t.is(exitCode, 2, path);
  }
  await assertRefused(t, cp1, `rollout -y --file /srv/none:${POLICY}`, /\/srv\/none does not exist/);
  await assertRefused(t, cp1, 'rollout -y --file /srv/given', /LOCAL:REMOTE|local:remote/);

  mkdirSync(`${cp1.root}/etc/cron.d`);
  symlinkSync('/etc/cron.d', `${cp1.root}${FOLDER}/link`);
  await assertRefused(t, cp1, `rollout -y ${fileOf(cp1, text, `${FOLDER}/link/job`)}`, /link/);
});

test.serial('a key that the API server has served with is dropped by no undo and by no new file', async (t) => {
  const { world, cp1 } = await rolloutCluster(t);
  const carry = (...keys) => fileOf(cp1, encryptionConfig(...keys), ENCRYPTION_FILE);
  const Cluster = { apiServer: ENCRYPTING, scheduler: { extraArgs: argList({ 'no-such-flag': '1' }) } };
  t.like(await resultOf(cp1, rolloutOf(cp1, { Cluster }, `-y ${carry('first')}`)), { error: { code: 'CHANGES_KEPT' } });
  await world.settle();
  t.deepEqual([await keysOf(cp1), cp1.read(ENCRYPTION_FILE)], [['first'], encryptionConfig('first')]);

  await succeed(cp1, rolloutOf(cp1, { Cluster: { apiServer: ENCRYPTING } }, `-y ${carry('first')}`));
  await assertRefused(t, cp1, `rollout -y ${carry('second')}`, /first/);
  await succeed(cp1, `rollout -y ${carry('second', 'first')}`);
  await assertRefused(t, cp1, 'rollout undo -y', /second/);
  t.deepEqual(await keysOf(cp1), ['second', 'first']);
});
