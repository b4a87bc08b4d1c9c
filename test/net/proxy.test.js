// Every address here is only ever named to a proxy on loopback, which sends all tunnels to one server on loopback.
import { createServer as createHttpServer } from 'node:http';
import { createSecureServer } from 'node:http2';
import { createServer as createHttpsServer } from 'node:https';
import { connect } from 'node:net';
import { pipeline } from 'node:stream';
import test from 'ava';
import { connectOverHttp2 } from '../../src/hollow/http2.ts';
import { connectOverHttps, downloadOverHttps } from '../../src/kube/https.ts';
import { proxyFor, proxySilent } from '../../src/net/proxy.ts';
import { issue } from '../../src/pki/cluster-pki.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { silentReporter } from '../../src/support/reporter.ts';
import { TimedOut, retry } from '../../src/support/waiting.ts';
import { listen } from '../helpers/listen.js';

async function selfSigned(...altNames) {
  const key = await generateKey('ECDSA-P256');
  return { key, cert: await issue({ commonName: 'x', altNames, usages: ['server'], isCa: true }, key, 3_600_000) };
}

const ofServer = await selfSigned('192.0.2.1', '2001:db8::1', 'api.invalid');
const ofProxy = await selfSigned('127.0.0.1');

/** `answer` may deal with a request for a tunnel in place of the proxy, and then gives true. */
async function startProxy(t, { scheme = 'http', login = '', answer = () => false } = {}) {
  const echo = ({ socket }, reply) => reply.end(JSON.stringify({ announced: socket.servername }));
  const port = await listen(t, createSecureServer({ ...ofServer, allowHTTP1: true }, echo));
  const asked = [];
  const proxy = (scheme === 'https' ? createHttpsServer(ofProxy) : createHttpServer()).on(
    'connect',
    (request, near) => {
      asked.push(request);
      near.on('error', () => {});
      t.teardown(() => near.destroy());
      if (answer(near, request)) return;
      near.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(near, connect(port, '127.0.0.1'), near, () => {});
    },
  );
  return { asked, env: { https_proxy: `${scheme}://${login}127.0.0.1:${await listen(t, proxy)}` } };
}

/** A proxy at which the deadline passes once it has said `reply`. `ended` is the end of its connection. */
async function startSilentProxy(t, reply) {
  const deadline = new AbortController();
  const silent = { signal: deadline.signal };
  const answer = (near) => {
    const expire = () => deadline.abort(new TimedOut());
    silent.ended = new Promise((resolve) => near.on('end', resolve).on('close', resolve).resume());
    if (reply) near.once('data', expire).write(reply);
    else expire();
    return true;
  };
  return Object.assign(silent, await startProxy(t, { answer }));
}

const SILENT = { code: 'PROXY_REFUSED', message: /^The proxy http:\/\/127\.0\.0\.1:\d+ did not connect to https:/ };

