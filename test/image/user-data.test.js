import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { buildConfig } from '../../src/config/config.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { nodeboot } from '../helpers/cli.js';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { JOIN_YAML } from '../helpers/fake-host.js';
import { makeTree } from '../helpers/tree.js';

const OTHER = 'ghijkl.0123456789abcdef';
const KEY = 'cd'.repeat(32);
const JOIN = ['join', '10.0.0.1:6443', '--discovery-token-ca-cert-hash', `sha256:${'a'.repeat(64)}`];

/** The files that the cloud-config writes, what they add up to, and the text that is left after the join. */
async function boot(t, args, options) {
  const { stdout, stderr } = await nodeboot(['user-data', ...args], options);
  t.regex(stdout, /^#cloud-config\n/, stderr);
  const { write_files: written, runcmd } = parse(stdout, { version: '1.1' });
  t.true(written.every(({ permissions }) => permissions === '0600'));
  const configs = written.filter(({ path }) => path.includes('/config.d/'));
  const files = configs.map(({ path, content }) => ({ name: path, bytes: Buffer.from(content) }));
  const { documents, command } = buildConfig(undefined, { files: files.sort((a, b) => a.name.localeCompare(b.name)) });
  const deleted = documents.NodebootConfiguration?.deleteOnSuccess ?? [];
  const left = written.filter(({ path }) => !deleted.includes(path));
  t.notRegex(JSON.stringify([left, runcmd]), new RegExp(`0123456789abcdef|${KEY}`), 'no secret outlasts the join');
  return {
    files: Object.fromEntries(written.map(({ path, content }) => [path, content])),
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

test('what could not work at boot is refused now', async (t) => {
  for (const [args, pattern] of [
    [JOIN, /needs a token/],
    [['join', '10.0.0.1:6443', '--token', TOKEN], /CA pin/],
    [[...JOIN, '--token', TOKEN, '--node-label', 'node-role.kubernetes.io/worker='], /node-role/],
    [[...JOIN, '--token', TOKEN, '--download', 'https://example.invalid/nodeboot'], /--download-sha256/],
    [['join', '--discovery-file', '/nonexistent'], /nonexistent/],
  ]) {
    const { exitCode, stdout, stderr } = await nodeboot(['user-data', ...args]);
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
