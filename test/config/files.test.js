import test from 'ava';
import { buildConfig } from '../../src/config/config.ts';
import { configJsonSchema } from '../../src/config-tools/json-schema.ts';
import { nodeSpecOf } from '../../src/config/node-spec.ts';
import { DISCOVERY_OPTIONS } from '../../src/config/options.ts';
import { runSpecOf } from '../../src/config/run-spec.ts';
import { JOIN_YAML, KUBELET_YAML, joinConfig } from '../helpers/fake-host.js';

const TOKEN = 'abcdef.0123456789abcdef';
const PIN = `sha256:${'ab'.repeat(32)}`;
const CLEAN = `${JOIN_YAML}discovery:
  bootstrapToken:
    apiServerEndpoint: 10.0.0.1:6443
    token: ${TOKEN}
    caCertHashes:
      - ${PIN}
nodeRegistration:
  taints:
    - key: gpu
      effect: NoSchedule
  kubeletExtraArgs:
    max-pods: "50"
    fail-swap-on: "false"
`;

const load = (...contents) =>
  buildConfig('join', { files: contents.map((content) => ({ name: 'node.yaml', bytes: Buffer.from(content) })) })
    .documents;
const utf16 = (text) => Buffer.from(text, 'utf16le');

for (const [way, saved] of Object.entries({
  CRLF: CLEAN.replaceAll('\n', '\r\n'),
  'a BOM': `\uFEFF${CLEAN}`,
  'UTF-16 from PowerShell': utf16(`\uFEFF${CLEAN.replaceAll('\n', '\r\n')}`),
  'UTF-16 big-endian': utf16(`\uFEFF${CLEAN}`).swap16(),
  'files joined with cat, each with a BOM': `\uFEFF# first\n\uFEFF${CLEAN}`,
  'a Latin-1 comment': Buffer.from(`# café\n${CLEAN}`, 'latin1'),
  'JSON with tabs': JSON.stringify(
    { apiVersion: 'kubeadm.k8s.io/v1beta3', kind: 'JoinConfiguration', ...load(CLEAN).JoinConfiguration },
    null,
    '\t',
  ),
  comments: CLEAN.replaceAll('\n', ' # note\n'),
  'anchors and merge keys': CLEAN.replace('- key: gpu', '- <<: &taint { key: gpu }'),
  'empty documents': `---\n---\n# nothing\n---\n${CLEAN}---\n`,
  'extra args as a list': CLEAN.replaceAll(/ {4}([\w-]+): (".*")/g, '    - name: $1\n      value: $2'),
  'unquoted values': CLEAN.replaceAll('"', ''),
  'flag names with dashes': CLEAN.replace('max-pods', '--max-pods'),
  'spaces around the token and pin': CLEAN.replace(TOKEN, `" ${TOKEN} "`).replace(PIN, `" ${PIN.toUpperCase()}\\n"`),
  'unset fields': `${CLEAN}  name:\n  criSocket: null\n`,
})) {
  test(`${way} gives the clean file's result`, (t) => t.deepEqual(load(saved), load(CLEAN)));
}

const bomb = Array.from({ length: 9 }, (_, level) => `a${level + 1}: &a${level + 1} [${`*a${level},`.repeat(9)}]`).join(
  '\n',
);

for (const [fault, content, message] of [
  ['an unknown key', CLEAN.replace('taints', 'tiants'), /^node\.yaml:10: .*unknown key "tiants".* "taints"/],
  ['a misspelt kubelet field', `${KUBELET_YAML}maxpods: 5`, /^node\.yaml:3: .*"maxPods"/],
  [
    'a kubelet field of the wrong type',
    `${KUBELET_YAML}maxPods: many`,
    /^node\.yaml:3: maxPods: expected a whole number/,
  ],
  ['a duplicate key', `${CLEAN}    max-pods: "9"`, /^node\.yaml:16: duplicate key "max-pods"/],
  ['a tab', CLEAN.replace('    token', '\ttoken'), /^node\.yaml:6: a tab/],
  ['a no-break space', CLEAN.replace('    token', '\u00A0\u00A0  token'), /^node\.yaml:6: a no-break space/],
  ['UTF-16 without a BOM', utf16(CLEAN), /^node\.yaml: .*UTF-16 without a BOM/],
  ['big-endian UTF-16 without a BOM', utf16(CLEAN).swap16(), /^node\.yaml: .*UTF-16 without a BOM/],
  ['a Latin-1 value', Buffer.from(CLEAN.replace('gpu', 'café'), 'latin1'), /^node\.yaml:11: .*not valid UTF-8/],
  ['UTF-16 cut off in a character', utf16(`\uFEFF${CLEAN}  name: ab`).subarray(0, -1), /^node\.yaml:16: .*as UTF-8/],
  ['an empty file', '', /^node\.yaml:1: the file is empty/],
  ['a taint effect in lower case', CLEAN.replace('NoSchedule', 'noschedule'), /^node\.yaml:11: .*expected NoSchedule/],
  ['a cut-off pin', CLEAN.replace(PIN, PIN.slice(0, 40)), /^node\.yaml:8: .*cut off/],
  ['a cut-off token', CLEAN.replace(TOKEN, TOKEN.slice(0, -1)), /^node\.yaml:6: .*found 22 characters$/],
  ['a newline in a value', CLEAN.replace('"50"', '"5\\n0"'), /^node\.yaml:14: .*newline/],
  ['an unknown kind', CLEAN.replace('JoinConfiguration', 'JoinConfig'), /^node\.yaml:2: .*JoinConfiguration/],
  ['an unknown version', CLEAN.replace('v1beta4', 'v1alpha1'), /^node\.yaml:1: .*v1beta4/],
  ['a kind twice', `${CLEAN}---\n${CLEAN}`, /^node\.yaml:18: a second JoinConfiguration/],
  ['an unfilled template', CLEAN.replace(TOKEN, '{{ token }}'), /^node\.yaml:6: .*template/],
  ['an unclosed quote', CLEAN.replace(TOKEN, `"${TOKEN}`), /^node\.yaml:\d+: not valid YAML/],
  ['more than 1 MiB', `${CLEAN}#${'x'.repeat(2 ** 20)}`, /1 MiB/],
  ['deep nesting', '['.repeat(500_000), /32 levels/],
  ['very many values', `a: [${'1,'.repeat(400_000)}]`, /limit of 100000/],
  ['an alias bomb', `a0: &a0 x\n${bomb}`, /limit/],
  ['an alias in itself', 'a: &a [*a]', /limit/],
]) {
  test(`${fault} is refused with its place and cause`, (t) => {
    const error = t.throws(() => load(content), { code: 'CONFIG_INVALID', message });
    t.false(error.message.includes('0123456789'));
  });
}

