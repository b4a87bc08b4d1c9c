import test from 'ava';
import { BALANCER, argsOf, etcdMembers, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import { removeHosts, startHost, untilReady } from '../helpers/lab.js';
import { APPLY, NEW, OLD, allAt, stage, versionsOf, whileWriting } from '../helpers/upgrade-lab.js';

test.after.always(removeHosts);

test('three control planes behind HAProxy are upgraded while clients write', async (t) => {
  const hosts = [];
  for (const index of [0, 1, 2]) hosts.push(await startHost(`cp${index + 1}`, 10 + index, { version: OLD }));
  const [cp1, ...others] = hosts;
  await startBalancer(...hosts);
  const made = await succeed(cp1, `init --control-plane-endpoint ${BALANCER} --upload-certs`);
  for (const host of others) await succeed(host, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  for (const host of hosts) await Promise.all([stage(host), untilReady(cp1, host)]);

  // The lab's etcd is below the minimum for 3.6 whatever its tag, and would otherwise not be restarted.
  t.regex((await succeed(cp1, `upgrade plan ${NEW}`)).warnings.join(), /so etcd stays on 3\.5\.33-0/);
  const upgradeAll = async () => {
    for (const host of hosts) {
      const { changes } = await succeed(
        host,
        `${host === cp1 ? APPLY : 'upgrade node'} --ignore-preflight-errors EtcdVersion`,
      );
      t.true(changes.some(({ target }) => target.endsWith('/etcd.yaml')));
    }
  };
  // One client keeps its connection, and one makes a new one for each write. Neither gives up on a write that stalls.
  const client = (keepAlive, work) => whileWriting(cp1, { server: BALANCER, keepAlive, timeoutMs: 60_000 }, work);
  const outer = await client(true, () => client(false, upgradeAll));

  const stored = new Set((await cp1.kubectl('get configmap -o name')).split('\n'));
  for (const { names, gaps } of [outer, outer.result]) {
    t.log(`${names.length} writes, and at most ${Math.max(...gaps)} ms between two`);
    t.deepEqual(
      gaps.filter((ms) => ms > 2000),
      [],
    );
    t.deepEqual(
      names.filter((name) => !stored.has(`configmap/${name}`)),
      [],
    );
  }
  for (const host of hosts) t.deepEqual(await versionsOf(host), allAt(NEW));
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);
});