for (const [protocol, connectOver] of Object.entries({ 'HTTP/1': connectOverHttps, 'HTTP/2': connectOverHttp2 })) {
  const client = (t, { env }, host = '192.0.2.1', access = {}, hostCas = ofProxy.cert) => {
    const api = connectOver(env, async () => hostCas)({ server: `https://${host}:6443`, ca: ofServer.cert, ...access });
    t.teardown(() => api.close());
    return api;
  };

  for (const scheme of ['http', 'https']) {
    test(`${protocol}: an ${scheme}:// proxy reaches addresses and names, with one tunnel each`, async (t) => {
      const proxy = await startProxy(t, { scheme });
      const hosts = { '192.0.2.1': false, '[2001:db8::1]': false, 'api.invalid': 'api.invalid' };
      for (const [host, announced] of Object.entries(hosts)) {
        const api = client(t, proxy, host);
        for (const path of ['/a', '/b']) t.deepEqual(await api.call('GET', path), { announced });
      }
      t.deepEqual(
        proxy.asked.map(({ url }) => url),
        Object.keys(hosts).map((host) => `${host}:6443`),
      );
    });
  }

  test(`${protocol}: the certificate must be for the server, or for tls-server-name`, async (t) => {
    const proxy = await startProxy(t);
    const call = (host, serverName) => client(t, proxy, host, { serverName }).call('GET', '/');
    await t.throwsAsync(call('192.0.2.2'), { code: 'TLS_UNTRUSTED', message: /192\.0\.2\.2 is not in/ });
    await t.throwsAsync(call('192.0.2.1', 'other.invalid'), { code: 'TLS_UNTRUSTED' });
    t.deepEqual(await call('192.0.2.2', 'api.invalid'), { announced: 'api.invalid' });
    t.deepEqual(await call('other.invalid', '192.0.2.1'), { announced: false });
  });

  test(`${protocol}: an https:// proxy that the host does not trust gets no password`, async (t) => {
    const proxy = await startProxy(t, { scheme: 'https', login: 'me:secret@' });
    const api = client(t, proxy, undefined, { insecure: true }, ofServer.cert);
    await t.throwsAsync(api.call('GET', '/'), { code: 'PROXY_REFUSED', message: /SELF_SIGNED/ });
    t.deepEqual(proxy.asked, []);
  });

  test(`${protocol}: the password is sent decoded, and a refusal is short and does not show it`, async (t) => {
    const answer = (near, { headers }) =>
      headers['proxy-authorization'] !== `Basic ${btoa('me:p@ss%')}` &&
      near.end(`HTTP/1.1 407 ${'Who '.repeat(2000)}\r\n\r\n`);
    const call = async (login) => client(t, await startProxy(t, { login, answer })).call('GET', '/');
    await t.notThrowsAsync(call('me:p%40ss%@'));
    await t.throwsAsync(call('me:wrong@'), { code: 'PROXY_REFUSED', message: /me:<redacted>@.*407 Who.{0,500}$/ });
  });

  for (const [what, reply] of [['never answers'], ['opens a tunnel to nothing', 'HTTP/1.1 200 OK\r\n\r\n']]) {
    test(`${protocol}: a proxy that ${what} is named at the deadline, and let go`, async (t) => {
      const call = (api, signal) => api.call('GET', '/', { signal });
      const watch = (api, signal) => api.watch('/', signal).next();
      for (const ask of [call, watch]) {
        const proxy = await startSilentProxy(t, reply);
        const [api, { signal }] = [client(t, proxy), proxy];
        await t.throwsAsync(
          retry({ signal, reporter: silentReporter }, () => ask(api, signal)),
          SILENT,
        );
        api.close();
        await proxy.ended;
      }
    });
  }

  test(`${protocol}: a deadline in the middle of an attempt does not hide the proxy's refusal`, async (t) => {
    const deadline = new AbortController();
    const answer = (near) =>
      proxy.asked.length === 1 ? near.end('HTTP/1.1 403 No\r\n\r\n') : !deadline.abort(new TimedOut());
    const proxy = await startProxy(t, { answer });
    const [api, { signal }] = [client(t, proxy), deadline];
    const asking = retry({ signal, reporter: silentReporter }, () => api.call('GET', '/', { signal }), 1);
    await t.throwsAsync(asking, { message: /403 No$/ });
  });
}

test('a discovery URL goes through the proxy, which is named if it never answers', async (t) => {
  const download = ({ env, signal }) =>
    downloadOverHttps(env, async () => ofServer.cert)('https://192.0.2.1/x', signal);
  t.is(await download(await startProxy(t)), '{"announced":false}');
  await t.throwsAsync(download(await startSilentProxy(t)), SILENT);
});

test('the upper-case variable wins unless it is empty, and the hint names the one that counts', (t) => {
  const hint = (env) => {
    const proxy = proxyFor('https://a', { https_proxy: 'p:1', ...env });
    return (
      proxy &&
      proxySilent(proxy, 'https://a')
        .hint.match(/\w+_proxy/gi)
        .join(' ')
    );
  };
  t.is(hint({ NO_PROXY: 'b', no_proxy: 'a' }), 'NO_PROXY https_proxy');
  t.is(hint({ NO_PROXY: 'a', no_proxy: 'b' }), undefined);
  t.is(hint({ NO_PROXY: '', no_proxy: 'a' }), undefined);
  t.is(hint({ HTTPS_PROXY: 'q:1', no_proxy: 'b' }), 'no_proxy HTTPS_PROXY');
  t.is(hint({ no_proxy: 'b a' }), 'no_proxy https_proxy', 'only commas divide the list');
  t.throws(() => hint({ HTTPS_PROXY: 'ftp://q' }), { message: /^HTTPS_PROXY is not/ });
});
