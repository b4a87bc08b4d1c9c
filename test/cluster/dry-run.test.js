import test from 'ava';
import { find } from '../../src/cluster/api.ts';
import { applyObject } from '../../src/cluster/apply.ts';
import { API_SERVICE_PATH, createDryRunApi } from '../../src/cluster/dry-run.ts';
import { downloadCerts, generateCertificateKey, uploadCerts } from '../../src/cluster/uploaded-certs.ts';
import { systemObject } from '../../src/support/object.ts';
import { silentReporter } from '../../src/support/reporter.ts';

const waiting = { signal: new AbortController().signal, reporter: silentReporter };
const newApi = (real) => createDryRunApi({ nodeName: 'cp', serviceAddress: '10.96.0.1', real });
const map = (data) => systemObject('v1', 'ConfigMap', 'a', { data });
const MAP_PATH = '/api/v1/namespaces/kube-system/configmaps/a';

test('answers for the Service, this Node and the system:nodes binding, and records every other call', async (t) => {
  const api = newApi();
  t.is((await find(api, API_SERVICE_PATH)).spec.clusterIP, '10.96.0.1');
  t.is((await find(api, '/api/v1/nodes/cp')).metadata.labels['kubernetes.io/hostname'], 'cp');
  t.is(await find(api, '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:nodes'), undefined);
  t.deepEqual(api.calls, []);
  t.is(await find(api, '/api/v1/nodes/other'), undefined);
  t.deepEqual(api.calls, [{ method: 'GET', path: '/api/v1/nodes/other' }]);
});

test('an object is created, left alone, and updated without losing other fields', async (t) => {
  const api = newApi();
  const actions = [];
  for (const data of [{ a: '1' }, { a: '1' }, { b: '2' }])
    actions.push((await applyObject(api, map(data), waiting)).action);
  t.deepEqual(actions, ['create', undefined, 'update']);
  t.deepEqual((await find(api, MAP_PATH)).data, { a: '1', b: '2' });
});

test('a real cluster is read and never written', async (t) => {
  const real = newApi();
  await applyObject(real, map({ a: '1' }), waiting);
  t.is((await applyObject(newApi(real), map({ a: '2' }), waiting)).action, 'update');
  t.deepEqual((await find(real, MAP_PATH)).data, { a: '1' });
});

test('uploaded certificates are encrypted, and open with their own key alone', async (t) => {
  const [api, key, files] = [newApi(), generateCertificateKey(), { 'ca.key': 'private', 'sa.pub': '' }];
  await t.throwsAsync(downloadCerts(api, key, waiting), { code: 'CERTIFICATE_KEY_REFUSED', message: /no uploaded/ });
  const [, secret] = await uploadCerts(api, files, key, waiting);
  t.false(Buffer.from(secret.data['ca.key'], 'base64').includes('private'));
  t.deepEqual(await downloadCerts(api, key, waiting), files);
  await t.throwsAsync(downloadCerts(api, generateCertificateKey(), waiting), { message: /does not open/ });
});
