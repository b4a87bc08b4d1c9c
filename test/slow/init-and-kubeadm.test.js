import test from 'ava';
import {
  argsOf,
  describeCluster,
  etcdMembers,
  kubeadm,
  processesOf,
  succeed,
  writeRichConfig,
} from '../helpers/control-plane-lab.js';
import { removeHosts, startHost, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

let cp;

test('one config gives the same manifests, certificates, RBAC and add-ons with either tool', async (t) => {
  cp = await startHost('cp', 10, { units: true });
  await succeed(cp, await writeRichConfig(cp, '1.34.3'));
  const ours = await describeCluster(cp);
  t.regex(await cp.read('/var/lib/kubelet/config.yaml'), /^maxPods: 77$/m);

  cp = await startHost('cp', 10, { units: true });
  await kubeadm(cp, await writeRichConfig(cp, '1.34.3'));
  t.deepEqual(ours, await describeCluster(cp));
});

test("init adopts kubeadm's control plane without restarting a component", async (t) => {
  const components = async () => (await processesOf(cp)).replace(/\d+ kubelet\n?/, '').trim();
  const before = await components();
  const { changes } = await succeed(cp, 'init --patches /srv/patches');
  t.deepEqual(
    changes.filter(({ target }) => /kubernetes\/|kube-system/.test(target)),
    [],
  );
  t.is(await components(), before);
  t.false((await succeed(cp, 'init --patches /srv/patches')).changed);
});

test("a control plane joins kubeadm's cluster, and leaves it with a reset", async (t) => {
  const key = (await cp.sh('kubeadm init phase upload-certs --upload-certs --config /srv/cluster.yaml'))
    .split('\n')
    .at(-1);
  const command = await cp.sh(`kubeadm token create --print-join-command --certificate-key ${key}`);
  const second = await startHost('cp2', 11);
  await second.sh(`echo ${cp.address} cp >>/etc/hosts`);
  await succeed(second, `join ${argsOf(command)}`);
  t.is((await untilReady(cp, second)).metadata.labels['node-role.kubernetes.io/control-plane'], '');
  t.deepEqual(await etcdMembers(cp), ['cp', 'cp2']);

  await succeed(second, 'reset --force');
  t.deepEqual(await etcdMembers(cp), ['cp']);
  await cp.kubectl('delete node cp2');
});
