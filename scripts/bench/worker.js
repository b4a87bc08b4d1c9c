// A worker with 10 and with 100 pods is drained, reset and removed.
import { succeed } from '../../test/helpers/control-plane-lab.js';
import { eventually } from '../../test/helpers/lab.js';
import { rolloutOf, startDaemons } from '../../test/helpers/rollout-lab.js';
import { benchHost, replay, settledControlPlane, timed, timedScript } from './measure.js';

const MAX_ROUNDS = 3;

async function untilRunning(cp, replicas) {
  const labels = { app: 'load' };
  const command = ['sh', '-c', 'trap exit TERM; sleep 86400 & wait'];
  const pod = {
    metadata: { labels },
    spec: { containers: [{ name: 'main', image: 'lab.invalid/busybox:1', command }] },
  };
  const spec = { replicas, selector: { matchLabels: labels }, template: pod };
  const input = JSON.stringify({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'load' }, spec });
  await cp.kubectl('apply -f -', { input });
  const countRunning = async () => (await cp.kubectl('get pods --no-headers')).match(/1\/1 +Running/g)?.length;
  await eventually('the pods', async () => (await cp.sh('sleep 2'), (await countRunning()) === replicas), 600_000);
  await cp.sh('sleep 5');
}

export async function workerScenario(race) {
  const cp = await settledControlPlane();
  const joinWorker = async () => {
    const host = await benchHost('w1', 11, { images: ['pause', 'kube-proxy', 'busybox'] });
    await succeed(host, `join ${cp.joinArgs} --node-label pool=bench --wait ready`);
    return host;
  };
  await startDaemons(cp, await joinWorker());
  let changes = 0;
  for (const pods of [10, 100]) {
    const withPods = (work) => () => untilRunning(cp, pods).then(work);
    const byHand = (line) => withPods(() => timedScript(cp, line).finally(() => cp.kubectl('uncordon w1')));
    const own = withPods(async () => {
      // This setting needs a drain.
      const args = await rolloutOf(cp, { Kubelet: { topologyManagerScope: changes++ % 2 ? 'container' : 'pod' } });
      const { timings } = await succeed(cp, `${args} --selector pool=bench`);
      return { ms: timings.drain };
    });
    const peer = byHand('kubectl drain w1 --ignore-daemonsets');
    await race(`A rollout's drain, ${pods} pods`, { own, peer }, { against: '`kubectl drain`', maxRounds: MAX_ROUNDS });
  }

  for (const pods of [100, 10]) {
    const removals = { own: [], peer: [] };
    const reset = (name, command, removal) => async () => {
      await cp.kubectl(
        'delete deployment load --ignore-not-found && kubectl --kubeconfig /etc/kubernetes/admin.conf delete pods --all --force --wait=false',
      );
      await cp.kubectl('delete node w1 --ignore-not-found');
      const host = await joinWorker();
      await untilRunning(cp, pods);
      const run = await timed(host, command);
      await host.remove();
      removals[name].push(await timed(cp, removal));
      return run;
    };
    const own = reset(
      'own',
      'nodeboot reset --force -o json',
      'nodeboot remove w1 --yes --ignore-preflight-errors NodeAlive -o json',
    );
    const peer = reset(
      'peer',
      'kubeadm reset --force',
      'kubectl --kubeconfig /etc/kubernetes/admin.conf delete node w1',
    );
    await race(`\`reset\`, ${pods} pods`, { own, peer }, { against: 'kubeadm', maxRounds: MAX_ROUNDS });
    if (pods === 10)
      await race('`remove`', replay(removals), { against: '`kubectl delete node`', maxRounds: MAX_ROUNDS });
  }
}
