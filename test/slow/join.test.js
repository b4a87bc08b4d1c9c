import test from 'ava';
import { KUBELET_YAML } from '../helpers/fake-host.js';
import { MARKS, assertJoins } from '../helpers/join-lab.js';
import { ageCertificate, freshWorker, kubeletArgs } from '../helpers/lab-worker.js';
import { eventually, getNode, removeHosts, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';

let cp;
test.before(async () => {
  cp = await startKubeadmControlPlane('cp', 10);
});
test.after.always(removeHosts);

const listed = ({ json }) => json.changes.map(({ action, target }) => `${action} ${target}`);

test('a join with --cri-socket, beside the packaged units', (t) =>
  assertJoins(t, cp, `${cp.joinArgs} ${MARKS} --cri-socket /run/containerd/containerd.sock`, { units: true }));

test('a join with a JoinConfiguration file', (t) => assertJoins(t, cp, '--config /root/join.yaml', { units: true }));

test('a running node converges: settings, hostname, binary, certificates and an upgrade', async (t) => {
  const host = await freshWorker(cp);
  await host.write('/root/own.yaml', `${KUBELET_YAML}maxPods: 42\n`);
  const join = (more = '') => host.nodeboot(`join ${cp.joinArgs} --config /root/own.yaml --wait ready ${more}`);
  t.true((await join()).json.ok);

  const restart = ['write /var/lib/kubelet/kubeadm-flags.env', 'restart kubelet'];
  t.deepEqual(listed(await join(`--node-label a=b --kubelet-arg 'provider-id=a b"c\\d$e'`)), [
    ...restart,
    'patch node/w1',
  ]);
  t.true((await kubeletArgs(host)).includes('--provider-id=a b"c\\d$e'));
  t.is((await getNode(cp, 'w1')).metadata.labels.a, 'b');

  await host.sh('hostname w1.corp.example');
  t.is((await join()).json.flags['hostname-override'], 'w1');

  await host.sh('cp --remove-destination /opt/k8s/bin/kubelet /usr/bin/kubelet');
  t.deepEqual(listed(await join()), ['restart kubelet']);

  const current = () => host.sh('readlink /var/lib/kubelet/pki/kubelet-client-current.pem');
  const first = await current();
  await ageCertificate(cp, host, 600);
  await host.sh('systemctl restart kubelet');
  await eventually('the kubelet to rotate its certificate', async () => (await current()) !== first);

  await ageCertificate(cp, host, -60);
  t.is((await host.nodeboot('status')).exitCode, 7);
  t.like((await join()).json, { ok: true, changed: true });
  t.true((await host.nodeboot('status')).json.ok);

  const envFile = await host.read('/var/lib/kubelet/kubeadm-flags.env');
  await host.sh('kubeadm upgrade node && systemctl restart kubelet');
  t.is(await host.read('/var/lib/kubelet/kubeadm-flags.env'), envFile);
  await eventually(
    "the cluster's config to be in use",
    async () => (await untilReady(cp, host)).status.capacity.pods === '110',
  );
  t.deepEqual(listed(await join()), ['write /var/lib/kubelet/config.yaml', 'restart kubelet']);
  t.is((await untilReady(cp, host)).status.capacity.pods, '42');
});

test('discovery by file, on an older kubelet, whose Node gets the annotation that its kubeadm needs', async (t) => {
  const host = await freshWorker(cp, { version: '1.33.4' });
  await host.write(
    '/root/cluster.conf',
    await cp.kubectl('get -n kube-public cm cluster-info -o jsonpath={.data.kubeconfig}'),
  );
  await host.sh(`NODEBOOT_TOKEN=${cp.joinArgs.split(/\s+/)[2]} nodeboot join --discovery-file /root/cluster.conf`);
  const { metadata } = await untilReady(cp, host);
  t.is(metadata.annotations['kubeadm.alpha.kubernetes.io/cri-socket'], 'unix:///run/containerd/containerd.sock');
});
