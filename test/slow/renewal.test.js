import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { removeHosts, runPod, startHost } from '../helpers/lab.js';
import { namedHost, reboot, startDaemon, startFirst, untilRenewed } from '../helpers/recovery-lab.js';

test.afterEach.always(removeHosts);

test('a cluster whose certificates live for two minutes outlives three renewals', async (t) => {
  const { cp1, addWorker } = await startFirst('', 'certificateValidityPeriod: 2m');
  const w1 = await addWorker();
  for (let round = 0; round < 3; round++) await untilRenewed(cp1);
  for (const host of [cp1, w1]) await untilHealthy(host);
  t.is(await runPod(cp1, 'w1', 'echo alive'), 'alive');
  t.is(await cp1.sh('journalctl -u nodeboot -o cat | grep -c -e ^Renewed -e ^error:'), '3');
});

test('three control planes renew one at a time, so that two always serve', async (t) => {
  const { cp1, addControlPlane } = await startFirst('--skip-phases addon', 'certificateValidityPeriod: 9m');
  const hosts = [cp1, await addControlPlane('cp2'), await addControlPlane('cp3')];
  // Each was made some time after the one before. From here on they are due together.
  for (const host of hosts) await succeed(host, 'certs renew all --no-restart');
  const isUp = async ({ address }) => (await cp1.attempt(`curl -skfm 5 https://${address}:6443/readyz`)).exitCode === 0;
  let [least, isOver] = [3, false];
  t.teardown(() => (isOver = true));
  const watching = (async () => {
    for (; !isOver; await delay(500))
      least = Math.min(least, (await Promise.all(hosts.map(isUp))).filter(Boolean).length);
  })();
  await Promise.all(hosts.map(untilRenewed));
  for (const host of hosts) await untilHealthy(host);
  isOver = true;
  await watching;
  t.is(least, 2);
});

test('nodes that were down until their certificates expired: the control plane recovers, and the worker says how', async (t) => {
  const cp1 = await namedHost('cp1');
  await cp1.write(
    '/etc/nodeboot/config.yaml',
    `apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncertificateValidityPeriod: 100s
controllerManager: {extraArgs: [{name: cluster-signing-duration, value: 100s}]}\n`,
  );
  const { joinCommand, token } = await succeed(cp1, 'init --skip-phases addon');
  const w1 = await startHost('w1', 20);
  await succeed(w1, `join ${argsOf(joinCommand)}`);
  await startDaemon(cp1);
  for (const host of [w1, cp1]) await host.sh('systemctl stop nodeboot kubelet containerd || true');
  await delay(105_000);
  for (const host of [cp1, w1]) await reboot(host);

  await untilHealthy(cp1);
  const { error } = (await w1.nodeboot('status')).json;
  t.regex(error.message, /^\S+kubelet-client-current.pem has expired[^\n]*$/);
  await succeed(w1, /'nodeboot (certs [^']*)'/.exec(error.hint)[1].replace('TOKEN', token));
  t.true((await untilHealthy(w1)).node.ready);
});
