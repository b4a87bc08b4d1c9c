// The plugins are real programs, and the API server is real TLS on loopback.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { connectOverHttps } from '../../src/kube/https.ts';
import { createExec } from '../../src/host/exec.ts';
import { createFiles } from '../../src/host/files.ts';
import { readKubeconfig } from '../../src/pki/cluster-pki.ts';
import { withPlugins } from '../../src/kube/plugin-client.ts';
import { TimedOut } from '../../src/support/waiting.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { nodeboot } from '../helpers/cli.js';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { fakeMachine } from '../helpers/fake-host.js';
import { makeTree } from '../helpers/tree.js';

const V1 = 'client.authentication.k8s.io/v1';
const EXEC = { apiVersion: V1, command: './plugin', interactiveMode: 'IfAvailable' };
const PATH = '/api/v1/namespaces/kube-system/configmaps/kubelet-config';
const SECRET = 'sesame-sesame-sesame';
const credential = (status, apiVersion = V1) => JSON.stringify({ apiVersion, kind: 'ExecCredential', status });

/** The plugin notes how it was called, runs `script`, and prints the next of `outputs`. */
async function setUp(
  t,
  { exec, user, script = '', outputs = [credential({ token: SECRET })], hasTerminal = false } = {},
) {
  const cluster = await startCluster(t);
  cluster.tokens.push(SECRET);
  const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: 'a' } }];
  const config = {
    clusters: [
      { name: 'c', cluster: { server: cluster.server, 'certificate-authority-data': btoa(cluster.ca), extensions } },
    ],
    users: [{ name: 'u', user: { exec: { ...EXEC, ...exec }, ...user } }],
  };
  const folder = makeTree(t, { '/config': toYaml(config), '/calls': '' });
  const plugin = `#!/bin/sh\necho "$*|$GREETING|$KUBERNETES_EXEC_INFO" >> ${folder}/calls\n${script}\nsed -n "$(wc -l < ${folder}/calls)p" ${folder}/outputs\n`;
  writeFileSync(`${folder}/plugin`, plugin, { mode: 0o755 });
  const setOutputs = (lines) => writeFileSync(`${folder}/outputs`, `${lines.join('\n')}\n`);
  setOutputs(outputs);
  const deadline = new AbortController();
  const programs = { ...createExec({ PATH: folder }), hasTerminal: () => hasTerminal };
  const access = await readKubeconfig(`${folder}/config`, createFiles());
  const api = withPlugins(connectOverHttps({}), programs, deadline.signal)(access);
  t.teardown(() => api.close());
  const calls = () => readFileSync(`${folder}/calls`, 'utf8').split('\n').slice(0, -1);
  return {
    cluster,
    folder,
    api,
    calls,
    deadline,
    setOutputs,
    get: () => api.call('GET', PATH, { signal: deadline.signal }),
  };
}

test.serial('a plugin runs once, at the first request, with its arguments, variables and cluster', async (t) => {
  const exec = { args: ['a', '$b'], env: [{ name: 'GREETING', value: 'hi' }], provideClusterInfo: true };
  const { cluster, get, calls } = await setUp(t, { exec });
  t.deepEqual(calls(), []);
  await Promise.all([get(), get()]).then(get);
  t.is(calls().length, 1);
  const [args, greeting, info] = calls()[0].split('|');
  t.deepEqual([args, greeting], ['a $b', 'hi']);
  const known = { server: cluster.server, 'certificate-authority-data': btoa(cluster.ca), config: { audience: 'a' } };
  t.deepEqual(JSON.parse(info), {
    apiVersion: V1,
    kind: 'ExecCredential',
    spec: { interactive: false, cluster: known },
  });
});

test.serial('v1beta1 needs no interactiveMode, and a bare command is on the PATH', async (t) => {
  const exec = { apiVersion: `${V1}beta1`, command: 'plugin', interactiveMode: undefined };
  const { get, calls } = await setUp(t, { exec, outputs: [credential({ token: SECRET }, exec.apiVersion)] });
  await get();
  t.deepEqual(JSON.parse(calls()[0].split('|')[2]).spec, { interactive: false });
});

test.serial('a terminal is offered unless the mode is Never', async (t) => {
  for (const [interactiveMode, interactive] of Object.entries({ Never: false, IfAvailable: true, Always: true })) {
    const { get, calls } = await setUp(t, { exec: { interactiveMode }, hasTerminal: true });
    await get();
    t.like(JSON.parse(calls()[0].split('|')[2]), { spec: { interactive } });
  }
});

test.serial('credentials are renewed when they expire or are refused, once for each request', async (t) => {
  const expired = { token: SECRET, expirationTimestamp: '2020-01-01T00:00:00+01:00' };
  const outputs = [expired, { token: 'stale' }, { token: SECRET }, { token: 'stale' }].map((status) =>
    credential(status),
  );
  const { cluster, get, calls } = await setUp(t, { outputs });
  for (const count of [1, 3, 3]) t.is(await get().then(() => calls().length), count);
  cluster.tokens = [];
  t.like(await t.throwsAsync(get()), { status: 401 });
  t.is(calls().length, 4);
});

test.serial('a watch that is refused goes on with a new certificate', async (t) => {
  const { cluster, api, setOutputs } = await setUp(t);
  const pems = [
    await (await startCluster(t)).issue('stranger', new Date(Date.now() + 3_600_000)),
    await cluster.issue('n', new Date(Date.now() + 3_600_000)),
  ];
  setOutputs(pems.map((pem) => credential({ clientCertificateData: pem, clientKeyData: pem })));
  cluster.setNode('n', { kind: 'Node' });
  const events = api.watch('/api/v1/nodes?watch=true&fieldSelector=metadata.name%3Dn', new AbortController().signal);
  t.like(await events.next(), { value: { object: { kind: 'Node' } } });
});

