import test from 'ava';
import { MARKS, assertJoins, joinFile } from '../helpers/join-lab.js';
import { freshWorker, hostState, kubeletArgs, kubeletPid } from '../helpers/lab-worker.js';
import { removeHosts, startKubeadmControlPlane, untilReady } from '../helpers/lab.js';

let cp;
test.before(async () => {
  cp = await startKubeadmControlPlane('cp', 10);
});
test.after.always(removeHosts);

test("kubeadm's printed command gives a Ready node that runs a pod, also after a reboot, and a second run does nothing", (t) =>
  assertJoins(t, cp, `${cp.joinArgs} ${MARKS}`, { units: false }));

test('a node that kubeadm joined is adopted with its identity and flags, and kubeadm can join after a reset', async (t) => {
  const host = await freshWorker(cp, { units: true });
  await host.write('/root/join.yaml', joinFile(cp).replace('nodeRegistration:', 'nodeRegistration:\n  name: named'));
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

test('a join whose kubelet exits is undone', async (t) => {
  const host = await freshWorker(cp);
  const before = await hostState(host);
  const { exitCode, json } = await host.nodeboot(`join ${cp.joinArgs} --kubelet-arg kube-reserved=memory=9000Gi`);
  t.is(exitCode, 6);
  t.regex(json.error.message, /Failed to start ContainerManager/);
  t.deepEqual([await hostState(host), await kubeletPid(host)], [before, '0']);
});
