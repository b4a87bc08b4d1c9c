import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { gunzipSync } from 'node:zlib';
import test from 'ava';
import { execa } from 'execa';
import { parse } from 'yaml';
import { buildConfig } from '../../src/config/config.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { core, manifestText } from '../helpers/addons.js';
import { nodeboot } from '../helpers/cli.js';
import { argList, configText } from '../helpers/config-text.js';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { JOIN_YAML } from '../helpers/fake-host.js';
import { makeTree, readTree } from '../helpers/tree.js';

const OTHER = 'ghijkl.0123456789abcdef';
const KEY = 'cd'.repeat(32);
const JOIN = ['join', '10.0.0.1:6443', '--discovery-token-ca-cert-hash', `sha256:${'a'.repeat(64)}`];

/** The files that the cloud-config writes, what they add up to, and the text that is left after the join. */
async function boot(t, args, options) {
  const { stdout, stderr } = await nodeboot(['user-data', ...args], options);
  t.regex(stdout, /^#cloud-config\n/, stderr);
  const { write_files: written, runcmd } = parse(stdout, { version: '1.1' });
  for (const file of written) {
    file.bytes =
      file.encoding === 'gz+b64' ? gunzipSync(Buffer.from(file.content, 'base64')) : Buffer.from(file.content);
    file.content = file.bytes.toString();
    t.is(file.permissions, file.content.startsWith('#!') ? '0700' : '0600');
  }
  const configs = written.filter(({ path }) => path.includes('/config.d/'));
  const files = configs.map(({ path, bytes }) => ({ name: path, bytes }));
  const { documents, command } = buildConfig(undefined, { files: files.sort((a, b) => a.name.localeCompare(b.name)) });
  const deleted = documents.NodebootConfiguration?.deleteOnSuccess ?? [];
  const left = written.filter(({ path }) => !deleted.includes(path));
  t.notRegex(
    JSON.stringify([left, runcmd]),
    new RegExp(`0123456789abcdef|${KEY}|hunter2`),
    'no secret outlasts the join',
  );
  return {
    files: Object.fromEntries(written.map(({ path, content }) => [path, content])),
    written,
    stdout,
    stderr,
    documents,
    command,
    script: runcmd[0][2],
  };
}

test('the token gets a file of its own, wherever it came from', async (t) => {
  const folder = makeTree(t, { token: `${TOKEN}\r\n` });
  for (const [args, env] of [
    [['--token', TOKEN]],
    [['--token-file', `${folder}/token`]],
    [[], { NODEBOOT_TOKEN: TOKEN }],
  ]) {
    const { files, documents } = await boot(t, [...JOIN, ...args], { env });
    t.is(files[documents.NodebootConfiguration.tokenFile], `${TOKEN}\n`);
  }
});

test("a config's token file is one on the new machine", async (t) => {
  const input = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\ntokenFile: /run/secrets/token\n';
  const { documents } = await boot(t, [...JOIN, '--config', '-'], { input });
  t.deepEqual(documents.NodebootConfiguration, { tokenFile: '/run/secrets/token' });
});

test('two different tokens and a certificate key reach the join, and do not outlast it', async (t) => {
  const input = `${JOIN_YAML}controlPlane: {certificateKey: ${KEY}}\n`;
  const { documents } = await boot(
    t,
    [...JOIN, '--discovery-token', TOKEN, '--tls-bootstrap-token', OTHER, '--config', '-'],
    { input },
  );
  t.like(documents.JoinConfiguration, {
    discovery: { bootstrapToken: { token: TOKEN, apiServerEndpoint: '10.0.0.1:6443' }, tlsBootstrapToken: OTHER },
    controlPlane: { certificateKey: KEY },
  });
});

test('a discovery file that an option names goes along', async (t) => {
  const kubeconfig = (await startCluster(t)).kubeconfig({ token: TOKEN });
  const { files, documents } = await boot(t, ['join', '--discovery-file', `${makeTree(t, { kubeconfig })}/kubeconfig`]);
  t.is(files[documents.JoinConfiguration.discovery.file.kubeConfigPath], kubeconfig);
});

test('an init is one even without options, and its secrets are kept apart', async (t) => {
  t.is((await boot(t, ['init'])).command, 'init');
  const bootstrapTokens = [{ token: TOKEN, ttl: '1h' }, { token: OTHER }];
  const input = `apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n${toYaml({ bootstrapTokens })}`;
  const { files, documents, script } = await boot(
    t,
    ['init', '--config', '-', '--upload-certs', '--certificate-key', KEY],
    { input },
  );
  t.like(documents.InitConfiguration, { certificateKey: KEY, bootstrapTokens: [{ ttl: '1h' }, { token: OTHER }] });
  t.is(files['/etc/nodeboot/token'], `${TOKEN}\n`);
  t.regex(script, /nodeboot init --skip-token-print/);
});

test("a user's text stays text", async (t) => {
  const value = `a "b" 'c' $(d) {{ e }} #f: on`;
  const download = ['--download', "https://example.invalid/a'b;$c", '--download-sha256', 'e'.repeat(64)];
  const { documents, script } = await boot(t, [
    ...JOIN,
    '--token',
    TOKEN,
    '--kubelet-arg',
    `provider-id=${value}`,
    ...download,
  ]);
  t.deepEqual(documents.JoinConfiguration.nodeRegistration.kubeletExtraArgs, [{ name: 'provider-id', value }]);
  t.true(script.includes(String.raw`'https://example.invalid/a'\''b;$c'`));
});

test('a download is installed as the package that its name says', async (t) => {
  for (const [name, line] of [
    ['a.deb?v=1', /^dpkg -i \S+\.deb$/m],
    ['a.rpm', /^rpm -U .*\.rpm$/m],
    ['a.deb/b', /^chmod 755 /m],
  ]) {
    const download = ['--download', `https://example.invalid/${name}`, '--download-sha256', 'e'.repeat(64)];
    t.regex((await boot(t, [...JOIN, '--token', TOKEN, ...download])).script, line);
  }
});

test("a registry's password reaches the join, and does not outlast it", async (t) => {
  const registries = { 'registry.example': { username: 'me', password: 'hunter2' } };
  const input = configText({ Nodeboot: { registries } });
  const { documents } = await boot(t, [...JOIN, '--token', TOKEN, '--config', '-'], { input });
  t.deepEqual(documents.NodebootConfiguration.registries, registries);
});

test('the script turns the daemon on, also if its first pass fails', async (t) => {
  const { script } = await boot(t, [...JOIN, '--token', TOKEN]);
  async function run({ files, failing }) {
    const stub = `#!/bin/sh\ncall="\${0##*/} $*"; echo "$call" >>calls; echo "$call"; ! echo "$call" | grep -Eq '${failing}'\n`;
    const cwd = makeTree(t, { 'bin/nodeboot': stub, 'bin/systemctl': stub, 'etc/systemd/system/': '', ...files });
    const local = script.replaceAll(/(?<=[ >])\/(?=etc|run|var)/g, './');
    const { exitCode } = await execa('sh', ['-ec', local], {
      cwd,
      env: { PATH: `${cwd}/bin:/usr/bin:/bin` },
      reject: false,
    });
    const { '/calls': calls, '/etc/systemd/system/nodeboot.service': unit } = readTree(cwd);
    const changing = calls.split('\n').filter((call) => /enable |start|pass|join/.test(call));
    return [exitCode, unit, ...changing.map((call) => call.replaceAll(/ --\S+| nodeboot\.service/g, ''))];
  }
  const files = { 'run/systemd/system/': '' };
  const calls = ['systemctl enable', 'nodeboot daemon pass', 'systemctl start'];
  t.deepEqual(await run({ files, failing: 'is-enabled|cat' }), [0, 'nodeboot daemon unit\n', ...calls], 'stock');
  t.deepEqual(await run({ files, failing: 'is-enabled|pass' }), [1, undefined, ...calls], 'packaged');
  t.deepEqual(await run({ files, failing: 'nothing' }), [0, undefined], 'baked');
  t.deepEqual(await run({ failing: 'nothing' }), [0, undefined, 'nodeboot join'], 'without systemd');
});

test('files arrive byte for byte, and a large result is warned of', async (t) => {
  const given = {
    'a:b.bin': createHash('shake256', { outputLength: 20_000 }).digest(),
    'tree/empty': '',
    'tree/latin1': Buffer.from('caf\xE9', 'latin1'),
    'tree/sub/run': '#!/bin/sh\n\techo on\n\n',
    'tree/windows': '\uFEFF a: "é"\r\n\u0085\u001B\r\n',
  };
  const cwd = makeTree(t, given);
  const args = [...JOIN, '--token', TOKEN, '--file', 'a:b.bin:/srv/', '--file', 'tree:/srv/tree'];
  const { written, stderr } = await boot(t, args, { cwd });
  t.deepEqual(
    written.filter(({ path }) => path.startsWith('/srv/')).map(({ path, bytes }) => [path, bytes]),
    Object.entries(given).map(([path, content]) => [`/srv/${path}`, Buffer.from(content)]),
  );
  t.regex(stderr, /over the usual limit of AWS \(16 KiB\)\./);
});

test("add-ons and CAs are found from the config's folder, go to an init alone, and give the same text again", async (t) => {
  const manifest = manifestText(core('ConfigMap', 'a'));
  const Nodeboot = { addons: ['app', '/opt/big.yaml'], userData: { ca: 'pki', inImage: ['/opt'] } };
  const Cluster = { encryptionAlgorithm: 'ECDSA-P256' };
  const folder = makeTree(t, { 'app/sub/a.yaml': manifest, 'all.yaml': configText({ Nodeboot, Cluster }) });
  const config = ['--config', `${folder}/all.yaml`];
  await nodeboot(['certs', 'ca', '--out', `${folder}/pki`, ...config]);
  const { files, documents, stdout } = await boot(t, ['init', ...config]);
  t.deepEqual(documents.NodebootConfiguration, { addons: ['/etc/nodeboot/addons/app', '/opt/big.yaml'] });
  t.is(files['/etc/nodeboot/addons/app/sub/a.yaml'], manifest);
  for (const [path, text] of Object.entries(readTree(`${folder}/pki`))) t.is(files[`/etc/kubernetes/pki${path}`], text);
  t.is((await boot(t, ['init', ...config])).stdout, stdout);
  t.notRegex((await boot(t, [...JOIN, '--token', TOKEN, ...config])).stdout, /addons|pki/);
});

test('a file that the config mounts must be carried, or be in the image', async (t) => {
  const path = '/etc/audit/policy.yaml';
  const extraVolumes = [{ name: 'audit', hostPath: '/etc/audit', mountPath: '/audit', pathType: 'DirectoryOrCreate' }];
  const apiServer = { extraArgs: argList({ 'audit-policy-file': '/audit/policy.yaml' }), extraVolumes };
  const cwd = makeTree(t, { 'policy.yaml': 'rules: []\n', 'cluster.yaml': configText({ Cluster: { apiServer } }) });
  const args = ['init', '--config', 'cluster.yaml'];
  for (const more of [[], ['--file', 'policy.yaml:/etc/audit/other.yaml', '--in-image', '/etc/audit/third.yaml']]) {
    const { exitCode, stderr } = await nodeboot(['user-data', ...args, ...more], { cwd });
    t.is(exitCode, 2);
    t.regex(stderr, /cluster\.yaml:\d+: the machine will lack \/etc\/audit\/policy\.yaml/);
  }
  t.is((await boot(t, [...args, '--file', `policy.yaml:${path}`], { cwd })).files[path], 'rules: []\n');
  await boot(t, [...args, '--in-image', '/etc/audit'], { cwd });
});

test('what could not work at boot is refused now', async (t) => {
  const cwd = makeTree(t, { 'bad.yaml': 'kind: Pod\n' });
  for (const [args, pattern] of [
    [['init', '--addon', 'bad.yaml'], /bad\.yaml:1: expected apiVersion/],
    [['init', '--ca', '.'], /ca\.crt does not exist/],
    [['init', '--file', 'gone:/a'], /gone does not exist/],
    [['init', '--file', 'bad.yaml:/a', '--file', 'bad.yaml://a'], /Two files are given for \/a/],
    [['init', '--file', 'bad.yaml:/etc/nodeboot'], /\/etc\/nodeboot is a folder on the machine/],
    [JOIN, /needs a token/],
    [['join', '10.0.0.1:6443', '--token', TOKEN], /CA pin/],
    [[...JOIN, '--token', TOKEN, '--node-label', 'node-role.kubernetes.io/worker='], /node-role/],
    [[...JOIN, '--token', TOKEN, '--download', 'https://example.invalid/nodeboot'], /--download-sha256/],
    [['join', '--discovery-file', '/nonexistent'], /nonexistent/],
  ]) {
    const { exitCode, stdout, stderr } = await nodeboot(['user-data', ...args], { cwd });
    t.deepEqual([exitCode, stdout], [2, '']);
    t.regex(stderr, pattern);
  }
});

for (const name of ['worker', 'control-plane']) {
  test(`the ${name} example is what its command prints`, async (t) => {
    const text = readFileSync(new URL(`../../examples/cloud-init/${name}.yaml`, import.meta.url), 'utf8');
    t.deepEqual(parse(text), parse((await nodeboot(/^# nodeboot (.*)/m.exec(text)[1].split(' '))).stdout));
  });
}
