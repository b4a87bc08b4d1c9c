// One cluster of three control planes and a worker goes through all of these, in order.
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { FAULTS, balancedCluster, balancerLog, startClient, untilKnown, untilWhole } from '../helpers/balancer-lab.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost, untilReady } from '../helpers/lab.js';
import { reboot, startDaemon, writeDaemonUnit } from '../helpers/recovery-lab.js';

let cluster;
test.before(async () => (cluster = await balancedCluster()));
test.after.always(removeHosts);

// Longer than the 50 s after which a Node without a Lease is NotReady.
const FAULT_MS = 60_000;

/** When each of the other Nodes last became Ready or stopped being so. */
async function transitionsBut(host, { name }) {
  const { items } = JSON.parse(await host.kubectl('get nodes -o json'));
  const ready = ({ status }) => status.conditions.find(({ type }) => type === 'Ready');
  return items
    .filter(({ metadata }) => metadata.name !== name)
    .map((node) => `${ready(node).status} ${ready(node).lastTransitionTime}`);
}

for (const fault of ['drop', 'kill', 'hang'])
  test.serial(`a ${fault} of each control plane in turn leaves the other Nodes Ready`, async (t) => {
    const { controlPlanes, w1 } = cluster;
    for (const victim of controlPlanes) {
      const witness = controlPlanes.find((host) => host !== victim);
      const before = await transitionsBut(witness, victim);
      const client = await startClient(w1, victim);
      await victim.sh(FAULTS[fault].begin);
      await delay(FAULT_MS);
      await client.untilAnswered();
      const { gapMs, leaseAgeMs } = await client.stop();
      t.log(`${victim.name}: ${gapMs} ms without an answer, and the Lease at most ${leaseAgeMs} ms old`);
      t.true(leaseAgeMs < 40_000, 'the Lease has not lapsed');
      t.deepEqual(await transitionsBut(witness, victim), before);
      await victim.sh(FAULTS[fault].end);
      await untilWhole(controlPlanes);
    }
  });

test.serial("with every core busy for five minutes, no server's connections are closed", async (t) => {
  const { controlPlanes, w1 } = cluster;
  const hosts = [...controlPlanes, w1];
  const closings = async () => (await Promise.all(hosts.map(balancerLog))).join().match(/Closing .*/g);
  const client = await startClient(w1, controlPlanes[0]);
  const before = await closings();
  // Each host's loops compete with its own balancer.
  await Promise.all(
    hosts.map((host) => host.sh('for core in $(seq $(nproc)); do timeout 300 sha256sum /dev/zero & done; wait')),
  );
  t.log(await client.stop());
  t.deepEqual(await closings(), before);
});

test.serial(
  'a restart of every API server, and the end of the daemon, cost the worker no connection to speak of',
  async (t) => {
    const { cp1, controlPlanes, w1 } = cluster;
    for (const host of [...controlPlanes, w1]) await writeDaemonUnit(host).then(() => startDaemon(host));
    await eventually('the daemons', () => succeed(cp1, 'status --cluster'));
    const pid = await w1.sh('systemctl show -P MainPID nodeboot-balancer');
    const client = await startClient(w1, cp1);
    await w1.sh('systemctl kill -s KILL nodeboot');
    await succeed(cp1, 'rollout restart kube-apiserver --yes');
    await client.untilAnswered();
    t.log(await client.stop());
    t.regex(await balancerLog(w1), /10\.77\.0\.10:6443 is stopping/);
    t.is(await w1.sh('systemctl show -P MainPID nodeboot-balancer'), pid);
  },
);

test.serial('the cluster comes back by itself after all hosts have lost power', async (t) => {
  const { cp1, controlPlanes, w1 } = cluster;
  const hosts = [...controlPlanes, w1];
  await Promise.all(hosts.map(reboot));
  for (const host of hosts) await untilReady(cp1, host);
  const startOf = async (unit, field) => Number(await w1.sh(`systemctl show -P ${field}TimestampMonotonic ${unit}`));
  t.true((await startOf('nodeboot-balancer', 'ActiveEnter')) < (await startOf('kubelet', 'ExecMainStart')));
  for (const host of hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'), 240_000);
});

test.serial('with the first control plane gone for good, a new worker joins and an old one returns', async (t) => {
  const { cp1, cp2, cp3, w1 } = cluster;
  const { joinCommand } = await succeed(cp1, 'token create --print-join-command');
  t.regex(joinCommand, /^nodeboot join 10\.77\.0\.10:6443,10\.77\.0\.11:6443,10\.77\.0\.12:6443 /);
  await cp1.remove();
  await reboot(w1);
  await untilReady(cp2, w1);
  const w2 = await startHost('w2', 21);
  await succeed(w2, `join ${argsOf(joinCommand)} --wait ready`);
  await untilKnown(w2, [cp2, cp3]);

  await succeed(cp2, 'remove cp1 --yes');
  await succeed(w2, 'reset --force');
  t.is(
    (await w2.attempt('pgrep -f "nodeboot [b]alancer" || ls /etc/systemd/system/nodeboot-balancer.service')).exitCode,
    2,
  );
});
