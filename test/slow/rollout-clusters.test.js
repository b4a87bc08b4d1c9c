// Rollouts in a cluster that kubeadm made, and in one with three control planes.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { BALANCER, argsOf, interrupt, kubeadm, said, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import {
  eventually,
  removeHosts,
  startHost,
  startKubeadmControlPlane,
  startMirror,
  startRegistry,
} from '../helpers/lab.js';
import { maxPodsOf, nodesOf, rolloutOf, startDaemons } from '../helpers/rollout-lab.js';
import { NEW, OLD, allAt, settledVersionsOf } from '../helpers/upgrade-lab.js';

test.afterEach.always(removeHosts);

test('the nodes of a cluster that kubeadm made take new settings, and kubeadm joins another with them', async (t) => {
  const cp = await startKubeadmControlPlane('cp', 10);
  const [w1, w2] = await Promise.all([startHost('w1', 11, { units: true }), startHost('w2', 12, { units: true })]);
  await kubeadm(w1, `join ${cp.joinArgs}`);
  for (const host of [cp, w1]) await succeed(host, 'upgrade node');
  await startDaemons(cp, w1);

  const Cluster = { scheduler: { extraArgs: argList({ v: '1' }) } };
  const rollout = await rolloutOf(cp, { Kubelet: { maxPods: 150 }, Cluster });
  await succeed(cp, rollout);
  t.false((await succeed(cp, rollout)).changed);
  t.regex(await cp.sh('pgrep -a ^kube-scheduler'), /--v=1/);
  await kubeadm(w2, `join ${cp.joinArgs}`);
  t.deepEqual(await eventually('w2', async () => [await maxPodsOf(cp)].find((all) => all[2])), [150, 150, 150]);
});

test('three control planes take a new version; the command dies on one, and another finishes it', async (t) => {
  const install = `--install --mirror ${await startMirror()}`;
  const hosts = await Promise.all([1, 2, 3].map((index) => startHost(`cp${index}`, 9 + index, { stock: true })));
  const [cp1, cp2, cp3] = hosts;
  await startRegistry(...hosts);
  await startBalancer(...hosts);
  const made = await succeed(
    cp1,
    `init ${install} --kubernetes-version ${OLD} --control-plane-endpoint ${BALANCER} --upload-certs`,
  );
  for (const host of [cp2, cp3])
    await succeed(host, `join ${argsOf(made.controlPlaneJoinCommand)} ${install} --wait ready`);
  await startDaemons(...hosts);

  await interrupt(cp1, `rollout ${NEW} --yes`, said('cp2: applying'));
  const { nodes } = await succeed(cp3, 'rollout --yes');
  t.deepEqual(
    nodes.map(({ state }) => state),
    ['done', 'done', 'done'],
  );
  for (const host of hosts) t.deepEqual(await settledVersionsOf(host), allAt(NEW));
  for (const { spec, status } of await nodesOf(cp1))
    t.deepEqual([status.nodeInfo.kubeletVersion, spec.unschedulable], [`v${NEW}`, undefined]);
});
