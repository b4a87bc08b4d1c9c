import 'reflect-metadata';
import { webcrypto } from 'node:crypto';
import * as x509 from '@peculiar/x509';
import test from 'ava';
import { approveServingCertificates } from '../../src/certs/serving-approver.apply.ts';
import { CONTROL_PLANE_ROLE } from '../../src/kube/objects.ts';
import { mergeFields } from '../../src/support/data.ts';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from '../helpers/fake-control-plane.js';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const RULES = { dnsNamePattern: '.*', ipPrefixes: ['10.0.0.0/8'], skipDnsLookup: true };

/** cp1 at 10.0.0.11 approves. cp2 at 10.0.0.12 serves, and is as it is before its Node has the label. */
async function approvingCluster(t) {
  const world = fakeWorld(t);
  const [cp1, cp2] = [await world.machine('cp1'), await world.machine('cp2')];
  await cp1.init(JOINABLE, { NodebootConfiguration: { daemon: { approveServingCertificates: RULES } } });
  await cp2.join(AS_CONTROL_PLANE);
  const api = await cp1.api();
  api.put('/api/v1/namespaces/default/services/kubernetes', { spec: { clusterIP: '10.96.0.1' } });
  const patchCp2 = (patch) => api.put('/api/v1/nodes/cp2', mergeFields(api.get('/api/v1/nodes/cp2'), patch));
  const label = (value) => patchCp2({ metadata: { labels: { [CONTROL_PLANE_ROLE]: value } } });
  label(null);
  const end = new AbortController();
  const approving = cp1.run((context) => approveServingCertificates({ ...context, signal: end.signal }));
  t.teardown(() => (end.abort(), approving.catch(() => {})));

  /** Gives a function that tells the decision, a few seconds later. */
  async function request(node, address) {
    const signingAlgorithm = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
    const keys = await webcrypto.subtle.generateKey(signingAlgorithm, false, ['sign', 'verify']);
    const extensions = [
      new x509.SubjectAlternativeNameExtension([
        { type: 'dns', value: node },
        { type: 'ip', value: address },
      ]),
    ];
    const subject = `O=system:nodes, CN=system:node:${node}`;
    const pem = await x509.Pkcs10CertificateRequestGenerator.create({
      name: subject,
      keys,
      signingAlgorithm,
      extensions,
    });
    const name = `${node}-${address}`;
    const spec = {
      request: btoa(pem.toString('pem')),
      signerName: 'kubernetes.io/kubelet-serving',
      username: `system:node:${node}`,
      groups: ['system:nodes'],
      usages: ['server auth'],
    };
    api.put(`${REQUESTS}/${name}`, { metadata: { name, creationTimestamp: new Date().toISOString() }, spec });
    return async () => (await pass(3000), api.get(`${REQUESTS}/${name}`).status?.conditions[0].type ?? 'Pending');
  }
  return { cp2, label, patchCp2, request };
}

test.serial(
  "a joining control plane's request waits for its label, and a worker's for that address is then denied",
  async (t) => {
    const { label, request } = await approvingCluster(t);
    const [own, greedy] = [await request('cp2', '10.0.0.12'), await request('w1', '10.0.0.12')];
    t.is(await (await request('w1', '10.0.0.20'))(), 'Approved');
    for (const address of ['10.0.0.11', '10.96.0.1']) t.is(await (await request('w1', address))(), 'Denied');
    t.deepEqual([await own(), await greedy()], ['Pending', 'Pending']);
    label('');
    t.deepEqual([await own(), await greedy()], ['Approved', 'Denied']);
  },
);

test.serial('a worker does not get the address of an API server that has gone down', async (t) => {
  const { cp2, label, patchCp2, request } = await approvingCluster(t);
  const early = await request('w1', '10.0.0.12');
  t.is(await early(), 'Pending');
  cp2.podError = (name) => (name === 'kube-apiserver' ? 'Error: down' : undefined);
  cp2.pods.running('kube-apiserver').exit(1, 'Error: down');
  t.is(await early(), 'Pending');
  patchCp2({ status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
  label('');
  const late = await request('w2', '10.0.0.12');
  t.deepEqual([await early(), await late()], ['Pending', 'Pending']);
  await pass(21 * 60_000);
  t.deepEqual([await early(), await late()], ['Denied', 'Denied']);
});
