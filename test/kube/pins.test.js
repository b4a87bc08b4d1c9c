import { once } from 'node:events';
import { createServer } from 'node:https';
import test from 'ava';
import { discoverByToken, signClusterInfo } from '../../src/kube/discovery.observe.ts';
import { discoverByFile } from '../../src/kube/file-discovery.observe.ts';
import { connectOverHttps } from '../../src/kube/https.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { createCertificate } from '../../src/pki/x509.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { TOKEN } from '../helpers/fake-cluster.js';

async function makePair(template, issuer) {
  const key = await generateKey('ECDSA-P256');
  const dates = { notBefore: new Date(Date.now() - 3_600_000), notAfter: new Date(Date.now() + 3_600_000) };
  return { key, certificate: await createCertificate({ ...dates, usages: [], ...template }, key, issuer) };
}

const makeCa = (commonName, issuer) => makePair({ commonName, isCa: true }, issuer);
const [real, second] = await Promise.all([makeCa('kubernetes'), makeCa('kubernetes')]);
const intermediate = await makeCa('intermediate', real);
const bundleOf = (...cas) => cas.map(({ certificate }) => certificate).join('');

/** Publishes the bundle `ca`, with a certificate from `signer`. */
async function serve(t, signer, ca, { status = 200 } = {}) {
  const { key, certificate } = await makePair(
    { commonName: 'api', usages: ['server'], altNames: ['127.0.0.1'] },
    signer,
  );
  const listener = createServer({ key, cert: certificate }, (_, response) => {
    const kubeconfig = toYaml({
      clusters: [{ name: '', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    });
    const data = { kubeconfig, 'jws-kubeconfig-abcdef': signClusterInfo(kubeconfig, TOKEN) };
    response.writeHead(status).end(JSON.stringify({ data }));
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => void listener.close().closeAllConnections());
  const endpoint = `127.0.0.1:${listener.address().port}`;
  const server = `https://${endpoint}`;
  return { endpoint, server, ca };
}

const WAYS = {
  token: ({ endpoint }, pins, ...rest) => discoverByToken({ endpoint, token: TOKEN, pins }, ...rest),
  file: ({ server, ca }, pins, ...rest) => discoverByFile({ server, ca }, pins, ...rest),
};

async function trustedBy(way, served, pinned, warn = () => {}) {
  const waiting = { signal: new AbortController().signal, reporter: { step() {}, warn } };
  const { api, cluster } = await WAYS[way](served, pinsOf(bundleOf(...pinned)), connectOverHttps({}), waiting);
  api.close();
  return cluster.ca;
}

for (const way of Object.keys(WAYS)) {
  test(`by ${way}: a server whose certificate is from a second CA beside the pinned one is refused`, async (t) => {
    for (const ca of [bundleOf(real, second), bundleOf(second, real)])
      await t
        .throwsAsync(trustedBy(way, await serve(t, second, ca), [real]), { code: 'CA_PIN_MISMATCH' })
        .then((error) => t.is(error.exitCode, 5));
  });

  test(`by ${way}: a second CA in another kind of PEM block is not trusted`, async (t) => {
    for (const kind of ['TRUSTED CERTIFICATE', 'X509 CERTIFICATE']) {
      const ca = real.certificate + second.certificate.replaceAll('CERTIFICATE', kind);
      t.like(await t.throwsAsync(trustedBy(way, await serve(t, second, ca), [real])), { exitCode: 5 });
    }
  });

  test(`by ${way}: a client certificate from the pinned CA vouches for nobody`, async (t) => {
    const client = await makePair({ commonName: 'system:node:a', usages: ['client'] }, real);
    const served = await serve(t, client, bundleOf(real, client));
    t.like(await t.throwsAsync(trustedBy(way, served, [real])), { exitCode: 5 });
  });

  test(`by ${way}: in a rotation, the node trusts both CAs`, async (t) => {
    const ca = bundleOf(second, real);
    t.is(await trustedBy(way, await serve(t, real, ca), [real]), ca);
    t.is(await trustedBy(way, await serve(t, second, ca), [real, second]), ca);
  });

  test(`by ${way}: the pin may be an intermediate CA's or its root's`, async (t) => {
    const ca = bundleOf(intermediate, real);
    for (const pinned of [intermediate, real])
      t.is(await trustedBy(way, await serve(t, intermediate, ca), [pinned]), ca);
    const alone = await serve(t, intermediate, intermediate.certificate);
    t.is(await trustedBy(way, alone, [intermediate]), intermediate.certificate);
  });
}

test("a file's second CA is dropped when neither a pin nor the cluster vouches for it", async (t) => {
  const served = await serve(t, real, bundleOf(real, second), { status: 403 });
  const warnings = [];
  t.is(await trustedBy('file', served, [real], (line) => warnings.push(line)), real.certificate);
  t.regex(warnings.join(), /will not trust/);
  t.is(await trustedBy('file', served, []), served.ca);
});
