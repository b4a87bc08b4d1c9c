import test from 'ava';
import { planPki } from '../../src/control-plane/pki-plan.ts';
import { completePki } from '../../src/pki/cluster-pki.ts';
import { stagePki } from '../../src/workflows/init/stages.ts';
import { controlPlane } from '../helpers/control-plane.js';

const PKI = '/etc/kubernetes/pki';
const planOf = (input) => planPki(controlPlane({ encryptionAlgorithm: 'ECDSA-P384', ...input }));
const readerOf = (files) => async (path) => files.find((file) => file.path === path)?.content;
const only = (...names) => completePki(planOf(), readerOf([]), (name) => names.includes(name));
const ownersOf = (files) => [...new Set(files.map(({ owner }) => owner))];

async function stagesOf(plan, given) {
  const { first, later } = await stagePki(plan, readerOf(given), 2);
  return Promise.all([first, ...later.map(({ files }) => files)]);
}

test('each stage has what its component needs, and together they are a whole PKI with no key used twice', async (t) => {
  const stages = await stagesOf(planOf(), []);
  t.deepEqual(stages.map(ownersOf), [
    ['ca', 'kubelet.conf'],
    ['etcd-ca', 'etcd-server', 'etcd-peer'],
    ['front-proxy-ca', 'sa', 'apiserver', 'apiserver-kubelet-client', 'front-proxy-client', 'apiserver-etcd-client'],
    ['etcd-healthcheck-client', 'admin.conf', 'super-admin.conf', 'controller-manager.conf', 'scheduler.conf'],
  ]);
  const files = stages.flat();
  t.deepEqual(await completePki(planOf(), readerOf(files), () => true), []);
  const keys = files.flatMap(({ path, content }) =>
    path.endsWith('.key') ? [content] : (/key-data: (.*)/.exec(content) ?? []).slice(1).map(atob),
  );
  t.is(new Set(keys).size, 16);
});

test("the user's CAs and signing key are kept, and an external etcd gets nothing", async (t) => {
  const given = await only('ca', 'front-proxy-ca', 'sa');
  const plan = planOf({ etcd: { external: { endpoints: ['https://etcd.example:2379'] } } });
  const stages = await stagesOf(plan, given);
  t.deepEqual(stages.slice(0, 3).map(ownersOf), [
    ['kubelet.conf'],
    [],
    ['apiserver', 'apiserver-kubelet-client', 'front-proxy-client'],
  ]);
  t.deepEqual(await completePki(plan, readerOf([...given, ...stages.flat()]), () => true), []);
});

test('a fault in a file that the user gave is found by the first stage', async (t) => {
  const brokenCa = ['crt', 'key'].map((kind) => ({ path: `${PKI}/etcd/ca.${kind}`, content: 'junk' }));
  for (const given of [brokenCa, [{ path: `${PKI}/sa.pub`, content: 'alone' }]]) {
    const { first } = await stagePki(planOf(), readerOf(given), 2);
    await t.throwsAsync(first, { code: 'PKI_UNUSABLE' });
  }
});

test('there are no stages with an external CA, or where a credential exists', async (t) => {
  const external = (await only('front-proxy-ca')).filter(({ path }) => path.endsWith('.crt'));
  for (const given of [external, await only('ca', 'scheduler.conf'), [{ path: `${PKI}/apiserver.key`, content: '' }]]) {
    t.is(await stagePki(planOf(), readerOf(given), 2), undefined);
  }
});
