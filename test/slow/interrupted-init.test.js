import test from 'ava';
import { interrupt, processesOf, said, watchFiles } from '../helpers/control-plane-lab.js';
import { removeHosts, startHost } from '../helpers/lab.js';

let cp;
test.before(async () => void (cp = await startHost('cp', 10)));
test.after.always(removeHosts);

const CLUSTER = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n';

test('a failed init also undoes one that was killed between the start of the kubelet and the first manifest', async (t) => {
  await cp.write('/srv/bad.yaml', `${CLUSTER}apiServer: { extraArgs: { no-such-flag: x } }`);
  // Large keys keep that gap open for seconds.
  await cp.write('/srv/slow.yaml', `${CLUSTER}encryptionAlgorithm: RSA-4096`);
  const changedFiles = await watchFiles(cp);
  await interrupt(cp, 'init --config /srv/slow.yaml', 'systemctl -q is-active kubelet');
  t.is(await cp.sh('ls /etc/kubernetes/manifests'), '');
  t.is((await cp.nodeboot('init --config /srv/bad.yaml')).exitCode, 6);
  t.deepEqual(await changedFiles(), []);
  t.is(await processesOf(cp), '');
});

test('a SIGTERM while the pods are starting leaves the host as it was', async (t) => {
  const changedFiles = await watchFiles(cp);
  const { exitCode } = await interrupt(cp, 'init', said('Starting kube-apiserver'), 'TERM');
  t.is(exitCode, 143, await cp.read('/run/progress'));
  t.deepEqual(await changedFiles(), []);
  t.is(await processesOf(cp), '');
});
