import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect } from 'node:net';
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { discoverByToken, signClusterInfo } from '../../src/kube/discovery.observe.ts';
import { connectOverHttps } from '../../src/kube/https.ts';
import { proxyFor } from '../../src/net/proxy.ts';
import { TimedOut } from '../../src/support/waiting.ts';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { fakeMachine } from '../helpers/fake-host.js';

/** With `until`, the deadline is brought forward to the moment that a line of progress matches it. */
function discover(cluster, { env = {}, until, lines = [], ...more } = {}) {
  const stop = new AbortController();
  const step = (line) => {
    lines.push(line);
    if (until?.test(line)) stop.abort(new TimedOut());
  };
  const discovery = { endpoint: cluster.endpoint, token: TOKEN, pins: [cluster.pin], ...more };
  return discoverByToken(discovery, connectOverHttps(env), { signal: stop.signal, reporter: { step } }).then(
    (found) => {
      found.api.close();
      return found.cluster;
    },
  );
}

test.serial('the signature matches one made with openssl', (t) => {
  t.is(
    signClusterInfo('kind: Config\n', TOKEN),
    'eyJhbGciOiJIUzI1NiIsImtpZCI6ImFiY2RlZiJ9..3ZR7IfHD4V0NLYjj9trDyCFIZSwMzkyMpnxx9vCiSPI',
  );
});

test.serial('a wrong secret and a wrong pin fail at once, and no token is sent', async (t) => {
  const cluster = await startCluster(t);
  await t.throwsAsync(discover(cluster, { token: 'abcdef.xxxxxxxxxxxxxxxx' }), { code: 'TOKEN_SECRET_WRONG' });
  await t.throwsAsync(discover(cluster, { pins: [`sha256:${'0'.repeat(64)}`] }), { code: 'CA_PIN_MISMATCH' });
  t.is((await discover(cluster, { pins: [`sha256:${'0'.repeat(64)}`, cluster.pin] })).ca, cluster.ca);
  t.false(JSON.stringify(cluster.requests).includes('abcdef.'));
});

test.serial("a server that replays the cluster's signed reply fails the second fetch", async (t) => {
  const [real, impostor] = await Promise.all([startCluster(t), startCluster(t)]);
  impostor.kubeconfig = real.kubeconfig;
  await t.throwsAsync(discover(impostor, { pins: [real.pin] }), { code: 'TLS_UNTRUSTED' });
});

test.serial('a starting cluster gets one line for each state', async (t) => {
  const cluster = await startCluster(t);
  const status = (code) => (response) => response.writeHead(code).end('{}');
  const unsigned = (response) => response.end('{"data":{"kubeconfig":"x"}}');
  const replies = [status(403), status(403), unsigned, unsigned, status(503)];
  cluster.intercept = (_, response) => replies.shift()?.(response);
  cluster.stop();
  const lines = [];
  const discovering = discover(cluster, { lines });
  while (lines.length === 0) await delay(10);
  await cluster.resume();
  t.is((await discovering).server, cluster.server);
  // The lines name a random port, which may hold the digits of a status.
  t.deepEqual(
    lines.map((line) => /refused|\(403\)|no signature|answered 503/.exec(line)[0]),
    ['refused', '(403)', 'no signature', 'answered 503'],
  );
});

test.serial('an unknown token is said at once, and is exit 4 at the deadline', async (t) => {
  const error = await t.throwsAsync(
    discover(await startCluster(t), { token: 'zzzzzz.0123456789abcdef', until: /unknown or has expired/ }),
  );
  t.like(error, { code: 'TOKEN_UNKNOWN', exitCode: 4 });
});

test.serial("a clock behind the CA's start shows both times", async (t) => {
  const cluster = await startCluster(t, { caNotBefore: new Date(Date.now() + 600_000) });
  await t.throwsAsync(discover(cluster, { until: /clock/ }), {
    code: 'CLOCK_SKEW',
    message: /reads \d{4}-.*valid only from \d{4}-/,
  });
});

for (const [title, reply, message] of [
  ['HTML', (response) => response.end('<html>'), /not a JSON object/],
  ['JSON of another shape', (response) => response.end('{"data":7}'), /without a kubeconfig/],
  ['more than 8 MiB', (response) => response.end(Buffer.alloc(9 * 2 ** 20, ' ')), /more than 8 MiB/],
  ['a reply that never ends', (response) => response.write('{'), /did not finish/],
]) {
  test.serial(`${title} gets a clear error`, async (t) => {
    const cluster = await startCluster(t);
    cluster.intercept = (_, response) => reply(response) || true;
    await t.throwsAsync(discover(cluster, { until: message }), { code: 'API_BAD_REPLY', message });
  });
}

