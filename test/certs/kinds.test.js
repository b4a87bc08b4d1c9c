import { X509Certificate, createPrivateKey } from 'node:crypto';
import { rmSync } from 'node:fs';
import test from 'ava';
import { selectPhases } from '../../src/config/phases.ts';
import { isSignedBy } from '../../src/pki/cluster-pki.ts';
import { pkiResources } from '../../src/control-plane/pki.render.ts';
import { controlPlane } from '../helpers/control-plane.js';
import { converge } from '../helpers/engine.js';
import { fakeMachine } from '../helpers/fake-host.js';

const PKI = '/etc/kubernetes/pki';
const ADMIN = '/etc/kubernetes/admin.conf';

/** Completes a machine's PKI, and gives the paths that it wrote. */
async function complete(machine, input = {}, phase) {
  const node = controlPlane({ encryptionAlgorithm: 'ECDSA-P256', ...input });
  const resources = pkiResources({ node, host: {}, existing: {} });
  const { changes } = await converge(machine.context(), resources, { phases: selectPhases('init', phase) });
  return changes.map(({ target }) => target);
}

async function withPki(t, input) {
  const machine = await fakeMachine(t);
  return Object.assign(machine, { made: await complete(machine, input) });
}

const withSans = (...certSANs) => ({ apiServer: { certSANs } });

test('makes every file once, with no key used twice', async (t) => {
  const machine = await withPki(t);
  t.is(machine.made.length, 27);
  t.true(isSignedBy(machine.read(`${PKI}/etcd/peer.crt`), machine.read(`${PKI}/etcd/ca.crt`)));
  t.false(isSignedBy(machine.read(`${PKI}/etcd/peer.crt`), machine.read(`${PKI}/ca.crt`)));
  const keys = machine.made.flatMap((path) =>
    path.endsWith('.key') ? [machine.read(path)] : (/key-data: (.*)/.exec(machine.read(path)) ?? []).slice(1).map(atob),
  );
  t.is(new Set(keys).size, 16);
  t.deepEqual(await complete(machine), []);
});

test('finishes from any point at which writing stopped, with the keys of the CAs that were written', async (t) => {
  const whole = await withPki(t);
  for (let count = 1; count < whole.made.length; count++) {
    const files = Object.fromEntries(whole.made.slice(0, count).map((path) => [path, whole.read(path)]));
    const machine = await fakeMachine(t, { files, runtime: false });
    await complete(machine);
    t.is(machine.read(`${PKI}/ca.key`), whole.read(`${PKI}/ca.key`));
    t.deepEqual(await complete(machine), []);
  }
});

test('a new SAN reissues that certificate alone, for the same key and with the names that it had', async (t) => {
  const machine = await withPki(t, withSans('earlier.example'));
  const input = withSans('*.api.example', 'FD00:0::7');
  t.deepEqual(await complete(machine, input), [`${PKI}/apiserver.crt`]);
  const certificate = new X509Certificate(machine.read(`${PKI}/apiserver.crt`));
  t.truthy(certificate.checkHost('a.api.example') && certificate.checkHost('earlier.example'));
  t.deepEqual(await complete(machine, input), []);
});

test("a kubeconfig keeps its owner's server and token", async (t) => {
  const machine = await withPki(t);
  const own = machine.read(ADMIN).replace(/server: .*/, 'server: https://127.0.0.1:6443');
  for (const text of [own, own.replace(/client-certificate-data: .*\n.*/, 'token: mine')]) {
    machine.write({ [ADMIN]: text });
    await complete(machine);
    t.is(machine.read(ADMIN), text);
  }
});

test('an external CA needs everything that it signs to be in place', async (t) => {
  const machine = await withPki(t);
  rmSync(`${machine.root}${PKI}/ca.key`);
  t.deepEqual(await complete(machine), []);
  await t.throwsAsync(complete(machine, withSans('a.example')), { message: /lacks the name a\.example/ });
  rmSync(`${machine.root}/etc/kubernetes/scheduler.conf`);
  await t.throwsAsync(complete(machine), { code: 'PKI_UNUSABLE', message: /scheduler\.conf is missing.*ca\.key/ });
});

test('never replaces what another CA signed, nor a CA that does not fit its key', async (t) => {
  const [machine, other] = [await withPki(t), await withPki(t)];
  for (const [path, message] of [
    [`${PKI}/apiserver.crt`, /apiserver\.crt is not signed by/],
    [ADMIN, /admin\.conf is not signed by/],
    [`${PKI}/ca.key`, /ca\.key is not the key of/],
  ]) {
    const own = machine.read(path);
    machine.write({ [path]: other.read(path) });
    await t.throwsAsync(complete(machine), { message });
    machine.write({ [path]: own });
  }
});

test('a fault in a file that the user gave is found before anything is written', async (t) => {
  for (const [name, message] of [
    ['etcd/ca.crt', /not the certificate of a CA/],
    ['sa.key', /sa\.key is not a private key/],
    ['sa.pub', /has no .*sa\.key beside it/],
  ]) {
    const machine = await fakeMachine(t, { files: { [`${PKI}/${name}`]: 'text' } });
    const before = machine.snapshot();
    await t.throwsAsync(complete(machine), { code: 'PKI_UNUSABLE', message });
    t.deepEqual(machine.snapshot(), before);
  }
});

test('one credential alone needs its CA to exist', async (t) => {
  await t.throwsAsync(complete(await fakeMachine(t), {}, 'certs/apiserver'), { message: /needs the CA/ });
});

test('an external etcd gets no certificates', async (t) => {
  const { made } = await withPki(t, { etcd: { external: { endpoints: ['https://e.example'] } } });
  t.notRegex(made.join(), /etcd/);
});

const keyTypesOf = (machine) =>
  ['ca', 'etcd/ca', 'sa', 'apiserver', 'etcd/server'].map(
    (name) => createPrivateKey(machine.read(`${PKI}/${name}.key`)).asymmetricKeyType,
  );

test('with no algorithm named, leaves are ECDSA under RSA CAs, and naming one later reissues nothing', async (t) => {
  const machine = await withPki(t, { encryptionAlgorithm: undefined });
  t.deepEqual(keyTypesOf(machine), ['rsa', 'rsa', 'rsa', 'ec', 'ec']);
  t.deepEqual(await complete(machine, { encryptionAlgorithm: 'RSA-2048' }), []);
});

for (const [why, input] of Object.entries({
  'RSA is named': { encryptionAlgorithm: 'RSA-2048' },
  'cipher suites are named': { etcd: { local: { extraArgs: [{ name: 'cipher-suites', value: 'TLS_ECDHE_RSA' }] } } },
  'the cluster could not store the choice': { kubernetesVersion: '1.30.3' },
})) {
  test(`leaves are RSA where ${why}`, (t) => {
    const resources = pkiResources({ node: controlPlane(input), host: {}, existing: {} });
    const others = resources.filter(({ algorithm }) => algorithm !== 'RSA-2048').map(({ id }) => id);
    t.deepEqual(others, ['/etc/kubernetes/kubelet.conf']);
  });
}
