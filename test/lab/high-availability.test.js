import test from 'ava';
import {
  BALANCER,
  argsOf,
  etcdMembers,
  interrupt,
  kubeadm,
  processesOf,
  said,
  startBalancer,
  succeed,
  watchFiles,
} from '../helpers/control-plane-lab.js';
import { eventually, labHost, removeHosts, startHost, untilReady } from '../helpers/lab.js';

test.after.always(removeHosts);

test('three control planes, of both tools, go on serving when the first is cut off', async (t) => {
  const cp1 = await startHost('cp1', 10);
  const cp2 = await startHost('cp2', 11);
  await startBalancer(cp1, cp2, labHost('cp3', 12));
  const made = await succeed(cp1, `init --control-plane-endpoint ${BALANCER} --upload-certs --skip-phases addon`);
  const join = `join ${argsOf(made.controlPlaneJoinCommand)}`;

  const changedFiles = await watchFiles(cp2);
  t.regex((await succeed(cp2, `${join} --dry-run`)).diff, /--initial-cluster=cp1=\S+,cp2=https:\/\/10\.77\.0\.11:2380/);
  t.is((await cp2.nodeboot(join.replace(made.certificateKey, '0'.repeat(64)))).exitCode, 5);
  t.deepEqual(await changedFiles(), [], 'a dry run and a wrong key write nothing');

  // By now the new etcd has a vote, and the cluster would have no quorum without it.
  t.is((await interrupt(cp2, join, said('Starting kube-apiserver'), 'TERM')).exitCode, 143);
  t.deepEqual(await etcdMembers(cp1), ['cp1']);
  t.deepEqual(await changedFiles(), [], 'an interrupted join is undone');

  t.is((await interrupt(cp2, join, said('Starting the kubelet'))).exitCode, 137);
  await succeed(cp2, join);
  const processes = await processesOf(cp2);
  t.false((await succeed(cp2, join)).changed);
  t.is(await processesOf(cp2), processes);

  const cp3 = await startHost('cp3', 12, { units: true });
  await kubeadm(cp3, join);
  await untilReady(cp1, cp3);
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);

  await cp1.sh('ip link set eth0 down');
  for (const host of [cp2, cp3]) {
    await eventually('a write', () =>
      host.kubectl(`--request-timeout 5s label --overwrite node ${host.name} after=cut`),
    );
  }
  t.is(await cp2.kubectl('get node -l after=cut -o name'), 'node/cp2\nnode/cp3');
});
