import { setTimeout as delay } from 'node:timers/promises';
import { NEW } from '../../test/helpers/upgrade-lab.js';
import { UNTIL_HEALTHY, benchHost, timed, timedScript } from './measure.js';

const KUBEADM = `kubeadm init --kubernetes-version ${NEW}`;

export async function initScenario(race) {
  const onFresh = (work) => async () => work(await benchHost('cp', 10, { images: '*' }));
  const tools = {
    own: onFresh((host) => timed(host, 'nodeboot init -o json')),
    peer: onFresh((host) => timed(host, KUBEADM)),
    bound: onFresh(startControlPlane),
  };
  await race('`init`', tools, { against: 'kubeadm', target: 0.6 });

  const host = await benchHost('cp', 10, { images: '*' });
  const dryRuns = {
    own: () => timed(host, 'nodeboot init --dry-run -o json'),
    peer: () => timed(host, `${KUBEADM} --dry-run`),
  };
  await race('`init --dry-run`', dryRuns, { against: 'kubeadm', target: 0.5 });
}

/** Every file is in place, and the kubelet is started. */
async function startControlPlane(host) {
  const phases = (...names) => names.map((name) => `nodeboot init phase ${name}`).join(' && ');
  await host.sh(`${phases('certs all', 'kubeconfig all', 'kubelet-start')} && systemctl stop kubelet`);
  await host.sh(`${phases('etcd local', 'control-plane all')} && sync`);
  await delay(1500);
  // Asking any sooner would only take processor time from the components.
  return timedScript(host, 'systemctl start kubelet', 'sleep 3.5', UNTIL_HEALTHY.replace('readyz', 'livez'));
}
