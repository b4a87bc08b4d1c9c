import test from 'ava';
import { JOIN_YAML, KUBELET_YAML } from '../helpers/fake-host.js';
import { ageCertificate, freshWorker, hostState, kubeletArgs, kubeletPid } from '../helpers/lab-worker.js';
import { eventually, getNode, removeHosts, runPod, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';

let cp;
test.before(async () => {
  cp = await startKubeadmControlPlane('cp', 10);
});
test.after.always(removeHosts);

const MARKS = '--node-label pool=a --taint gpu=yes:NoSchedule';
const listed = ({ json }) => json.changes.map(({ action, target }) => `${action} ${target}`);

function joinFile() {
  const [endpoint, , token, , pin] = cp.joinArgs.split(/\s+/);
  return `${JOIN_YAML}discovery:
  bootstrapToken: { apiServerEndpoint: "${endpoint}", token: ${token}, caCertHashes: ["${pin}"] }
nodeRegistration:
  taints: [{ key: gpu, value: "yes", effect: NoSchedule }]
  kubeletExtraArgs: [{ name: node-labels, value: pool=a }]
---
${KUBELET_YAML}maxPods: 42
`;
}

for (const [title, units, args] of [
  ["kubeadm's printed command, without the packaged units", false, () => `${cp.joinArgs} ${MARKS}`],
  [
    '--cri-socket, with the packaged units',
    true,
    () => `${cp.joinArgs} ${MARKS} --cri-socket /run/containerd/containerd.sock`,
  ],
  ['a JoinConfiguration file', true, () => '--config /root/join.yaml'],
]) {
  test(`${title}: a Ready node that runs a pod, also after a reboot, and a second run that does nothing`, async (t) => {
    const host = await freshWorker(cp, { units });
    await host.write('/root/join.yaml', joinFile());
    await host.sh(`nodeboot join ${args()}`);
    const node = await untilReady(cp, host);
    t.is(node.metadata.labels.pool, 'a');
    t.deepEqual(
      node.spec.taints.find(({ key }) => key === 'gpu'),
      { key: 'gpu', value: 'yes', effect: 'NoSchedule' },
    );
    t.is(node.status.capacity.pods, args().includes('--config') ? '42' : '110');
    t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');

    await host.reboot();
    await untilReady(cp, host);
    t.is(await host.sh('systemctl show -P NRestarts kubelet'), '0');
    t.is(await runPod(cp, 'w1', 'echo again'), 'again');

    // The lab masks systemd-sysctl, which would do this at boot.
    await host.sh('sysctl -qp /etc/sysctl.d/90-nodeboot.conf');
    const before = [await hostState(host), await kubeletPid(host)];
    t.like((await host.nodeboot(`join ${args()}`)).json, { ok: true, changed: false });
    t.deepEqual([await hostState(host), await kubeletPid(host)], before);
    t.like((await host.nodeboot('status')).json, { ok: true, node: { ready: true } });
  });
}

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

test('a node that kubeadm joined is adopted with its identity and flags, and kubeadm can join after a reset', async (t) => {
  const host = await freshWorker(cp, { units: true });
  await host.write('/root/join.yaml', joinFile().replace('nodeRegistration:', 'nodeRegistration:\n  name: named'));
  await host.sh('sysctl -qw net.ipv4.ip_forward=1 && kubeadm join --config /root/join.yaml');
  const identity = () =>
    host.sh('cat /var/lib/kubelet/pki/kubelet-client-current.pem /etc/kubernetes/kubelet.conf | sha256sum');
  const [before, args] = [await identity(), await kubeletArgs(host)];

  t.like((await host.nodeboot(`join ${cp.joinArgs}`)).json, { ok: true, nodeName: 'named' });
  t.is(await identity(), before);
  const adopted = await kubeletArgs(host);
  t.deepEqual(
    args.filter((arg) => !adopted.includes(arg)),
    [],
  );
  t.false((await host.nodeboot(`join ${cp.joinArgs}`)).json.changed);

  await host.sh(`nodeboot reset --force && kubeadm join ${cp.joinArgs}`);
  await untilReady(cp, host);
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