test.serial('no_proxy takes names, domains, ports and CIDRs, in either case', (t) => {
  const direct = (server, no_proxy) => !proxyFor(`https://${server}`, { https_proxy: 'p:3128', no_proxy });
  for (const rule of ['*', '10.0.0.0/8', 'x, 10.0.0.1', '10.0.0.1:6443']) t.true(direct('10.0.0.1:6443', rule), rule);
  for (const rule of ['', '10.0.0.10', '10.0.0.1:443', '11.0.0.0/8', 'fd00::/8'])
    t.false(direct('10.0.0.1:6443', rule), rule);
  for (const rule of ['Corp.example', '.corp.example', '*.corp.example'])
    t.true(direct('api.corp.example', rule), rule);
  t.false(direct('api.notcorp.example', 'corp.example'));
  t.true(direct('[fd00::1]:6443', 'fd00::/8') && direct('[fd00::1]:6443', 'fd00:0::1'));
  t.is(proxyFor('https://a', { HTTPS_PROXY: 'p:1', NO_PROXY: 'a' }), undefined);
});

test.serial('a proxy is used, and its refusal is named without its password', async (t) => {
  const cluster = await startCluster(t);
  const proxy = createServer().on('connect', (request, socket) => {
    socket.on('error', () => {});
    if (request.headers['proxy-authorization'] !== `Basic ${btoa('me:right')}`)
      return socket.end('HTTP/1.1 407 Who\r\n\r\n');
    socket.write('HTTP/1.1 200 OK\r\n\r\n');
    socket.pipe(connect(cluster.port, '127.0.0.1').on('error', () => {})).pipe(socket);
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void proxy.close());
  const via = (password) => ({
    endpoint: 'api.invalid:6443',
    env: { https_proxy: `http://me:${password}@127.0.0.1:${proxy.address().port}` },
  });

  t.is((await discover(cluster, via('right'))).ca, cluster.ca);
  const error = await t.throwsAsync(discover(cluster, { ...via('hunter2'), until: /proxy/ }), {
    code: 'PROXY_REFUSED',
    message: /: 407/,
  });
  t.false(error.message.includes('hunter2'));
});

const BY_FILE = { ENDPOINT: undefined, '--token': undefined, '--discovery-token-ca-cert-hash': undefined };

test.serial('discovery by a file with credentials of its own, or with a token', async (t) => {
  const cluster = await startCluster(t);
  const files = { '/with.conf': cluster.kubeconfig({ token: TOKEN }), '/without.conf': cluster.kubeconfig() };
  const [first, second] = await Promise.all(['a', 'b'].map((hostname) => fakeMachine(t, { cluster, files, hostname })));
  t.true((await first.join({ ...BY_FILE, '--discovery-file': '/with.conf' })).changed);
  await t.throwsAsync(second.join({ ...BY_FILE, '--discovery-file': '/without.conf' }), { code: 'USAGE' });
  await t.throwsAsync(second.join({ ...BY_FILE, '--discovery-file': '/none.conf' }), { code: 'CONFIG_INVALID' });
  t.true(
    (await second.join({ ...BY_FILE, '--discovery-file': '/without.conf', '--tls-bootstrap-token': TOKEN })).changed,
  );
});

test.serial('discovery by an https URL, whose query is not shown', async (t) => {
  const cluster = await startCluster(t);
  cluster.intercept = ({ url }, response) =>
    url === '/join.conf?sig=hunter2' && response.end(cluster.kubeconfig({ token: TOKEN }));
  const machine = await fakeMachine(t, { cluster });
  t.true((await machine.join({ ...BY_FILE, '--discovery-file': `${cluster.server}/join.conf?sig=hunter2` })).changed);
  t.false(machine.lines.join().includes('hunter2'));
});

test.serial("an old cluster's versioned kubelet config is found", async (t) => {
  const cluster = await startCluster(t);
  cluster.configMaps = {
    'kubeadm-config': { ClusterConfiguration: 'kubernetesVersion: v1.20.3' },
    'kubelet-config-1.20': { kubelet: 'maxPods: 7' },
  };
  const machine = await fakeMachine(t, { cluster, kubeletVersion: '1.20.3' });
  await machine.join();
  t.regex(machine.read('/var/lib/kubelet/config.yaml'), /^maxPods: 7$/m);
  t.is(
    cluster.nodes.w1.metadata.annotations['kubeadm.alpha.kubernetes.io/cri-socket'],
    'unix:///run/containerd/containerd.sock',
  );
});
