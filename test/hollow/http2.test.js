import { createSecureServer } from 'node:http2';
import { connect, createServer as createTcpServer } from 'node:net';
import { createServer as createTlsServer } from 'node:tls';
import test from 'ava';
import { createApi } from '../../src/kube/api.ts';
import { http2Transport } from '../../src/hollow/http2.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { createCertificate } from '../../src/pki/x509.ts';
import { retry, withDeadline } from '../../src/support/waiting.ts';
import { silentReporter } from '../../src/support/reporter.ts';
import { listen } from '../helpers/listen.js';

async function selfSigned(commonName) {
  const key = await generateKey('ECDSA-P256');
  const validity = { notBefore: new Date(Date.now() - 60_000), notAfter: new Date(Date.now() + 3_600_000) };
  const template = { commonName, altNames: ['127.0.0.1', 'api.invalid'], usages: ['server', 'client'], isCa: true };
  return { key, cert: await createCertificate({ ...template, ...validity }, key) };
}

const identity = await selfSigned('api');

async function serve(t, handle) {
  const server = createSecureServer({ ...identity, requestCert: true, rejectUnauthorized: false }, handle);
  const sessions = [];
  server.on('session', (session) => sessions.push(session));
  return { port: await listen(t, server), sessions };
}

function client(t, port, { host = '127.0.0.1', env = {}, pingTimeoutMs, ...access } = {}) {
  const server = `https://${host}:${port}`;
  const api = createApi(
    server,
    http2Transport({ server, ca: identity.cert, ...access }, env, undefined, pingTimeoutMs),
  );
  t.teardown(() => api.close());
  return api;
}

const empty = (_, reply) => reply.end('{}');

test('calls share one connection, which carries the client certificate', async (t) => {
  const { port, sessions } = await serve(t, async (request, reply) => {
    const body = JSON.parse(Buffer.concat(await request.toArray()));
    reply.end(JSON.stringify({ ...body, user: request.socket.getPeerCertificate().subject.CN }));
  });
  const { cert, key } = await selfSigned('node');
  const api = client(t, port, { certificate: cert, key });
  const replies = await Promise.all([1, 2].map((turn) => api.call('PUT', '/x', { body: { turn } })));
  t.deepEqual(replies, [
    { turn: 1, user: 'node' },
    { turn: 2, user: 'node' },
  ]);
  t.is(sessions.length, 1);
});

test('a status and its Retry-After reach the caller', async (t) => {
  const { port } = await serve(t, (_, reply) => reply.writeHead(429, { 'retry-after': '3' }).end());
  t.like(await t.throwsAsync(client(t, port).call('GET', '/x')), { status: 429, retryAfterMs: 3000 });
});

test('after a GOAWAY a watch goes on, and calls take a new connection', async (t) => {
  let watching;
  const { port, sessions } = await serve(t, (request, reply) =>
    request.url === '/watch' ? (watching = reply).write('{"type":"ADDED","object":{}}\n') : reply.end('{}'),
  );
  const api = client(t, port);
  const events = api.watch('/watch', new AbortController().signal)[Symbol.asyncIterator]();
  await events.next();
  sessions[0].goaway();
  watching.write('{"type":"MODIFIED","object":{}}\n');
  t.is((await events.next()).value.type, 'MODIFIED');
  await retry({ signal: new AbortController().signal, reporter: silentReporter }, () => api.call('GET', '/x'));
  t.is(sessions.length, 2);
});

test('a connection lost in the middle of a reply is a failure that may pass', async (t) => {
  const { port, sessions } = await serve(t, (_, reply) =>
    sessions.length > 1 ? reply.end('{}') : reply.write('{"cut":', () => sessions[0].destroy()),
  );
  const api = client(t, port);
  await t.throwsAsync(api.call('GET', '/x'), { code: 'API_UNREACHABLE' });
  t.deepEqual(await api.call('GET', '/x'), {});
});

test('a connection that has gone silent is replaced', async (t) => {
  const { port, sessions } = await serve(t, empty);
  const links = [];
  const relay = createTcpServer((near) => {
    const far = connect(port, '127.0.0.1');
    near.pipe(far).pipe(near);
    links.push(far);
    t.teardown(() => [near, far].forEach((socket) => socket.destroy()));
  });
  const api = client(t, await listen(t, relay), { pingTimeoutMs: 50 });
  await api.call('GET', '/x');
  links[0].unpipe();
  const call = () => withDeadline(undefined, 200, (signal) => api.call('GET', '/x', { signal }));
  await t.throwsAsync(call());
  while (!(await call().catch(() => false)));
  t.true(sessions.length > 1);
});

test('another CA and a server without HTTP/2 are refused in plain words', async (t) => {
  const { port } = await serve(t, empty);
  const { cert } = await selfSigned('other');
  await t.throwsAsync(client(t, port, { ca: cert }).call('GET', '/x'), { code: 'TLS_UNTRUSTED' });
  const old = await listen(t, createTlsServer({ ...identity, ALPNProtocols: ['http/1.1'] }));
  await t.throwsAsync(client(t, old).call('GET', '/x'), { message: /does not speak HTTP\/2/ });
});
