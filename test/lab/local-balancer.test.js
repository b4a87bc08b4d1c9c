import test from 'ava';
import { FAULTS, balancedCluster, balancerLog, serverOf, startClient, untilKnown } from '../helpers/balancer-lab.js';
import { succeed } from '../helpers/control-plane-lab.js';
import { removeHosts } from '../helpers/lab.js';

test.after.always(removeHosts);

test('with no balancer outside, a worker leaves a control plane that hangs, and follows one that moves', async (t) => {
  const { cp1, cp2, cp3, w1 } = await balancedCluster('--skip-phases addon/coredns');
  const client = await startClient(w1, cp1);
  await cp1.sh(FAULTS['hang of the API server'].begin);
  await client.untilAnswered();
  await client.stop();
  t.regex(await balancerLog(w1), new RegExp(`Closing \\d+ connections to ${serverOf(cp1)}, which is silent`));
  await cp1.sh(FAULTS['hang of the API server'].end);

  const moved = await cp3.readdress(13);
  t.regex(
    (await moved.nodeboot('status')).json.error.hint,
    /nodeboot join --apiserver-advertise-address 10\.77\.0\.13/,
  );
  await succeed(moved, `join --apiserver-advertise-address ${moved.address}`);
  await untilKnown(w1, [cp1, cp2, moved]);
  const { members } = await succeed(cp1, 'etcd status');
  t.deepEqual(
    members.flatMap(({ peerURLs }) => peerURLs),
    [10, 11, 13].map((octet) => `https://10.77.0.${octet}:2380`),
  );

  // The lab's etcd is one of those that a snapshot could corrupt meanwhile.
  t.regex((await cp1.nodeboot('etcd defrag')).json.error.message, /^\[EtcdDefragVersion\]/);
  t.true((await succeed(cp1, 'etcd defrag --ignore-preflight-errors EtcdDefragVersion')).changed);
});
