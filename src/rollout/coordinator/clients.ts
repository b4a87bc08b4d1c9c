import { applyAside } from '../../engine/session.ts';
import { isIgnored } from '../../health/preflight.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { hasLocalBalancer } from '../../support/balancer-address.ts';
import { someOf } from '../../support/text.ts';
import { clusterAfter } from '../../upgrade/settings-change.ts';
import { nameOf } from '../nodes.observe.ts';
import { BALANCER_CHECK, lacksBalancer, planClients } from '../plan/balancer.observe.ts';
import type { Coordinator } from './context.ts';
import { COORDINATOR_MODE } from './write.apply.ts';

/** kube-proxy goes to the local balancer after every node has one, and leaves it before any node does. */
export async function moveClients(run: Coordinator, when: 'before-nodes' | 'after-nodes'): Promise<void> {
  const { plan, rollout } = run;
  const cluster = clusterAfter(rollout.change, plan.stored.cluster);
  if (plan.clients.length === 0 || run.stopping.aborted || hasLocalBalancer(cluster) !== (when === 'after-nodes'))
    return;
  const lacking = when === 'after-nodes' ? run.nodes.all().filter(lacksBalancer).map(nameOf) : [];
  if (lacking.length > 0 && !isIgnored({ check: BALANCER_CHECK }, rollout.pace.ignoredChecks)) {
    const message = `kube-proxy stays at the earlier address, since these nodes have no local balancer: ${someOf(lacking)}`;
    return run.stop({
      code: 'NODE_NOT_READY',
      message,
      hint: 'Bring them back or delete them, and run the command again.',
    });
  }
  await run.confirmLease();
  await run.call(async (api, signal) => {
    const within = { ...run, signal };
    await applyAside(within, RESOURCE_KINDS, COORDINATOR_MODE, await planClients(within, api, cluster, run.kubeconfig));
  });
}
