import test from 'ava';
import { find } from '../../src/kube/api.ts';
import { applyObject } from '../../src/kube/objects.apply.ts';
import { downloadCerts, generateCertificateKey, uploadCerts } from '../../src/cluster/uploaded-certs.ts';
import { adminAccess } from '../../src/state/admin.ts';
import { systemObject } from '../../src/support/object.ts';
import { silentReporter } from '../../src/support/reporter.ts';
import { fakeWorld } from '../helpers/fake-control-plane.js';

const waiting = { signal: new AbortController().signal, reporter: silentReporter };
const map = (data) => systemObject('v1', 'ConfigMap', 'a', { data });

async function newApi(t) {
  const cp = await fakeWorld(t).machine('cp');
  await cp.init();
  return cp.context().connect(await adminAccess(cp.disk));
}

test.serial('an object is created, left alone, and updated without losing other fields', async (t) => {
  const api = await newApi(t);
  const actions = [];
  for (const data of [{ a: '1' }, { a: '1' }, { b: '2' }])
    actions.push((await applyObject(api, map(data), waiting)).action);
  actions.push((await applyObject(api, map({ c: '3' }), waiting, { isAbsent: true })).action);
  t.deepEqual(actions, ['create', undefined, 'update', 'update']);
  t.deepEqual((await find(api, '/api/v1/namespaces/kube-system/configmaps/a')).data, { a: '1', b: '2', c: '3' });
});

test.serial('uploaded certificates are encrypted, and open with their own key alone', async (t) => {
  const [api, key, files] = [await newApi(t), generateCertificateKey(), { 'ca.key': 'private', 'sa.pub': '' }];
  await t.throwsAsync(downloadCerts(api, key, waiting), { code: 'CERTIFICATE_KEY_REFUSED', message: /no uploaded/ });
  await uploadCerts(api, files, key, waiting);
  const secret = await find(api, '/api/v1/namespaces/kube-system/secrets/kubeadm-certs');
  t.false(Buffer.from(secret.data['ca.key'], 'base64').includes('private'));
  t.deepEqual(await downloadCerts(api, key, waiting), files);
  await t.throwsAsync(downloadCerts(api, generateCertificateKey(), waiting), { message: /does not open/ });
});
