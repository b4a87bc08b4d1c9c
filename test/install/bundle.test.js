// The built command, with a mirror and registries on loopback.
import { readFileSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { createServer as createHttpsServer } from 'node:https';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { execa } from 'execa';
import { parseReference } from '../../src/install/bundle/image-reference.ts';
import { nodebootJson } from '../helpers/cli.js';
import { KUBERNETES, OLD_GLIBC, STATIC_CONTAINERD, fakeMirror, program, sha256 } from '../helpers/fake-mirror.js';
import { listen } from '../helpers/listen.js';
import { registriesYaml, serverCertificate } from '../helpers/registries.js';
import { makeTree, readTree, writeTree } from '../helpers/tree.js';

async function setUp(t) {
  const [folder, mirror] = [makeTree(t), await fakeMirror()];
  const [url, out] = [await mirror.serve(t), `${folder}/b.tar`];
  const bundle = async (more = [], options) =>
    (await nodebootJson(['bundle', '--kubernetes-version', '1.34.3', '--mirror', url, '--out', out, ...more], options))
      .json;
  return { folder, mirror, url, out, bundle };
}

const install = async (root, ...more) => (await nodebootJson(['install', '--root', root, ...more])).json;

test('a bundle is an OCI layout of one platform that tar can read, and is the same each time', async (t) => {
  const { folder, mirror, out, bundle } = await setUp(t);
  const digest = mirror.publishImage('docker.io/library/busybox:1');
  const args = ['--arch', 'arm64', '--image', 'busybox:1', '--image', `busybox@${digest}`];
  const result = await bundle(args);
  t.like(result, { arch: 'arm64', sha256: sha256(readFileSync(out)), size: readFileSync(out).length });
  t.like(await bundle(args), { sha256: result.sha256, changed: false });
  t.deepEqual([result.changed, readdirSync(folder)], [true, ['b.tar']]);

  const layout = makeTree(t);
  await execa('tar', ['-xf', out, '-C', layout]);
  const blob = ({ digest, size }) => {
    const bytes = readFileSync(`${layout}/blobs/${digest.replace(':', '/')}`);
    t.deepEqual([`sha256:${sha256(bytes)}`, bytes.length], [digest, size]);
    return bytes.toString();
  };
  t.deepEqual(JSON.parse(readFileSync(`${layout}/oci-layout`)), { imageLayoutVersion: '1.0.0' });
  const { manifests } = JSON.parse(readFileSync(`${layout}/index.json`));
  t.deepEqual(
    manifests.map(({ annotations }) => annotations['io.containerd.image.name']),
    result.images,
  );
  t.deepEqual(result.images.slice(-5), [
    'registry.k8s.io/etcd:3.6.5-0',
    'docker.io/library/busybox:1',
    `docker.io/library/busybox@${digest}`,
    'registry.k8s.io/etcd:3.5.21-0',
    'registry.k8s.io/etcd:3.5.33-0',
  ]);
  for (const entry of manifests) for (const layer of JSON.parse(blob(entry)).layers) t.regex(blob(layer), / arm64$/);
  t.regex(readFileSync(`${layout}/releases/runc.arm64`, 'utf8'), /for arm64/);
  t.deepEqual(
    mirror.requests.filter((path) => path.includes('amd64')),
    [],
  );
});

test('a dry run lists the contents, and contacts nobody', async (t) => {
  const { folder, mirror, bundle } = await setUp(t);
  const { images, software } = await bundle([
    '--dry-run',
    '--runc-version',
    '1.3.0',
    '--image-repository',
    'r.example/k8s',
  ]);
  t.deepEqual([images[0], software[3]], ['r.example/k8s/kube-apiserver:v1.34.3', { name: 'runc', version: '1.3.0' }]);
  t.deepEqual([readdirSync(folder), mirror.requests], [[], []]);
});

test('a file that is no bundle is not replaced, unless it is empty', async (t) => {
  const { out, bundle } = await setUp(t);
  writeFileSync(out, 'notes');
  t.regex((await bundle()).error.message, /a file that is no bundle is there/);
  t.is(readFileSync(out, 'utf8'), 'notes');
  writeFileSync(out, '');
  t.true((await bundle()).ok);
});

test("two runs at once both succeed, and clear away a killed run's parts", async (t) => {
  const { folder, out, bundle } = await setUp(t);
  writeTree(folder, { '.b.tar.nodeboot-parts-99999999/kubelet': 'half' });
  const results = await Promise.all([bundle(), bundle()]);
  t.deepEqual(
    [readdirSync(folder), ...results.map((result) => result.sha256)],
    [['b.tar'], ...Array(2).fill(sha256(readFileSync(out)))],
  );
});

test.serial('a bundle obeys the umask', async (t) => {
  const { out, bundle } = await setUp(t);
  const earlier = process.umask(0o077);
  t.teardown(() => process.umask(earlier));
  await bundle();
  t.is(statSync(out).mode & 0o777, 0o600);
});

test('a failure keeps the file that was there, and leaves no parts', async (t) => {
  const { folder, mirror, out, bundle } = await setUp(t);
  const { sha256: earlier } = await bundle();
  const assertFails = async (args, code, message) => {
    const { error } = await bundle(args);
    t.is(error?.code, code);
    t.regex(error.message, message);
    t.deepEqual([readdirSync(folder), sha256(readFileSync(out))], [['b.tar'], earlier]);
  };
  mirror.publishImage('127.0.0.1:1/listed:1', { arches: ['amd64'] });
  mirror.publishImage('127.0.0.1:1/single:1', { arches: ['amd64'], hasIndex: false });
  await assertFails(
    ['--arch', 'arm64', '--image', '127.0.0.1:1/listed:1'],
    'BUNDLE_UNFIT',
    /not made for linux\/arm64, only for linux\/amd64/,
  );
  await assertFails(
    ['--arch', 'arm64', '--image', '127.0.0.1:1/single:1'],
    'BUNDLE_UNFIT',
    /not made for linux\/arm64/,
  );
  await assertFails(['--image', 'Not An Image'], 'CONFIG_INVALID', /is not the name of an image/);
  await assertFails(['--arch', 'mips'], 'CONFIG_INVALID', /amd64 or arm64/);
  await assertFails(['--kubernetes-version', '1.34.99'], 'DOWNLOAD_NOT_FOUND', /1\.34\.99/);
  await assertFails(['--kubernetes-version', 'stable'], 'USAGE', /No whole version/);
  await assertFails(['--out', `${folder}/absent/b.tar`], 'FILE_ERROR', /there is no folder/);
  await assertFails(['--out', `${folder}/new/`], 'FILE_ERROR', /it names a folder/);
  await assertFails(['--out', folder], 'FILE_ERROR', /no regular file/);
  mirror.files.set(
    `127.0.0.1:1/v2/listed/blobs/sha256:${sha256('127.0.0.1:1/listed:1 amd64')}`,
    Buffer.from('changed'),
  );
  await assertFails(['--image', '127.0.0.1:1/listed:1'], 'CHECKSUM_MISMATCH', /A part of 127\.0\.0\.1:1\/listed:1/);
  mirror.files.set(KUBERNETES('1.34.3', 'kubectl'), Buffer.from('changed'));
  await assertFails([], 'CHECKSUM_MISMATCH', /kubectl has/);
});

test("a private registry gets docker's login for its token, and its blob store gets neither", async (t) => {
  const { mirror, bundle } = await setUp(t);
  const seen = new Set();
  const store = await mirror.serve(t, ({ headers }) => void seen.add(`store ${headers.authorization}`));
  const server = createServer(({ url: path, headers: { authorization, host } }, reply) => {
    const challenge = { 'www-authenticate': `Bearer realm="http://${host}/token",service="lab"` };
    if (path.startsWith('/token')) {
      seen.add(decodeURIComponent(path));
      return authorization === `Basic ${btoa('me:secret')}` ? reply.end('{"token":"t"}') : reply.writeHead(401).end();
    }
    if (authorization !== 'Bearer t') return reply.writeHead(401, challenge).end();
    if (path.includes('/blobs/')) return reply.writeHead(307, { location: `${store}/private${path}` }).end();
    reply.writeHead(mirror.files.has(`private${path}`) ? 200 : 404).end(mirror.files.get(`private${path}`));
  });
  const registry = `127.0.0.1:${await listen(t, server)}`;
  mirror.publishImage('private/team/app:1');
  const env = {
    DOCKER_CONFIG: makeTree(t, {
      '/config.json': JSON.stringify({ auths: { [registry]: { auth: btoa('me:secret') } } }),
    }),
  };

  const { ok, warnings } = await bundle(['--image', `${registry}/team/app:1`], { env });
  t.deepEqual([ok, warnings.slice(1)], [true, [`The registry ${registry} has no TLS, and is read over plain HTTP.`]]);
  t.deepEqual([...seen], ['/token?service=lab&scope=repository:team/app:pull', 'store undefined']);
  t.is((await bundle(['--image', `${registry}/team/app:1`])).error.code, 'DOWNLOAD_REFUSED');
  t.regex(
    (await bundle(['--image', `${registry}/team/app:2`], { env })).error.message,
    /^The image .*app:2 was not found/,
  );
});

test("the identity token of `az acr login` is exchanged for the registry's own", async (t) => {
  const { mirror, bundle } = await setUp(t);
  const forms = [];
  const server = createServer(async (request, reply) => {
    const { url: path, method, headers } = request;
    if (path === '/oauth2/token' && method === 'POST' && headers['content-type'].endsWith('x-www-form-urlencoded')) {
      forms.push(Object.fromEntries(new URLSearchParams(String(Buffer.concat(await request.toArray())))));
      return reply.end('{"access_token":"t"}');
    }
    const challenge = `Bearer realm="http://${headers.host}/oauth2/token",service="acr"`;
    if (headers.authorization !== 'Bearer t') return reply.writeHead(401, { 'www-authenticate': challenge }).end();
    reply.end(mirror.files.get(`private${path}`));
  });
  const registry = `127.0.0.1:${await listen(t, server)}`;
  mirror.publishImage('private/app:1');
  const login = { auth: btoa('00000000-0000-0000-0000-000000000000:'), identitytoken: 'a+b' };
  const env = { DOCKER_CONFIG: makeTree(t, { '/config.json': JSON.stringify({ auths: { [registry]: login } }) }) };
  t.true((await bundle(['--image', `${registry}/app:1`], { env })).ok);
  t.like(forms, [{ grant_type: 'refresh_token', refresh_token: 'a+b', service: 'acr', scope: 'repository:app:pull' }]);
});

test("an object store's 403 leaves an image to its registry, and what only some hosts need is left out", async (t) => {
  const { mirror, out, bundle } = await setUp(t);
  const store = await mirror.serve(t, (_, reply, bytes) => !bytes && reply.writeHead(403).end());
  const server = createServer(({ url }, reply) => reply.end(mirror.files.get(`own${url}`)));
  const registry = `127.0.0.1:${await listen(t, server)}`;
  mirror.publishImage('own/app:1');
  mirror.files.delete(`${STATIC_CONTAINERD()}.sha256sum`);
  mirror.files.delete('registry.k8s.io/v2/etcd/manifests/3.5.33-0');
  const { images, warnings } = await bundle(['--mirror', store, '--image', `${registry}/app:1`]);
  t.deepEqual(images.slice(-2), [`${registry}/app:1`, 'registry.k8s.io/etcd:3.5.21-0']);
  t.regex(
    warnings.join('\n'),
    /goes without registry.k8s.io\/etcd:3.5.33-0[^]*goes without the containerd for a glibc/,
  );
  t.regex((await install(makeTree(t, OLD_GLIBC), '--bundle', out)).error.message, /has no static containerd/);
});

test('a host with an old glibc takes the static containerd of a bundle', async (t) => {
  const { mirror, out, bundle } = await setUp(t);
  await mirror.publishArchive(STATIC_CONTAINERD(), { 'bin/containerd': program('static v2.3.4') });
  await bundle();
  for (const [files, says] of [
    [OLD_GLIBC, /static/],
    [{}, /containerd v/],
  ]) {
    const root = makeTree(t, files);
    await install(root, '--bundle', out);
    t.regex(readFileSync(`${root}/usr/local/bin/containerd`, 'utf8'), says);
  }
});

test('images come through the mirrors of `registries`, each with its own CA and login', async (t) => {
  const { mirror, bundle } = await setUp(t);
  const { ca, ...tls } = await serverCertificate('127.0.0.1');
  const seen = new Set();
  const serve = async (name, login) => {
    const server = createHttpsServer(tls, ({ url, headers: { authorization = '', host } }, reply) => {
      const { pathname, search } = new URL(url, 'https://x');
      if (authorization.startsWith('Basic')) seen.add(`${name} ${atob(authorization.slice(6))}`);
      if (pathname === '/token')
        return reply.writeHead(authorization === `Basic ${btoa(login)}` ? 200 : 401).end('{"token":"t"}');
      if (authorization !== 'Bearer t')
        return reply.writeHead(401, { 'www-authenticate': `Bearer realm="https://${host}/token"` }).end();
      seen.add(name + search);
      reply.writeHead(mirror.files.has(name + pathname) ? 200 : 404).end(mirror.files.get(name + pathname));
    });
    t.teardown(() => server.closeAllConnections());
    return `127.0.0.1:${await listen(t, server)}`;
  };
  const [cache, registry, locked] = [await serve('cache', 'c:1'), await serve('own', 'r:2'), await serve('locked', '')];
  mirror.publishImage('cache/team/cached:1');
  mirror.publishImage('own/app:1');
  const folder = makeTree(t, { '/ca.crt': ca });
  const bundleWith = (registries, ...images) => {
    writeTree(folder, { '/config.yaml': registriesYaml(registries) });
    return bundle(['--config', `${folder}/config.yaml`, ...images.flatMap((image) => ['--image', image])]);
  };
  const registries = {
    [registry]: { mirrors: [`https://${locked}`, `https://${cache}/team`], ca, username: 'r', password: '2' },
    [cache]: { caFile: `${folder}/ca.crt`, username: 'c', password: '1' },
    [locked]: { ca },
  };
  const { ok, warnings } = await bundleWith(registries, `${registry}/cached:1`, `${registry}/app:1`);
  t.true(ok);
  t.regex(warnings[1], new RegExp(`^The mirror https://${locked} does not give .*HTTP 401`));
  t.deepEqual([...seen].sort(), ['cache c:1', `cache?ns=${registry}`, 'own', 'own r:2']);
  // A CA counts for its own host only.
  t.like(await bundleWith({ [cache]: { ca } }, `${registry}/app:1`), { error: { code: 'TLS_UNTRUSTED' } });
});

test('a bundle installs the same tree as the mirror does, from a file or a URL, and asks nobody else', async (t) => {
  const { mirror, url, out, bundle } = await setUp(t);
  const { sha256: hex } = await bundle();
  const [direct, ofFile, ofUrl] = [makeTree(t), makeTree(t), makeTree(t)];
  await install(direct, '--mirror', url, '--kubernetes-version', '1.34.3');
  mirror.files.set('b.tar', readFileSync(out));
  mirror.requests.length = 0;
  const { warnings } = await install(ofFile, '--bundle', out, '--bundle-sha256', hex, '--mirror', url);
  await install(ofUrl, '--bundle', `${url}/b.tar`, '--bundle-sha256', hex.toUpperCase());

  const software = (root) => Object.entries(readTree(root)).filter(([path]) => !/^\/var\/|\.source\.json$/.test(path));
  t.deepEqual([software(ofFile), software(ofUrl)], [software(direct), software(direct)]);
  t.deepEqual([...new Set(mirror.requests)], ['b.tar']);
  t.true(warnings.some((line) => /images are not imported/.test(line)));
});

test('a bundle that is wrong in any way installs nothing', async (t) => {
  const { out, bundle } = await setUp(t);
  await bundle(['--arch', 'arm64']);
  const ofArm = readFileSync(out);
  await bundle();
  const good = readFileSync(out);
  const altered = (from, to) => Buffer.from(good.toString('latin1').replace(from, to), 'latin1');
  const lastBlob = good.lastIndexOf('blobs/sha256/');
  for (const [bytes, more, code, message] of [
    [ofArm, [], 'BUNDLE_UNFIT', /is for arm64, and this host is amd64$/],
    [good, ['--bundle-sha256', 'a'.repeat(64)], 'CHECKSUM_MISMATCH', /and --bundle-sha256 says a{64}$/],
    [good, ['--kubernetes-version', '1.33.4'], 'BUNDLE_UNFIT', /has kubelet 1\.34\.3, and 1\.33\.4 is needed/],
    [good, ['--containerd-version', '2.1.9'], 'BUNDLE_UNFIT', /has containerd 2\.3\.4, and 2\.1\.9 is needed/],
    [good, ['--bundle', `${out}.absent`], 'BUNDLE_UNFIT', /does not exist/],
    [good.subarray(0, lastBlob), [], 'DOWNLOAD_INVALID', /is cut off or damaged: it lacks blobs/],
    [good.subarray(0, lastBlob + 520), [], 'DOWNLOAD_INVALID', /is cut off/],
    [good.subarray(0, lastBlob + 520), ['--bundle-sha256', sha256(good)], 'CHECKSUM_MISMATCH', /--bundle-sha256/],
    [altered('Kubernetes v1.34.3', 'Kubernetes v6.66.6'), [], 'CHECKSUM_MISMATCH', /^releases\/kubelet in /],
    [altered('base amd64', 'evil amd64'), [], 'CHECKSUM_MISMATCH', /^blobs\/sha256/],
    [altered('"version": "1.4.3"', '"version": "../.."'), [], 'BUNDLE_UNFIT', /is no bundle/],
    [altered('"version": 1,', '"version": 2,'), [], 'BUNDLE_UNFIT', /from a newer nodeboot/],
    [gzipSync(good), [], 'BUNDLE_UNFIT', /is no bundle/],
    [Buffer.alloc(0), [], 'BUNDLE_UNFIT', /is no bundle/],
  ]) {
    const root = makeTree(t);
    writeFileSync(out, bytes);
    const { error } = await install(root, '--bundle', out, ...more);
    t.is(error?.code, code, String(message));
    t.regex(error.message, message);
    t.deepEqual(
      readdirSync(root).filter((name) => name !== 'run'),
      [],
    );
  }
});

test('an image is named as containerd names it', (t) => {
  const digest = `sha256:${'a'.repeat(64)}`;
  for (const [given, name] of Object.entries({
    nginx: 'docker.io/library/nginx:latest',
    'calico/node:v3': 'docker.io/calico/node:v3',
    'index.docker.io/nginx:1': 'docker.io/library/nginx:1',
    'localhost/a': 'localhost/a:latest',
    '[::1]:5000/a/b': '[::1]:5000/a/b:latest',
    [`r.example:5000/a:1@${digest}`]: `r.example:5000/a@${digest}`,
  }))
    t.is(parseReference(given).name, name);
  for (const given of ['', 'a//b', 'r.example/../x', 'a:1:2', 'a@sha256:12', 'r.example/a?b'])
    t.throws(() => parseReference(given), { code: 'CONFIG_INVALID' }, given);
});
