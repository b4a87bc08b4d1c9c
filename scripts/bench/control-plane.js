import { setTimeout as delay } from 'node:timers/promises';
import { argsOf, succeed } from '../../test/helpers/control-plane-lab.js';
import { eventually } from '../../test/helpers/lab.js';
import { benchHost, inTurn, timed } from './measure.js';

/** `status` on a control plane that nodeboot has made, and then each tool's join of a second one. */
export async function controlPlaneScenario(rounds, record) {
  const cp = await benchHost('cp', 10, { images: '*' });
  const init = await succeed(cp, `init --control-plane-endpoint ${cp.address}:6443 --upload-certs`);
  await cp.kubectl('-n kube-system rollout status deployment/coredns --timeout=180s');
  for (let round = 0; round < rounds * 3; round++) {
    const run = await timed(cp, 'nodeboot status -o json');
    record('status', run.end - run.start, run.timings);
    await delay(500);
  }

  const args = argsOf(init.controlPlaneJoinCommand);
  for (let round = 0; round < rounds; round++) {
    for (const tool of inTurn(['kubeadm', 'nodeboot'], round)) {
      const host = await benchHost(`${tool}${round}`, 11, { images: '*' });
      const run = await timed(host, tool === 'kubeadm' ? `kubeadm join ${args}` : `nodeboot join ${args} -o json`);
      record(tool === 'kubeadm' ? 'kubeadmControlPlane' : 'controlPlane', run.end - run.start, run.timings);
      await succeed(host, 'reset --force');
      await host.remove();
      await succeed(cp, `remove ${host.name} --yes --ignore-preflight-errors NodeAlive`);
      await eventually('the first control plane to be healthy', () => succeed(cp, 'status'));
    }
  }
}
