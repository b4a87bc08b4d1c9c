import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { argsOf, etcdMembers, kubeadm, succeed } from '../helpers/control-plane-lab.js';
import { removeHosts, startHost, untilReady } from '../helpers/lab.js';
import { stage, upgradeByKubeadm } from '../helpers/upgrade-lab.js';

test.after.always(removeHosts);

const version = '1.33.4';
const NAMES = ['ca', 'etcd/ca', 'apiserver', 'etcd/peer'];

const certificateOf = async (host, name) => new X509Certificate(await host.read(`/etc/kubernetes/pki/${name}.crt`));
const kindsOf = (host) =>
  Promise.all(NAMES.map(async (name) => (await certificateOf(host, name)).publicKey.asymmetricKeyType));

test('kubeadm joins, renews and upgrades a cluster whose leaves are ECDSA, and nothing is reissued for its kind', async (t) => {
  const cp = await startHost('cp', 10, { version });
  const made = await succeed(cp, `init --control-plane-endpoint ${cp.address}:6443 --upload-certs --wait ready`);
  t.deepEqual(await kindsOf(cp), ['rsa', 'rsa', 'ec', 'ec']);

  const cp2 = await startHost('cp2', 11, { version, units: true });
  await kubeadm(cp2, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  await untilReady(cp, cp2);
  t.deepEqual(await etcdMembers(cp), ['cp', 'cp2']);
  t.deepEqual(await kindsOf(cp2), ['rsa', 'rsa', 'rsa', 'rsa']);
  const { changes } = await succeed(cp2, 'join --control-plane');
  t.deepEqual(
    changes.filter(({ target }) => target.startsWith('/etc/kubernetes/')),
    [],
  );
  await succeed(cp2, 'reset --force');
  await cp2.remove();
  await cp.kubectl('delete node cp2');

  const before = await certificateOf(cp, 'apiserver');
  await cp.sh('kubeadm certs renew apiserver');
  const renewed = await certificateOf(cp, 'apiserver');
  t.not(renewed.serialNumber, before.serialNumber);
  await succeed(cp, 'init');
  t.is((await certificateOf(cp, 'apiserver')).serialNumber, renewed.serialNumber);

  await stage(cp);
  await upgradeByKubeadm(cp);
  t.regex(await cp.kubectl('version'), /Server Version: v1\.34\.3/);
  t.truthy(await untilReady(cp, cp));
});
