// The real balancer, before small servers on the loopback address.
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { connect, createServer as createTcpServer } from 'node:net';
import { buffer } from 'node:stream/consumers';
import test from 'ava';
import { createListener } from '../../src/balancer/listener.ts';
import { readBalancerReport, readKnownServers, recordText } from '../../src/balancer/record.ts';
import { serveBalancer } from '../../src/balancer/serve.apply.ts';
import { createFiles } from '../../src/host/files.ts';
import { signatureOf } from '../../src/host/signature.ts';
import { connectOverHttps } from '../../src/kube/https.ts';
import { issue } from '../../src/pki/cluster-pki.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { kubeletKubeconfig } from '../../src/pki/kubeconfig.ts';
import * as paths from '../../src/support/paths.ts';
import { eventually } from '../helpers/lab.js';
import { makeTree } from '../helpers/tree.js';

async function pairOf(subject, issuer) {
  const key = await generateKey('ECDSA-P256');
  return { key, certificate: await issue({ usages: [], ...subject }, key, 3_600_000, issuer) };
}
const ca = await pairOf({ commonName: 'kubernetes', isCa: true });
const node = await pairOf({ commonName: 'system:node:w1', usages: ['client'] }, ca);

async function listening(t, server, host = '127.0.0.1') {
  await once(server.listen(0, host), 'listening');
  t.teardown(() => void (server.close(), server.closeAllConnections?.()));
  return server.address().port;
}

/** `state.mode` is what it does, and `cluster` the servers that it lists. */
async function apiServer(t, name, cluster, altNames = ['127.0.0.1']) {
  const { key, certificate: cert } = await pairOf({ commonName: name, usages: ['server'], altNames }, ca);
  const state = { name, mode: 'ready' };
  const server = createServer(
    { key, cert, ca: ca.certificate, requestCert: true, rejectUnauthorized: false },
    (request, reply) => {
      if (state.mode === 'hangs') return;
      if (request.url.startsWith('/readyz/')) return reply.writeHead(403).end();
      if (request.url === '/readyz')
        return reply
          .writeHead({ ready: 200, private: 401, stopping: 500 }[state.mode])
          .end(
            state.mode === 'stopping' ? '[+]ping ok\n[-]shutdown failed: reason withheld\nreadyz check failed\n' : 'ok',
          );
      if (!request.url.includes('/endpoints/')) return reply.end(JSON.stringify({ name }));
      const subsets = cluster.map(({ port }) => ({ addresses: [{ ip: '127.0.0.1' }], ports: [{ port }] }));
      reply.writeHead(request.socket.authorized ? 200 : 403).end(JSON.stringify({ subsets }));
    },
  );
  const port = await listening(t, server);
  return Object.assign(state, { port, url: `https://127.0.0.1:${port}` });
}

async function freePort(t) {
  const server = createTcpServer();
  const port = await listening(t, server);
  await once(server.close(), 'close');
  return port;
}

async function startBalancer(t, stored) {
  const root = makeTree(t, {
    [paths.KUBELET_KUBECONFIG]: kubeletKubeconfig({ server: 'https://127.0.0.1:7643', ca: ca.certificate }),
    [paths.KUBELET_CLIENT_PEM]: node.certificate + node.key,
    ...stored,
  });
  const [files, port, end] = [createFiles(root), await freePort(t), new AbortController()];
  const host = {
    files,
    port,
    pid: 1,
    connect: connectOverHttps({}),
    signatureOf: (path) => signatureOf(root + path),
    log() {},
  };
  let serving;
  await new Promise(
    (onListening, reject) => (serving = serveBalancer({ ...host, onListening }, end.signal).catch(reject)),
  );
  const api = connectOverHttps({})({ server: `https://127.0.0.1:${port}`, ca: ca.certificate });
  t.teardown(() => (api.close(), end.abort(), serving));
  const stateOf = async ({ url }) =>
    (await readBalancerReport(files))?.servers.find((server) => server.url === url)?.state;
  return {
    files,
    api,
    who: async () => (await api.call('GET', '/name', { timeoutMs: 100_000 })).name,
    until: (server, state) =>
      eventually(`${server.name} to be ${state}`, async () => (await stateOf(server)) === state),
  };
}

const seeded = (...servers) => ({ [paths.BALANCER_FILE]: recordText({ seeds: servers.map(({ url }) => url) }) });

test('it learns the servers from one, keeps them on disk, and takes a client off the one that hangs', async (t) => {
  const cluster = [];
  cluster.push(await apiServer(t, 'a', cluster), await apiServer(t, 'b', cluster));
  const { files, who } = await startBalancer(t, seeded(cluster[0]));
  await eventually('the list', async () => (await readKnownServers(files)).listed.length === 2);
  const first = await who();
  cluster.find(({ name }) => name === first).mode = 'hangs';
  await t.throwsAsync(who, { code: 'API_UNREACHABLE', message: /reset|closed/ });
  t.not(await who(), first);
});

test('it starts from the list on disk, past a server that is gone and a damaged record', async (t) => {
  const former = await apiServer(t, 'former', []);
  const known = recordText({ listed: [`https://127.0.0.1:${await freePort(t)}`], former: [former.url, 'no URL'] });
  const { who } = await startBalancer(t, { [paths.BALANCER_FILE]: '{"seeds": ', [paths.API_SERVERS_FILE]: known });
  t.is(await who(), 'former');
});

test('a server is ready if it only refuses the check, and is not if it stops or lacks the loopback address', async (t) => {
  const servers = [
    await apiServer(t, 'a', []),
    await apiServer(t, 'b', []),
    await apiServer(t, 'c', [], ['kubernetes']),
  ];
  servers[0].mode = 'stopping';
  servers[1].mode = 'private';
  const { who, until } = await startBalancer(t, seeded(...servers));
  await Promise.all(['stopping', 'ready', 'failing'].map((state, index) => until(servers[index], state)));
  t.is(await who(), 'b');
});

test('bytes pass whole in both directions, also after one side has finished', async (t) => {
  const echo = createTcpServer({ allowHalfOpen: true }, async (socket) => {
    const parts = [];
    await once(
      socket.on('data', (part) => parts.push(part)),
      'end',
    );
    socket.end(Buffer.concat(parts));
  });
  const urls = [await freePort(t), await listening(t, echo)].map((port) => `https://127.0.0.1:${port}`);
  const links = new Set();
  const pool = { candidates: () => urls, attach: (_, link) => (links.add(link), () => links.delete(link)) };
  const port = await listening(t, createListener(pool));
  const sent = randomBytes(8 * 2 ** 20);
  t.true(sent.equals(await buffer(connect({ host: '127.0.0.1', port, allowHalfOpen: true }).end(sent))));
  await eventually('the link to be forgotten', () => links.size === 0);

  urls.pop();
  t.is(
    (await buffer(connect(port, '127.0.0.1')).catch(() => '')).length,
    0,
    'with no server, a client is not kept waiting',
  );
});
