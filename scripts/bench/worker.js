// A worker with 10 and with 100 pods is drained, reset and removed.
import { succeed } from '../../test/helpers/control-plane-lab.js';
import { eventually } from '../../test/helpers/lab.js';
import { rolloutOf, startDaemons } from '../../test/helpers/rollout-lab.js';
import { benchHost, settledControlPlane, timed, timedScript } from './measure.js';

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
    const own = withPods(async () => {
      // This setting needs a drain.
      const args = await rolloutOf(cp, { Kubelet: { topologyManagerScope: changes++ % 2 ? 'container' : 'pod' } });
      const { timings } = await succeed(cp, `${args} --selector pool=bench`);
      return { ms: timings.drain };
    });
    const peer = withPods(() =>
      timedScript(cp, 'kubectl drain w1 --ignore-daemonsets').finally(() => cp.kubectl('uncordon w1')),
    );
    await race(`A rollout's drain, ${pods} pods`, { own, peer }, { against: '`kubectl drain`', maxRounds: MAX_ROUNDS });
  }

  for (const pods of [10, 100]) {
    const reset = (command) => async () => {
      await cp.kubectl('delete deployment/load node/w1 --ignore-not-found');
      await cp.kubectl('delete pods --all --force --wait=false');
      const host = await joinWorker();
      await untilRunning(cp, pods);
      return timed(host, command);
    };
    const tools = { own: reset('nodeboot reset --force -o json'), peer: reset('kubeadm reset --force') };
    await race(`\`reset\`, ${pods} pods`, tools, { against: 'kubeadm', maxRounds: MAX_ROUNDS });
  }

  await cp.kubectl('delete deployment/load node/w1');
  const ofDeadNode = (line) => async () => {
    await (await joinWorker()).remove();
    await cp.kubectl('wait node/w1 --for=condition=Ready=Unknown --timeout=2m');
    return timedScript(cp, line);
  };
  const removals = { own: ofDeadNode('nodeboot remove w1 --yes'), peer: ofDeadNode('kubectl delete node w1') };
  await race('`remove`', removals, { against: '`kubectl delete node`', maxRounds: 1 });
}
