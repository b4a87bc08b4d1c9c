// A second control plane joins, and leaves again.
import { argsOf, succeed } from '../../test/helpers/control-plane-lab.js';
import { eventually } from '../../test/helpers/lab.js';
import { benchHost, replay, timed } from './measure.js';

export async function controlPlaneScenario(race) {
  const cp = await benchHost('cp', 10, { images: '*' });
  const init = await succeed(cp, `init --control-plane-endpoint ${cp.address}:6443 --upload-certs`);
  await cp.kubectl('-n kube-system rollout status deployment/coredns --timeout=180s');
  const args = argsOf(init.controlPlaneJoinCommand);
  const resets = { own: [], peer: [] };
  const tool = (name, program, more) => async (round) => {
    const host = await benchHost(`${name}${round}`, 11, { images: '*' });
    const run = await timed(host, `${program} join ${args} ${more}`.trim());
    await host.sh('sleep 5');
    resets[name].push(await timed(host, `${program} reset --force ${more}`.trim()));
    await host.remove();
    await succeed(cp, `remove ${host.name} --yes --ignore-preflight-errors NodeAlive`);
    await eventually('the first control plane to be healthy', () => succeed(cp, 'status'));
    return run;
  };
  const options = { against: 'kubeadm' };
  await race(
    '`join --control-plane`',
    { own: tool('own', 'nodeboot', '-o json'), peer: tool('peer', 'kubeadm', '') },
    options,
  );
  await race('`reset` of that control plane', replay(resets), options);
}
