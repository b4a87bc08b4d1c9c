// Hosts and settings with which kubeadm works.
import test from 'ava';
import { argList, configText } from '../helpers/config-text.js';
import { argsOf, processesOf, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { removeHosts, startHost, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

let cp;
let joinCommand;

test('a controller manager that exits after it was healthy fails the init, which is undone', async (t) => {
  await removeHosts();
  cp = await startHost('cp', 10);
  const controllerManager = { extraArgs: argList({ 'cluster-signing-cert-file': '/etc/kubernetes/pki/absent' }) };
  await cp.write('/srv/bad.yaml', configText({ Cluster: { controllerManager } }));
  const changed = await watchFiles(cp);
  const { exitCode, json } = await cp.nodeboot('init --config /srv/bad.yaml');
  t.is(exitCode, 6);
  t.regex(json.error.message, /kube-controller-manager[^]*\/absent/);
  t.deepEqual(await changed(), []);
  t.is(await processesOf(cp), '');
});

test("an API server may advertise a NAT's address", async (t) => {
  const Cluster = {
    controlPlaneEndpoint: `${cp.address}:6443`,
    apiServer: { extraArgs: argList({ 'advertise-address': '10.77.0.200' }) },
    scheduler: { extraArgs: argList({ 'bind-address': '0.0.0.0' }) },
  };
  await cp.write('/srv/nat.yaml', configText({ Cluster }));
  ({ joinCommand } = await succeed(cp, 'init --config /srv/nat.yaml'));
  await cp.kubectl('wait -n kube-system pod -l tier=control-plane --for condition=Ready --timeout 90s');
  t.false((await succeed(cp, 'init --config /srv/nat.yaml')).changed);
});

test('--rootfs joins and resets the host whose root is mounted there', async (t) => {
  const w1 = await startHost('w1', 11, { images: ['pause'] });
  await w1.sh('mkdir /host');
  // As in a container: the process's own /etc and /var are not the host's.
  const inContainer = (args) =>
    w1.sh(`unshare --mount sh -ec 'mount --rbind / /host; umount -R /var/lib/kubelet
      for d in /etc /var; do mount -t tmpfs none $d; done
      nodeboot --rootfs /host ${args}; find /etc /var -mindepth 1 | wc -l'`);
  t.regex(await inContainer(`join ${argsOf(joinCommand)}`), /\n0$/);
  await untilReady(cp, w1);
  t.false((await succeed(w1, 'join')).changed);
  t.regex(await inContainer('reset --force'), /\n0$/);
  t.is(await processesOf(w1), '');
  t.is(await w1.sh('find /etc/kubernetes /var/lib/kubelet -type f'), '');
});
