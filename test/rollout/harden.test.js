// `init --hardened` and `rollout --hardened`, on fake machines.
import { statSync } from 'node:fs';
import test from 'ava';
import { renderAuditPolicy } from '../../src/manifests/audit-policy.render.ts';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { argList } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { APPROVING, BINDING, requestNames, startGroups, withDaemon } from '../helpers/fake-groups.js';
import { kubeletConfigOf, rolloutCluster, rolloutOf, startDaemon, until } from '../helpers/fake-rollout.js';
import { keysOf, readableSecrets, writeSecret } from '../helpers/fake-secrets.js';
import { assertRefused, configMap, resultOf, succeed } from '../helpers/fake-upgrade.js';

const HARDENED = { ...JOINABLE, '--hardened': true };
const HARDEN = 'rollout --hardened --yes';
const flagOf = (cp, name, component = 'kube-apiserver') => cp.pods.running(component).flag(name);
const modeOf = ({ root }, path) => statSync(root + path).mode & 0o777;

test.serial("a new cluster is hardened on every node, and the user's own settings outrank that", async (t) => {
  const world = fakeWorld(t);
  const [cp1, cp2, w1] = [await world.machine('cp1'), await world.machine('cp2'), await world.machine('w1')];
  const ClusterConfiguration = { scheduler: { extraArgs: argList({ profiling: 'true' }) } };
  const documents = { ClusterConfiguration, KubeletConfiguration: { maxPods: 50 }, ...withDaemon(APPROVING) };
  await cp1.init(HARDENED, documents);
  await cp2.join(AS_CONTROL_PLANE);
  await startDaemon(t, cp1);
  await startGroups(t, cp2);
  await w1.join();
  await world.settle();
  t.regex((await keysOf(cp1))[0], /^nodeboot-/);
  t.deepEqual(await keysOf(cp2), await keysOf(cp1));
  t.deepEqual(
    ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'].map((name) => flagOf(cp2, 'profiling', name)),
    ['false', 'false', 'true'],
  );
  t.is(flagOf(cp2, 'kubelet-certificate-authority'), '/etc/kubernetes/pki/ca.crt');
  t.like(kubeletConfigOf(w1), { serverTLSBootstrap: true, maxPods: 50 });
  for (const path of ['/var/lib/kubelet/config.yaml', '/etc/systemd/system/kubelet.service.d/10-nodeboot.conf'])
    t.is(modeOf(w1, path), 0o600);
  const [other] = await requestNames(await cp1.api(), 'other');
  await until(() => other() !== 'pending');
  t.regex(other(), /does not match/, "cp2 goes by cp1's pattern");

  for (const options of [HARDENED, JOINABLE]) t.false((await cp1.init(options, documents)).changed);
  await cp1.init(JOINABLE, { ...documents, ClusterConfiguration: {} });
  t.is(flagOf(cp1, 'audit-log-maxage'), '30');
  const key = /secret: (\S+)/.exec(cp1.read('/etc/kubernetes/pki/nodeboot-encryption.yaml'))[1];
  t.false(JSON.stringify([world.machines.map(({ lines }) => lines), w1.tree()]).includes(key));
});

test.serial('a control plane never makes up a key, and the audit log must have room', async (t) => {
  const world = fakeWorld(t);
  const cp1 = await world.machine('cp1');
  const { free } = cp1.diskUsage.bytes;
  cp1.diskUsage.bytes.free = 2 ** 31;
  t.regex((await outcome(cp1.init(HARDENED))).error.message, /\[AuditDisk\]/);
  cp1.diskUsage.bytes.free = free;
  await cp1.init(HARDENED, { KubeletConfiguration: { serverTLSBootstrap: false } });
  t.is(flagOf(cp1, 'kubelet-certificate-authority'), undefined);
  cp1.remove('/etc/kubernetes/pki/nodeboot-encryption.yaml');
  await outcome(cp1.init(HARDENED, { KubeletConfiguration: { serverTLSBootstrap: false } }));
  t.is(cp1.tree()['/etc/kubernetes/pki/nodeboot-encryption.yaml'], undefined);
});

test.serial(
  'a running cluster is hardened in three parts, which a kill and a kubelet without a certificate only delay',
  async (t) => {
    const { world, cp1, cp2, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
    await writeSecret(cp1, 'earlier');
    await assertRefused(t, cp1, 'init --hardened', /cannot harden a cluster that is running/);
    const planned = await succeed(cp1, 'rollout --hardened --dry-run');
    t.deepEqual(
      planned.changes.slice(-2).map(({ action }) => action),
      ['encrypt', 'check'],
    );
    t.is(flagOf(cp1, 'profiling'), undefined);

    const approving = until(() =>
      flagOf(
        world.machines.find(({ pods }) => pods.running('kube-apiserver')),
        'profiling',
      ),
    ).then(() => startGroups(t, cp1));
    cp1.requestsServing = cp2.requestsServing = true;
    const isUsing = () => api.get(configMap('nodeboot-rotation'))?.data['rotation.json'].includes('"use"');
    await killWhen(
      cp1,
      (change) => isUsing() && change.endsWith('/nodes/cp2'),
      () => resultOf(cp1, HARDEN),
    );
    await approving;
    await pass(30_000);
    t.regex((await resultOf(cp2, HARDEN)).error.message, /^\[ServingCertificates\].*: w1$/);
    t.is(flagOf(cp1, 'kubelet-certificate-authority'), undefined);
    t.is(api.get('/api/v1/namespaces/default/secrets/earlier').encryptedWith.name, (await keysOf(cp2))[0]);

    w1.requestsServing = true;
    await pass(10_000).then(w1.reconcile);
    await succeed(cp2, HARDEN);
    t.truthy(flagOf(cp1, 'kubelet-certificate-authority'));
    t.deepEqual([api.get(BINDING).subjects, modeOf(w1, '/var/lib/kubelet/config.yaml')], [[], 0o600]);
    t.false((await succeed(cp1, HARDEN)).changed);
    await succeed(
      cp1,
      rolloutOf(
        cp1,
        { Cluster: { apiServer: { extraArgs: argList({ 'event-ttl': '2h' }) } }, Kubelet: { maxPods: 9 } },
        '--yes',
      ),
    );
    t.deepEqual([flagOf(cp2, 'profiling'), kubeletConfigOf(w1).serverTLSBootstrap], ['false', true]);

    t.regex(String((await succeed(cp1, 'rollout undo --to 1 --yes')).warnings), /Secrets stay encrypted/);
    t.deepEqual([flagOf(cp2, 'profiling'), await readableSecrets(cp2)], [undefined, ['earlier']]);
  },
);

test('the audit policy records the content of nothing but changes of rights', (t) => {
  const { rules } = parseYamlFields(renderAuditPolicy());
  t.deepEqual(
    rules.filter(({ level }) => !['None', 'Metadata'].includes(level)).map(({ resources }) => resources),
    [[{ group: 'rbac.authorization.k8s.io' }]],
  );
  t.like(rules[0], { level: 'Metadata', resources: [{ resources: ['secrets', 'serviceaccounts/token'] }] });
});
