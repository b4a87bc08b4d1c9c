// Every server here is on loopback. A name that ends in `.invalid` is only ever given to a proxy.
import { randomBytes } from 'node:crypto';
import { createServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import test from 'ava';
import { downloadWhole } from '../../src/install/download.ts';
import { findChecksum } from '../../src/support/verified-stream.ts';
import { issue } from '../../src/pki/cluster-pki.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { runCommand } from '../../src/engine/run.ts';
import { TimedOut } from '../../src/support/waiting.ts';
import { networkAdapters } from '../helpers/commands.js';
import { listen } from '../helpers/listen.js';

const FILE = randomBytes(3 * 2 ** 20);
const key = await generateKey('ECDSA-P256');
const subject = { commonName: 'x', altNames: ['127.0.0.1', 'files.invalid'], usages: ['server'], isCa: true };
const tls = { key, cert: await issue(subject, key, 3_600_000) };

/** `answer` is also given the number of earlier requests. */
async function serve(t, answer, scheme = 'http') {
  const requests = [];
  const handle = (request, reply) => answer(request, reply, requests.push(request) - 1);
  const server = scheme === 'https' ? createHttpsServer(tls, handle) : createServer(handle);
  t.teardown(() => server.closeAllConnections());
  const port = await listen(t, server);
  return { server, requests, port, url: `${scheme}://127.0.0.1:${port}` };
}

async function get(url, { env = {}, cas = tls.cert, limit = 2 ** 30, signal, progress } = {}) {
  const reporter = { step() {}, warn() {}, debug() {}, progress };
  const context = { ...networkAdapters(env, async () => cas), host: { files: {}, target: {} }, env, reporter, signal };
  return (await runCommand(context, 60_000, async (run) => ({ bytes: await downloadWhole(run, { url, limit }) })))
    .bytes;
}

const whole = (_, reply) => reply.end(FILE);

function cutAfter(reply, bytes, status = 200, headers = { 'content-length': FILE.length }) {
  reply.writeHead(status, headers).write(bytes, () => reply.socket.end());
}

test('a download that is cut again and again goes on where it was', async (t) => {
  const { url, requests } = await serve(t, ({ headers }, reply) => {
    const from = Number(/\d+/.exec(headers.range)?.[0] ?? 0);
    const range = {
      'content-range': `bytes ${from}-${FILE.length - 1}/${FILE.length}`,
      'content-length': FILE.length - from,
    };
    cutAfter(reply, FILE.subarray(from, from + 400_000), 206, range);
  });
  t.true(FILE.equals(await get(url)));
  t.true(requests.length >= 8);
  t.regex(requests[1].headers.range, /^bytes=[1-9]\d*-$/);
});

test('a server that ignores Range sends it all again, and no byte is kept twice', async (t) => {
  const { url } = await serve(t, (_, reply, n) =>
    n < 2 ? cutAfter(reply, FILE.subarray(0, 1e6 * (n + 1))) : whole(_, reply),
  );
  t.true(FILE.equals(await get(url)));
});

test('a download that never gets further is given up', async (t) => {
  const { url, requests } = await serve(t, (_, reply) => cutAfter(reply, FILE.subarray(0, 1000)));
  await t.throwsAsync(get(`${url}/f`), { code: 'DOWNLOAD_FAILED', message: `${url}/f was cut off after 1000 bytes` });
  t.is(requests.length, 6);
});

test('a busy server and a dropped connection are tried again; a refusal is not', async (t) => {
  const busy = await serve(t, (request, reply, n) => {
    if (n === 0) request.socket.destroy();
    else if (n < 3) reply.writeHead([503, 429][n - 1]).end();
    else whole(request, reply);
  });
  t.true(FILE.equals(await get(busy.url)));
  for (const [status, code] of [
    [404, 'DOWNLOAD_NOT_FOUND'],
    [401, 'DOWNLOAD_REFUSED'],
    [403, 'DOWNLOAD_REFUSED'],
  ]) {
    const { url, requests } = await serve(t, (_, reply) => reply.writeHead(status).end());
    const secret = `${url.replace('//', '//me:hunter2@')}/f?signature=hunter2`;
    await t.throwsAsync(get(secret), { code, message: `${url}/f answers with HTTP ${status}` });
    t.is(requests.length, 1);
  }
});

test('a login goes to its own origin alone, however redirects lead', async (t) => {
  const other = await serve(t, whole, 'https');
  const own = await serve(t, ({ url }, reply) =>
    reply.writeHead(302, { location: url === '/a' ? '/b' : `${other.url}/c?x=1` }).end(),
  );
  t.true(FILE.equals(await get(`${own.url.replace('//', '//me:p%40ss@')}/a`)));
  t.deepEqual(
    [...own.requests, ...other.requests].map(({ url, headers }) => [url, headers.authorization]),
    [
      ['/a', `Basic ${btoa('me:p@ss')}`],
      ['/b', `Basic ${btoa('me:p@ss')}`],
      ['/c?x=1', undefined],
    ],
  );
});

test('a redirect may not drop TLS, loop, or leave HTTP', async (t) => {
  const plain = await serve(t, whole);
  for (const [location, message] of [
    [plain.url, /which has no TLS/],
    ['/again', /more than 10 times/],
    ['file:///etc/passwd', /no HTTP URL/],
  ]) {
    const { url } = await serve(t, (_, reply) => reply.writeHead(301, { location }).end(), 'https');
    await t.throwsAsync(get(url), { code: 'DOWNLOAD_REFUSED', message });
  }
  t.deepEqual(plain.requests, []);
});

test('a server that is not trusted, or has no TLS, fails at once', async (t) => {
  const [secure, plain] = [await serve(t, whole, 'https'), await serve(t, whole)];
  const error = await t.throwsAsync(get(secure.url, { cas: await issue({ ...subject, commonName: 'y' }, key, 1e6) }), {
    code: 'TLS_UNTRUSTED',
  });
  t.regex(error.hint, /SSL_CERT_FILE/);
  await t.throwsAsync(get(plain.url.replace('http', 'https')), { code: 'TLS_UNTRUSTED', message: /handshake/ });
});

test('each scheme takes its own proxy, and each hop of a redirect is judged by itself', async (t) => {
  const secure = await serve(t, whole, 'https');
  const direct = await serve(t, (_, reply) => reply.writeHead(302, { location: 'https://files.invalid/f' }).end());
  const forHttp = await serve(t, (_, reply) => reply.writeHead(302, { location: direct.url }).end());
  const forHttps = await serve(t, whole);
  const tunnels = [];
  forHttps.server.on('connect', (request, near) => {
    tunnels.push(request.url);
    near.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(near, connect(secure.port, '127.0.0.1'), near, () => {});
  });
  const env = { http_proxy: forHttp.url.replace('//', '//a:b@'), HTTPS_PROXY: forHttps.url };
  t.true(FILE.equals(await get('http://mirror.invalid/f', { env })));
  t.like(forHttp.requests, [
    {
      url: 'http://mirror.invalid/f',
      headers: { host: 'mirror.invalid', 'proxy-authorization': `Basic ${btoa('a:b')}` },
    },
  ]);
  t.deepEqual(tunnels, ['files.invalid:443']);
  t.false([...direct.requests, ...secure.requests].some(({ headers }) => 'proxy-authorization' in headers));
});

test('a file past its limit is refused, whether or not the server says its size', async (t) => {
  for (const answer of [whole, (_, reply) => reply.write(FILE)]) {
    const { url } = await serve(t, answer);
    await t.throwsAsync(get(url, { limit: 2 ** 20 }), { code: 'DOWNLOAD_INVALID', message: /is larger than 1 MiB$/ });
  }
});

test('progress is reported, and the deadline says how far a download had come', async (t) => {
  const { url } = await serve(t, (_, reply) => reply.writeHead(200, { 'content-length': 2 * FILE.length }).write(FILE));
  const [deadline, seen] = [new AbortController(), []];
  const progress = (...figures) => seen.push(figures) === 2 && deadline.abort(new TimedOut());
  await t.throwsAsync(get(url, { signal: deadline.signal, progress }), {
    code: 'DOWNLOAD_FAILED',
    message: /by the deadline, after \d.* MiB$/,
  });
  t.deepEqual(seen.at(-1), ['MiB downloaded', seen.at(-1)[1], 6]);
});

test('a checksum is found in every form that is published, and in no other line', (t) => {
  const [hex, other] = ['ab'.repeat(32), 'cd'.repeat(32)];
  const forms = [
    hex,
    `${hex}\n`,
    `\uFEFF${hex.toUpperCase()}\r\n`,
    `${hex}  f\n`,
    `${hex} *out/f\r\n`,
    `Hash: SHA512\n\n${other}  f.asc\n${hex}  f\n`,
  ];
  for (const text of forms) t.is(findChecksum(text, 'f'), hex, text);
  for (const text of ['', '<html>Log in</html>', `${other}  g\n`, hex.slice(1), hex + hex])
    t.is(findChecksum(text, 'f'), undefined, text);
});