test('every problem of a file is reported at once', (t) => {
  const error = t.throws(() => load(CLEAN.replace('NoSchedule', 'x').replace(PIN, 'y')));
  t.is(error.message.split('\n').length, 2);
});

test('a number keeps the way that it was written', (t) => {
  const documents = load(
    `${CLEAN}    a: 1.10\n    b: 0755\n---\napiVersion: nodeboot/v1\nkind: NodebootConfiguration\nkubeletVersion: 1.30`,
  );
  t.deepEqual(
    documents.JoinConfiguration.nodeRegistration.kubeletExtraArgs.slice(2).map(({ value }) => value),
    ['1.10', '0755'],
  );
  t.is(documents.NodebootConfiguration.kubeletVersion, '1.30.0');
});

test('a later file changes only what it names', (t) => {
  const { discovery, nodeRegistration } = load(
    CLEAN,
    `${JOIN_YAML}nodeRegistration: { kubeletExtraArgs: { max-pods: 9 } }`,
  ).JoinConfiguration;
  t.is(discovery.bootstrapToken.token, TOKEN);
  t.deepEqual(nodeRegistration.kubeletExtraArgs, [
    { name: 'fail-swap-on', value: 'false' },
    { name: 'max-pods', value: '9' },
  ]);
});

test('options outrank files, and add to their labels and taints', (t) => {
  const options = {
    '--cgroup-driver': 'systemd',
    '--taint': ['a=b:NoExecute'],
    '--node-label': ['x=2'],
    '--kubelet-arg': ['max-pods=7'],
  };
  const spec = nodeSpecOf(joinConfig(options, `${CLEAN}    cgroup-driver: cgroupfs\n    node-labels: x=1,y=1`));
  t.deepEqual(spec.given.cgroupDriver, { value: 'systemd', source: '--cgroup-driver' });
  t.deepEqual(spec.labels, { x: '2', y: '1' });
  t.deepEqual(
    spec.taints.map(({ key }) => key),
    ['gpu', 'a'],
  );
  t.deepEqual(spec.extraArgs, [
    { name: 'fail-swap-on', value: 'false', origin: 'node.yaml:15' },
    { name: 'max-pods', value: '7', origin: '--kubelet-arg' },
  ]);
});

test('NODEBOOT_TOKEN outranks a file, and yields to an option', (t) => {
  const [fromEnv, fromOption] = ['envenv.0123456789abcdef', 'option.0123456789abcdef'];
  const sources = {
    files: [{ name: 'f', bytes: Buffer.from(CLEAN) }],
    rules: DISCOVERY_OPTIONS,
    env: { NODEBOOT_TOKEN: fromEnv },
  };
  const token = (options) =>
    buildConfig('join', { ...sources, options }).documents.JoinConfiguration.discovery.bootstrapToken.token;
  t.deepEqual([token({}), token({ '--token': fromOption })], [fromEnv, fromOption]);
});

test("kubeadm's limits become the one deadline", (t) => {
  const deadline = (yaml, timeout) =>
    runSpecOf(joinConfig({ '--timeout': timeout }, JOIN_YAML + yaml)).timeoutMs / 1000;
  t.is(deadline(''), 300);
  t.is(deadline('discovery: { timeout: 20s }'), 20);
  t.is(deadline('timeouts: { discovery: 1m, tlsBootstrap: 1m30s }'), 90);
  t.is(deadline('timeouts: { discovery: 1m }', '2s'), 2);
});

test('the JSON Schema knows each kind and its keys', (t) => {
  const [join] = configJsonSchema().allOf;
  t.is(join.then.additionalProperties, false);
  t.deepEqual(join.then.properties.nodeRegistration.properties.imagePullPolicy.enum, [
    'Always',
    'IfNotPresent',
    'Never',
    '',
  ]);
});
