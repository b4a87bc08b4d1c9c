import test from 'ava';
import { applyPatches, classifyPatch } from '../../src/manifests/patches.ts';

const pod = () => ({
  metadata: { labels: { a: '1' } },
  spec: {
    containers: [{ name: 'etcd', command: ['etcd'], env: [{ name: 'A', value: '1' }, { name: 'B' }] }],
    volumes: [{ name: 'data', hostPath: { path: '/d' } }],
  },
});
const patched = (file, document, object = pod()) =>
  applyPatches(object, 'etcd', [{ ...classifyPatch(file), document }]);
const ofContainer = (fields) =>
  patched('etcd.yaml', { spec: { containers: [{ name: 'etcd', ...fields }] } }).spec.containers[0];

test("a file's name gives its target and type", (t) => {
  t.like(classifyPatch('/p/kube-apiserver0+merge.yaml'), { target: 'kube-apiserver', type: 'merge' });
  t.like(classifyPatch('/p/etcd.json'), { target: 'etcd', type: 'strategic' });
  t.is(classifyPatch('/p/etcd.yml'), undefined);
  t.is(classifyPatch('/p/other.yaml'), undefined);
  t.throws(() => classifyPatch('/p/etcd+jsno.yaml'), { code: 'CONFIG_INVALID', message: /"jsno"/ });
});

test('a strategic patch merges named items, puts new ones first, and replaces other lists', (t) => {
  t.deepEqual(ofContainer({ command: ['x'], env: [{ name: 'C' }, { name: 'B', value: '2' }] }), {
    name: 'etcd',
    command: ['x'],
    env: [{ name: 'C' }, { name: 'A', value: '1' }, { name: 'B', value: '2' }],
  });
});

test('a strategic patch follows its directives', (t) => {
  t.deepEqual(ofContainer({ env: [{ name: 'A', $patch: 'delete' }] }).env, [{ name: 'B' }]);
  t.deepEqual(ofContainer({ env: [{ $patch: 'replace' }, { name: 'C' }] }).env, [{ name: 'C' }]);
  t.is(ofContainer({ '$setElementOrder/env': [{ name: 'B' }, { name: 'A' }] }).env[0].name, 'B');
  t.false('env' in ofContainer({ env: null }));
  const volumes = [{ name: 'data', $retainKeys: ['name', 'emptyDir'], emptyDir: {} }];
  t.deepEqual(patched('etcd.yaml', { spec: { volumes } }).spec.volumes, [{ name: 'data', emptyDir: {} }]);
});

test('a merge patch replaces lists, and a json patch edits a copy', (t) => {
  t.deepEqual(patched('etcd+merge.yaml', { spec: { volumes: [{ name: 'x' }] } }).spec.volumes, [{ name: 'x' }]);
  const original = pod();
  const result = patched(
    'etcd+json.yaml',
    [{ op: 'add', path: '/spec/containers/0/command/-', value: '-v' }],
    original,
  );
  t.deepEqual(result.spec.containers[0].command, ['etcd', '-v']);
  t.deepEqual(original, pod());
});

test("a json patch may do what kubeadm's library allows", (t) => {
  const json = (...operations) => patched('etcd+json.yaml', operations);
  const etcd = '/spec/containers/0';
  t.is(json({ op: 'replace', path: '/spec/hostname', value: 'a' }).spec.hostname, 'a');
  t.deepEqual(json({ op: 'add', path: `${etcd}/command/-1`, value: '-v' }).spec.containers[0].command, ['etcd', '-v']);
  t.deepEqual(json({ op: 'remove', path: `${etcd}/env/-1` }).spec.containers[0].env, [{ name: 'A', value: '1' }]);
  t.deepEqual(json({ op: 'add', path: '/status/phase', value: 'Running' }).status, { phase: 'Running' });
  t.throws(() => json({ op: 'remove', path: `${etcd}/env/-3` }), { message: /not that long/ });
});

test('a patch for another target changes nothing', (t) => {
  t.deepEqual(patched('kube-scheduler.yaml', { spec: null }), pod());
});

test('a patch that does not apply names its file', (t) => {
  const cases = [
    ['etcd+json.yaml', [{ op: 'replace', path: '/spec/missing/x', value: 1 }]],
    ['etcd+json.yaml', [{ op: 'rename', path: '/spec' }]],
    ['etcd+json.yaml', { spec: {} }],
    ['etcd.yaml', [{ op: 'add' }]],
    ['etcd.yaml', { spec: { containers: [{ image: 'x' }] } }],
    ['etcd.yaml', { $patch: 'remove' }],
  ];
  for (const [file, document] of cases) {
    const error = t.throws(() => patched(file, document), { code: 'CONFIG_INVALID' });
    t.true(error.message.startsWith(`${file} does not apply to etcd`));
  }
});
