import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { planPki } from '../../src/control-plane/pki-plan.ts';
import { completePki, isSignedBy } from '../../src/pki/cluster-pki.ts';
import { controlPlane } from '../helpers/control-plane.js';

const PKI = '/etc/kubernetes/pki';

/** Completes the PKI in `disk`, and gives the paths that it wrote. */
async function complete(disk, input = {}, wanted = () => true) {
  const plan = planPki(controlPlane({ encryptionAlgorithm: 'ECDSA-P256', ...input }));
  const files = await completePki(plan, async (path) => disk.get(path), wanted);
  for (const { path, content } of files) disk.set(path, content);
  return files.map(({ path }) => path);
}

async function fullDisk(input) {
  const disk = new Map();
  await complete(disk, input);
  return disk;
}

test('makes every file once', async (t) => {
  const disk = await fullDisk();
  t.is(disk.size, 27);
  t.true(isSignedBy(disk.get(`${PKI}/etcd/peer.crt`), disk.get(`${PKI}/etcd/ca.crt`)));
  t.false(isSignedBy(disk.get(`${PKI}/etcd/peer.crt`), disk.get(`${PKI}/ca.crt`)));
  t.deepEqual(await complete(disk), []);
});

test('finishes from any point at which writing stopped, with the keys of the CAs that were written', async (t) => {
  const files = [...(await fullDisk())];
  for (let count = 1; count < files.length; count++) {
    const disk = new Map(files.slice(0, count));
    await complete(disk);
    t.is(disk.get(`${PKI}/ca.key`), new Map(files).get(`${PKI}/ca.key`));
    t.deepEqual(await complete(disk), []);
  }
});

test('a new SAN reissues that certificate alone, for the same key', async (t) => {
  const disk = await fullDisk();
  const key = disk.get(`${PKI}/apiserver.key`);
  const input = { apiServer: { certSANs: ['*.api.example', 'FD00:0::7'] } };
  t.deepEqual(await complete(disk, input), [`${PKI}/apiserver.key`, `${PKI}/apiserver.crt`]);
  t.is(disk.get(`${PKI}/apiserver.key`), key);
  t.truthy(new X509Certificate(disk.get(`${PKI}/apiserver.crt`)).checkHost('a.api.example'));
  t.deepEqual(await complete(disk, input), []);
});

test('an external CA needs everything that it signs to be in place', async (t) => {
  const disk = await fullDisk();
  disk.delete(`${PKI}/ca.key`);
  t.deepEqual(await complete(disk), []);
  await t.throwsAsync(complete(disk, { apiServer: { certSANs: ['a.example'] } }), {
    message: /lacks the name a\.example/,
  });
  disk.delete('/etc/kubernetes/scheduler.conf');
  await t.throwsAsync(complete(disk), { code: 'PKI_UNUSABLE', message: /scheduler\.conf is missing.*ca\.key/ });
});

test('never replaces what another CA signed, nor a CA that does not fit its key', async (t) => {
  const [disk, other] = [await fullDisk(), await fullDisk()];
  const swapped = (file) => new Map([...disk, [file, other.get(file)]]);
  await t.throwsAsync(complete(swapped(`${PKI}/apiserver.crt`)), { message: /apiserver\.crt is not signed by/ });
  await t.throwsAsync(complete(swapped('/etc/kubernetes/admin.conf')), { message: /admin\.conf is not signed by/ });
  await t.throwsAsync(complete(swapped(`${PKI}/ca.key`)), { message: /ca\.key is not the key of/ });
  await t.throwsAsync(complete(new Map([[`${PKI}/ca.crt`, 'text']])), { message: /not the certificate of a CA/ });
  await t.throwsAsync(complete(new Map([[`${PKI}/sa.key`, 'text']])), { message: /sa\.key is not a private key/ });
});

test('one credential alone needs its CA to exist', async (t) => {
  await t.throwsAsync(
    complete(new Map(), {}, (name) => name === 'apiserver'),
    { message: /needs the CA/ },
  );
});

test('an external etcd gets no certificates', async (t) => {
  const disk = await fullDisk({ etcd: { external: { endpoints: ['https://e.example'] } } });
  t.notRegex([...disk.keys()].join(), /etcd/);
});