test.serial("the file's own token outranks its plugin", async (t) => {
  const { get, calls } = await setUp(t, { user: { token: TOKEN } });
  await get();
  t.deepEqual(calls(), []);
});

const LEAK = `echo '${credential({ token: SECRET })}'`;
for (const [title, given, message, hint = /./] of [
  ['fails', { script: 'echo one >&2; echo log in first >&2; exit 3' }, /exited with code 3: log in first$/],
  ['fails after its output', { script: `${LEAK}; exit 1` }, /exited with code 1$/],
  ['repeats its output on stderr', { script: `${LEAK}; ${LEAK} >&2; exit 1` }, /"token":"<redacted>"/],
  ['says too much', { script: 'printf "%0900000d" 0 >&2; exit 1' }, /: 0{500}…$/],
  ['is absent', { exec: { command: 'no-such-plugin', installHint: 'Ask\nus' } }, /is not installed$/, /^Ask us$/],
  ['is not at its path', { exec: { command: './none', installHint: 'Ask' } }, /started: ENOENT$/, /^Ask$/],
  ['needs a terminal', { exec: { interactiveMode: 'Always' } }, /needs a terminal$/],
  ['is v1 without a mode', { exec: { interactiveMode: undefined } }, /see interactiveMode/],
  ['is of an old version', { exec: { apiVersion: `${V1}alpha1` } }, /see apiVersion/],
  ['prints a bare token', { outputs: [SECRET] }, /no valid ExecCredential$/],
  ['prints a token of two lines', { outputs: [credential({ token: `${SECRET}\nx` })] }, /see status\.token/],
  ['answers in another version', { outputs: [credential({ token: SECRET }, `${V1}beta1`)] }, /did not answer in/],
  ['gives nothing', { outputs: [credential({})] }, /neither a token nor/],
  ['gives only a key', { outputs: [credential({ clientKeyData: SECRET })] }, /no certificate with its key/],
]) {
  test.serial(`a plugin that ${title} gets a clear error without its secret`, async (t) => {
    const { get, cluster } = await setUp(t, given);
    const error = await t.throwsAsync(get(), { code: 'CREDENTIALS_INVALID', message });
    t.regex(error.hint, hint);
    t.false((error.message + error.hint).includes(SECRET));
    t.deepEqual(cluster.requests, []);
  });
}

test.serial('a plugin that hangs is named at the deadline, and ended', async (t) => {
  const { get, folder, deadline } = await setUp(t, { script: 'echo $$ > $0.new; mv $0.new $0.pid; exec sleep 600' });
  const failing = t.throwsAsync(get(), { code: 'CREDENTIALS_INVALID', message: /did not finish in time$/ });
  while (!existsSync(`${folder}/plugin.pid`)) await delay(10);
  deadline.abort(new TimedOut());
  await failing;
  while (existsSync(`/proc/${readFileSync(`${folder}/plugin.pid`, 'utf8').trim()}`)) await delay(10);
});

test.serial('token list takes such a file from KUBECONFIG, and refuses an auth-provider', async (t) => {
  const { cluster, folder } = await setUp(t);
  cluster.intercept = ({ headers }, reply) => headers.authorization === `Bearer ${SECRET}` && reply.end('{"items":[]}');
  const { exitCode, all } = await nodeboot(['token', 'list'], {
    env: { KUBECONFIG: 'config' },
    cwd: folder,
    all: true,
  });
  t.is(exitCode, 0, all);
  writeFileSync(`${folder}/old`, cluster.kubeconfig({ 'auth-provider': { name: 'oidc' } }));
  t.regex((await nodeboot(['token', 'list', '--kubeconfig', `${folder}/old`])).stderr, /"auth-provider".*use "exec"/);
});

test.serial('a local discovery file runs its plugin; a download and cluster-info never do', async (t) => {
  const cluster = await startCluster(t);
  const { kubeconfig } = cluster;
  cluster.kubeconfig = () => kubeconfig({ exec: { ...EXEC, command: '/plugin' } });
  cluster.intercept = ({ url }, reply) => url === '/join.conf' && reply.end(cluster.kubeconfig());
  const byFile = (file) => ({
    ENDPOINT: undefined,
    '--token': undefined,
    '--discovery-token-ca-cert-hash': undefined,
    '--discovery-file': file,
  });
  const runsOf = async (hostname, options) => {
    const machine = await fakeMachine(t, { cluster, hostname, files: { '/join.conf': cluster.kubeconfig() } });
    let runs = 0;
    Object.defineProperty(machine.outputs, '/plugin', { get: () => (runs++, credential({ token: TOKEN })) });
    const { code } = await machine.join(options).catch((error) => error);
    return [code, runs > 0];
  };
  t.deepEqual(await runsOf('a', byFile('/join.conf')), [undefined, true]);
  t.deepEqual(await runsOf('b', { ...byFile('/join.conf'), '--tls-bootstrap-token': TOKEN }), [undefined, false]);
  t.deepEqual(await runsOf('c', byFile(`${cluster.server}/join.conf`)), ['USAGE', false]);
  t.deepEqual(await runsOf('d', {}), [undefined, false]);
});

test.serial('user-data embeds such a file and does not run its plugin', async (t) => {
  const { folder, calls } = await setUp(t);
  const { exitCode, stderr } = await nodeboot(['user-data', 'join', '--discovery-file', `${folder}/config`]);
  t.is(exitCode, 0, stderr);
  t.deepEqual(calls(), []);
});
