import { askCluster } from '../cluster/admin-api.ts';
import type { Action } from '../engine/actions.ts';
import type { Session } from '../engine/session.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { type ClusterSettings, readNetworkSettings } from '../kube/settings.observe.ts';
import { isHardened } from '../manifests/hardening.ts';
import { needsDaemon } from '../node/daemon-needed.ts';
import type { ObservedNode } from '../node/inputs.ts';
import { nodeClient } from '../state/identity.ts';
import { stateText } from '../state/state.ts';
import { NETWORK_FILE } from '../support/paths.ts';
import { readNetworkRecord } from './record.ts';

/**
 * For a node whose changes are kept: gives it the cluster's pod network or takes that away, and starts the daemon if
 * the node needs it. With `asks`, the node's settings are those of an earlier run, and the cluster is asked for its own.
 */
export async function settleNetwork(session: Session, node: ObservedNode, asks: boolean): Promise<void> {
  const { host } = session;
  if (!node.isLive) return;
  const own = node.kubelet.settings;
  const ask = async (): Promise<Partial<ClusterSettings>> =>
    (await askCluster(session, nodeClient(session), readNetworkSettings))?.answer ?? {};
  const settings = own.podNetwork || !asks ? own : await ask();
  const present = await readNetworkRecord(host.target);
  const wanted =
    settings.podNetwork && (await (await import('./node-network.observe.ts')).findWantedNetwork(host, node, settings));
  if (wanted && settings !== own)
    enforce(ignoreFailures(await wanted.check(), node.spec.ignoredChecks), session.reporter);

  const actions: Action[] = [];
  // Settings that have lost the name of the network take it from no node that has it.
  const isDropped = present && !wanted && (settings.podNetwork === 'none' || !node.existing.identity);
  if (isDropped) actions.push((await import('./removal.apply.ts')).removalOf(host, present));
  const text = wanted && stateText(wanted.record);
  if (text && text !== (present && stateText(present)))
    actions.push({
      action: 'write',
      target: NETWORK_FILE,
      perform: () => host.target.write(NETWORK_FILE, text, 0o600),
    });
  if (wanted || (present && !isDropped) || needsDaemon(node.config.documents) || isHardened(own.clusterConfig))
    actions.push(...(await (await import('../node/daemon.apply.ts')).startOfDaemon(session)));
  await session.perform(actions.map((action) => ({ ...action, phase: 'kubelet-start', scope: 'host' as const })));
}
