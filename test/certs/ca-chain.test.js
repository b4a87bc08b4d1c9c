import test from 'ava';
import { issue } from '../../src/pki/cluster-pki.ts';
import { parseCertificates } from '../../src/pki/inspect.ts';
import { generateKey } from '../../src/pki/keys.ts';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld } from '../helpers/fake-control-plane.js';
import { APPLY, manifest, succeed } from '../helpers/fake-upgrade.js';

const PKI = '/etc/kubernetes/pki';
const MANAGER = 'kube-controller-manager';

async function makeCa(commonName, issuer) {
  const key = await generateKey('ECDSA-P256');
  return { key, certificate: await issue({ commonName, usages: [], isCa: true }, key, 3e11, issuer) };
}

/** Its controller manager exits on a signing file with several certificates, as the real one does. */
async function strictMachine(world, name) {
  const machine = await world.machine(name, { kubeletVersion: '1.33.4' });
  machine.podError = (_, words) => {
    const path = words.find((word) => word.startsWith('--cluster-signing-cert-file='))?.split('=')[1];
    const count = path ? parseCertificates(machine.read(path)).length : 1;
    return count !== 1 && `error reading CA cert file "${path}": expected 1 certificate, found ${count}`;
  };
  return machine;
}

test.serial(
  'with an intermediate CA and its root in ca.crt, the controller managers sign with the first',
  async (t) => {
    const world = fakeWorld(t);
    const root = await makeCa('root');
    const { key, certificate } = await makeCa('intermediate', root);
    const chain = certificate + root.certificate;
    const cp1 = await strictMachine(world, 'cp1');
    cp1.write({ [`${PKI}/ca.crt`]: chain, [`${PKI}/ca.key`]: key });
    await cp1.init(JOINABLE);
    const cp2 = await strictMachine(world, 'cp2');
    await cp2.join(AS_CONTROL_PLANE);
    await world.settle();
    for (const cp of [cp1, cp2]) {
      t.deepEqual([cp.read(`${PKI}/ca-signing.crt`), cp.read(`${PKI}/ca.crt`)], [certificate, chain]);
      t.deepEqual((await succeed(cp, 'status')).problems, []);
    }
    t.false((await cp1.init(JOINABLE)).changed);
    await succeed(cp1, APPLY);
    t.true(cp1.pods.running(MANAGER).isUp());
  },
);

test.serial('init repairs a control plane whose manifest signs with the whole of such a ca.crt', async (t) => {
  const world = fakeWorld(t);
  const cp1 = await strictMachine(world, 'cp1');
  await cp1.init(JOINABLE);
  t.regex(cp1.read(manifest(MANAGER)), /cluster-signing-cert-file=\S*\/ca.crt/);
  cp1.write({ [`${PKI}/ca.crt`]: cp1.read(`${PKI}/ca.crt`) + (await makeCa('other')).certificate });
  cp1.remove('/var/lib/nodeboot/written');
  await cp1.init(JOINABLE);
  await world.settle();
  t.regex(cp1.read(manifest(MANAGER)), /cluster-signing-cert-file=\S*\/ca-signing.crt/);
  t.true(cp1.pods.running(MANAGER).isUp());
});
