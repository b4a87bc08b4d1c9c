// Enough of an API server for a join, over real TLS on loopback.
import 'reflect-metadata';
import { once } from 'node:events';
import { createPrivateKey, webcrypto } from 'node:crypto';
import { createServer } from 'node:https';
import * as x509 from '@peculiar/x509';
import { signClusterInfo } from '../../src/kube/discovery.observe.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { createCertificate } from '../../src/pki/x509.ts';
import { mergeFields } from '../../src/support/data.ts';
import { toYaml } from '../../src/support/yaml.ts';

export const TOKEN = 'abcdef.0123456789abcdef';
const HOUR = 3_600_000;

async function makePair(template, issuer) {
  const key = await generateKey('ECDSA-P256');
  const dates = { notBefore: new Date(Date.now() - HOUR), notAfter: new Date(Date.now() + 24 * HOUR) };
  return { key, certificate: await createCertificate({ ...dates, ...template }, key, issuer) };
}

export async function sign(ca, csrPem, lifetimeMs = HOUR) {
  const csr = new x509.Pkcs10CertificateRequest(csrPem);
  const algorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
  const der = createPrivateKey(ca.key).export({ type: 'pkcs8', format: 'der' });
  const certificate = await x509.X509CertificateGenerator.create({
    subject: csr.subjectName,
    issuer: new x509.X509Certificate(ca.certificate).subjectName,
    notBefore: new Date(Date.now() - HOUR),
    notAfter: new Date(Date.now() + lifetimeMs),
    publicKey: csr.publicKey,
    extensions: csr.extensions,
    signingKey: await webcrypto.subtle.importKey('pkcs8', der, algorithm, false, ['sign']),
    signingAlgorithm: algorithm,
  });
  return `${certificate.toString('pem')}\n`;
}

/** Tests change the fields of the result to steer it. `intercept` gives true when it has dealt with a request. */
export async function startCluster(t, { caNotBefore } = {}) {
  const ca = await makePair({
    commonName: 'kubernetes',
    isCa: true,
    usages: [],
    ...(caNotBefore && { notBefore: caNotBefore }),
  });
  const serving = await makePair({ commonName: 'api', usages: ['server'], altNames: ['127.0.0.1', 'api.invalid'] }, ca);
  const watchers = new Set();
  const cluster = {
    ca: ca.certificate,
    pin: pinsOf(ca.certificate)[0],
    tokens: [TOKEN],
    requests: [],
    nodes: {},
    csr: 'approve',

    configMaps: {
      'kubelet-config': { kubelet: toYaml({ clusterDNS: ['10.1.0.10'], cgroupDriver: 'cgroupfs', maxPods: 99 }) },
      'kubeadm-config': { ClusterConfiguration: toYaml({ kubernetesVersion: 'v1.34.3' }) },
    },
    intercept: () => false,
    kubeconfig: (user) =>
      toYaml({
        clusters: [
          { name: '', cluster: { server: cluster.server, 'certificate-authority-data': btoa(ca.certificate) } },
        ],
        ...(user && { users: [{ name: 'u', user }] }),
      }),
    /** A node's certificate and key in one PEM. */
    issue: async (name, notAfter) =>
      Object.values(await makePair({ commonName: `system:node:${name}`, usages: ['client'], notAfter }, ca)).join(''),
    setNode(name, node) {
      cluster.nodes[name] = node;
      for (const send of watchers) send(name, node);
    },
  };

  let csr;
  async function route(request, response, body) {
    const { pathname, searchParams } = new URL(request.url, 'https://api');
    const name = pathname.split('/').at(-1);
    const send = (status, value) => response.writeHead(status).end(JSON.stringify(value));
    const event = (object) => response.write(`${JSON.stringify({ type: 'MODIFIED', object })}\n`);
    if (name === 'cluster-info') {
      const kubeconfig = cluster.kubeconfig();
      const signatures = cluster.tokens.map((token) => [
        `jws-kubeconfig-${token.slice(0, 6)}`,
        signClusterInfo(kubeconfig, token),
      ]);
      return send(200, { data: { kubeconfig, ...Object.fromEntries(signatures) } });
    }
    const token = request.headers.authorization?.replace('Bearer ', '');
    if (!request.socket.authorized && !cluster.tokens.includes(token)) return send(401, { message: 'Unauthorized' });
    if (cluster.configMaps[name]) return send(200, { data: cluster.configMaps[name] });

    if (name === 'certificatesigningrequests' && request.method === 'POST') {
      csr = atob(body.spec.request);
      return send(201, { metadata: { name: 'csr-x1', resourceVersion: '1' } });
    }
    if (searchParams.has('watch')) response.writeHead(200).flushHeaders();
    if (name === 'certificatesigningrequests') {
      if (cluster.csr === 'deny') event({ status: { conditions: [{ type: 'Denied', message: 'not today' }] } });
      if (cluster.csr === 'approve') event({ status: { certificate: btoa(await sign(ca, csr)) } });
      return;
    }
    if (name === 'nodes') {
      const watched = searchParams.get('fieldSelector').split('=')[1];
      const watcher = (changed, node) => changed === watched && node && event(node);
      watchers.add(watcher);
      response.on('close', () => watchers.delete(watcher));
      return watcher(watched, cluster.nodes[watched]);
    }
    if (!pathname.startsWith('/api/v1/nodes/') || !cluster.nodes[name])
      return send(404, { message: `${name} not found` });
    if (request.method === 'PATCH') cluster.setNode(name, mergeFields(cluster.nodes[name], body));
    send(200, cluster.nodes[name]);
  }

  const tls = {
    cert: serving.certificate,
    key: serving.key,
    ca: ca.certificate,
    requestCert: true,
    rejectUnauthorized: false,
  };
  const server = createServer(tls, async (request, response) => {
    const text = Buffer.concat(await request.toArray().catch(() => [])).toString();
    const body = text && JSON.parse(text);
    cluster.requests.push({ method: request.method, url: request.url, headers: request.headers, body });
    if (!cluster.intercept(request, response)) await route(request, response, body);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cluster.port = server.address().port;
  cluster.endpoint = `127.0.0.1:${cluster.port}`;
  cluster.server = `https://${cluster.endpoint}`;
  cluster.joinOptions = {
    ENDPOINT: cluster.endpoint,
    '--token': TOKEN,
    '--discovery-token-ca-cert-hash': [cluster.pin],
  };
  cluster.stop = () => void server.close().closeAllConnections();
  cluster.resume = () => once(server.listen(cluster.port, '127.0.0.1'), 'listening');
  t.teardown(cluster.stop);
  return cluster;
}
