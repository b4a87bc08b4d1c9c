// `status --cluster` over 100 and over 1,000 hollow nodes.
import { setTimeout as delay } from 'node:timers/promises';
import { launchHollow, startHollowControlPlane } from '../../test/helpers/hollow-lab.js';
import { eventually, removeHosts } from '../../test/helpers/lab.js';
import { addGnuTime, timedScript } from './measure.js';

const STATUS = 'status --cluster --kubeconfig /etc/kubernetes/admin.conf';

export async function clusterStatusScenario(race) {
  for (const count of [100, 1000]) {
    const cp = await startHollowControlPlane();
    await addGnuTime(cp);
    const start = Date.now();
    await (await launchHollow(cp, `${cp.joinArgs} --nodes ${count} --timeout 15m`)).until(/Running until/);
    const nodes = `${count.toLocaleString('en')} nodes`;
    await race(`\`hollow\`, ${nodes} by token`, { own: () => ({ start, end: Date.now() }) }, { maxRounds: 1 });
    const countHealthy = async () =>
      (await cp.nodeboot(STATUS)).json.nodes.filter(({ health }) => health === 'healthy').length;
    await eventually('every status', async () => (await countHealthy()) === count);
    await delay(20_000);
    // The control plane has no daemon, so the command exits 7.
    const tools = {
      own: () => timedScript(cp, `nodeboot ${STATUS} || [ $? = 7 ]`),
      peer: () => timedScript(cp, 'kubectl get nodes -o json'),
    };
    await race(`\`status --cluster\`, ${nodes}`, tools, { against: '`kubectl get nodes -o json`' });
    await removeHosts();
  }
}
