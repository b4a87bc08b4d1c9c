import { type Node, isReady } from '../../cluster/objects.ts';
import { describeProxy, proxyFor } from '../../cluster/proxy.ts';
import { nodeSpecOf } from '../../config/node-spec.ts';
import { configOfDocuments } from '../../config/config.ts';
import type { SystemInfo } from '../../host/system.ts';
import { flagValue, parseFlags } from '../../kubelet/flag.ts';
import { type Taint, formatTaint, taintId } from '../../kubelet/taints.ts';
import { minorOf } from '../../kubelet/version.ts';
import { familyOf, hostOf, isAddress, isLoopback, sameAddress } from '../../support/address.ts';
import { digString } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { STATE_FILE } from '../../support/paths.ts';
import type { RenderedNode } from '../node/render.ts';
import type { NodeRequest } from '../node/survey.ts';
import type { Run } from '../run.ts';
import type { Contact } from './contact.ts';

/** Refuses a join that would take another machine's name or lose a taint, and warns of what may go wrong later. */
export async function admit(run: Run, request: NodeRequest, rendered: RenderedNode, contact: Contact): Promise<void> {
  const name = rendered.facts.nodeName.value;
  const { node, isNew } = contact;
  if (node && isNew && isReady(node) && !(await isThisMachine(run.host.system, node))) {
    const address = node.status?.addresses?.[0]?.address;
    throw new NodebootError(
      'NODE_NAME_IN_USE',
      `Another machine${address ? ` (${address})` : ''} is a Ready node named ${name} in this cluster`,
      `Choose another name with --node-name, or if that machine is gone: kubectl delete node ${name}`,
    );
  }
  if (node && request.role === 'worker') checkTaints(run, request, name, node);
  warnOfSkew(run, rendered);
  await warnOfRoute(run, rendered, contact.cluster.server);
}

async function isThisMachine(system: SystemInfo, node: Node): Promise<boolean> {
  const { machineID, systemUUID, bootID } = node.status?.nodeInfo ?? {};
  const { machineId, systemUuid, bootId } = await system.identity();
  if (!machineID || machineID !== machineId) return false;
  if (systemUuid && systemUUID?.toLowerCase() !== systemUuid.toLowerCase()) return false;
  // Clones of a careless image share their machine ID, so something else must agree too.
  const hasAddress = ({ address }: { address: string }): boolean =>
    system.addresses().some((own) => sameAddress(own.address, address));
  return systemUuid !== undefined || bootID === bootId || (node.status?.addresses ?? []).some(hasAddress);
}

/** A node sets its taints as it creates its Node, and may never change them. */
function checkTaints({ reporter }: Run, { spec, past }: NodeRequest, name: string, node: Node): void {
  const present = node.spec?.taints ?? [];
  const without = (taints: Taint[], others: Taint[]): Taint[] =>
    taints.filter((taint) => !others.map(formatTaint).includes(formatTaint(taint)));
  const wanted = spec.taints ?? [];
  const add = (taints: Taint[]): string =>
    `kubectl taint node ${name} --overwrite ${taints.map(formatTaint).join(' ')}`;

  // A taint that was there at the join and is gone now was meant to go, as a network plugin's start-up taint is.
  const { state, identity } = past;
  const earlier =
    state?.cluster && identity
      ? (nodeSpecOf(configOfDocuments(state.command, state.inputs, STATE_FILE)).taints ?? [])
      : [];
  const missing = without(without(wanted, present), earlier);
  if (missing.length > 0 && !identity) {
    throw new NodebootError(
      'NODE_TAINTS_MISSING',
      `A Node named ${name} is left from before, without the taint ${missing.map(formatTaint).join(', ')}, and a node may not taint itself later`,
      `Run one of these, then join again:\nkubectl delete node ${name}\n${add(missing)}`,
    );
  }
  if (missing.length > 0) reporter.warn(`A node may not change its own taints. Run: ${add(missing)}`);

  const ours = identity ? present.filter((taint) => earlier.map(taintId).includes(taintId(taint))) : present;
  const stale = ours.filter(
    (taint) => !/kubernetes\.io\//.test(taint.key) && !wanted.map(taintId).includes(taintId(taint)),
  );
  if (stale.length > 0) {
    reporter.warn(
      `The Node keeps a taint that is not asked for now. To remove it: kubectl taint node ${name} ${stale.map((taint) => `${taintId(taint)}-`).join(' ')}`,
    );
  }
}

function warnOfSkew({ reporter }: Run, { facts, settings }: RenderedNode): void {
  const cluster = digString(settings.clusterConfig, 'kubernetesVersion') ?? '';
  const kubelet = facts.kubeletVersion.value;
  const behind = minorOf(cluster) - minorOf(kubelet);
  const allowed = minorOf(kubelet) < 25 ? 2 : 3;
  if (behind < 0 || behind > allowed) {
    reporter.warn(
      `Kubelet ${kubelet} is not supported with a ${cluster} control plane: it may be up to ${allowed} minor versions older, and never newer.`,
    );
  }
}

// Addresses that are set aside for documentation. Nothing is sent to them: they only select the default route.
const ELSEWHERE = { 4: '192.0.2.1', 6: '2001:db8::1' };

async function warnOfRoute({ host, env, reporter }: Run, { commandLine }: RenderedNode, server: string): Promise<void> {
  const proxy = proxyFor(server, env);
  if (proxy) {
    reporter.warn(
      `[HTTPProxy] ${server} is reached through ${describeProxy(proxy)}. The kubelet's service needs that setting too; or add ${hostOf(server)} to no_proxy.`,
    );
    return;
  }
  const toServer = await host.system.sourceAddressFor(hostOf(server));
  if (!toServer || isLoopback(toServer)) return;
  const given = flagValue(parseFlags(commandLine), 'node-ip')?.split(',');
  const chosen = given
    ? given.find((address) => isAddress(address) && familyOf(address) === familyOf(toServer))
    : await host.system.sourceAddressFor(ELSEWHERE[familyOf(toServer)]);
  if (!chosen || ['0.0.0.0', '::'].includes(chosen) || sameAddress(chosen, toServer)) return;
  reporter.warn(
    `The node's address ${given ? 'is' : 'may be'} ${chosen}, but this host reaches the API server from ${toServer}. To use that one: --node-ip ${toServer}`,
  );
}
