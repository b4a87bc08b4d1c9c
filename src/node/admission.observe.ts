import { startsNode } from '../config/mode.ts';
import { type Run, clientOf } from '../engine/run.ts';
import type { SystemInfo } from '../host/system.ts';
import { type Api, allowStatus, find } from '../kube/api.ts';
import { type Silence, watchLease } from '../kube/liveness.observe.ts';
import { type Node, isControlPlane, isReady, nodePath, readyCondition } from '../kube/objects.ts';
import { flagValue, parseFlags } from '../kubelet/flag.ts';
import { taintCommand, taintId } from '../kubelet/taints.ts';
import { minorOf } from '../kubelet/version.ts';
import { describeProxy, proxyFor } from '../net/proxy.ts';
import { familyOf, hostOf, isAddress, isLoopback, sameAddress } from '../support/address.ts';
import { digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, retry, sleep, withDeadline } from '../support/waiting.ts';
import { describeInherited, removalCommand } from './inherited.ts';
import type { ClusterConnection, KubeletSettings, ObservedNode } from './inputs.ts';
import { earlierTaints, pendingTaints } from './membership.render.ts';

/** Refuses a join that would take another machine's name or lose a taint, and warns of what may go wrong later. */
export async function validateAdmission(run: Run, request: ObservedNode, connection: ClusterConnection): Promise<void> {
  const { node, bootstrap } = connection;
  const inherited = node && bootstrap && (await checkTakeover(run, request, node, clientOf(run, bootstrap)));
  if (node && request.role === 'worker') checkTaints(run, request, node);
  if (inherited) run.reporter.warn(inherited, 'NODE_INHERITED');
  warnOfSkew(run, request.kubelet);
  await warnOfRoute(run, request, connection.cluster.server);
}

/** Gives what this machine inherits with the Node, if it may have that. */
async function checkTakeover(run: Run, request: ObservedNode, node: Node, api: Api): Promise<string | undefined> {
  const { name, role, existing } = request;
  const isOwn = await isThisMachine(run.host.system, node);
  const refuse = (message: string, when: string): NodebootError => {
    const removal = removalCommand(name, isControlPlane(node));
    return new NodebootError(
      'NODE_NAME_IN_USE',
      message,
      `Choose another name with --node-name, or ${when}: ${removal}`,
    );
  };
  const ifGone = `if that machine is gone${isControlPlane(node) ? ', run on a control plane' : ''}`;
  // No wait would give a worker a control plane's Node.
  const mayWait = startsNode(request.mode) && !(role === 'worker' && isControlPlane(node));
  if (isReady(node) && !isOwn && !(mayWait && (await stopsBeingReady(run, api, node)))) {
    const address = node.status?.addresses?.[0]?.address;
    const where = address ? ` (${excerpt(address)})` : '';
    throw refuse(`Another machine${where} is a Ready node named ${name} in this cluster`, ifGone);
  }
  if (existing.identity) return undefined;
  // The label stays, and with it the pods and the trust that a control plane gets.
  if (role === 'worker' && isControlPlane(node))
    throw refuse(
      `The Node ${name} is a control plane's, and this join is a worker's`,
      'add --control-plane, or to take that control plane out of the cluster, run on another one',
    );
  // A machine that was drained and reset knows its own labels, but is still cordoned.
  return !isOwn || node.spec?.unschedulable ? describeInherited(request, node) : undefined;
}

// The controller manager takes 55 s to notice, and 20 s more if it ran on the machine that is gone.
const DEAD_WITHIN_MS = 75_000;

/** Waits out the Node of a machine that has just been destroyed. False as soon as its kubelet shows a sign of life. */
async function stopsBeingReady(run: Run, api: Api, first: Node): Promise<boolean> {
  const { name } = first.metadata;
  const look = watchLease(name);
  run.reporter.step(`Waiting: another machine is the Node ${name}, unless it has just gone`);
  const stamp = readyCondition(first)?.lastHeartbeatTime;
  return withDeadline(run.signal, DEAD_WITHIN_MS, async (signal) => {
    const waiting = { ...run, signal };
    for (let mayReadLease = true; ; await sleep(1000, signal)) {
      const node = await retry(waiting, () => find<Node>(api, nodePath(name), signal));
      if (readyCondition(node)?.lastHeartbeatTime !== stamp && node) return false;
      if (!isReady(node)) return true;
      // A token may read it only where the control planes approve joins.
      const lease: Silence | false | undefined =
        mayReadLease && (await retry(waiting, () => look(api, signal)).catch(allowStatus(403)));
      if (lease && lease.isAlive) return false;
      mayReadLease = !!lease;
    }
  }).catch((error: unknown) => (error instanceof TimedOut ? false : Promise.reject(error as Error)));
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
function checkTaints({ reporter }: Run, request: ObservedNode, node: Node): void {
  const { name } = request;
  const { identity } = request.existing;
  const present = node.spec?.taints ?? [];
  const wanted = request.spec.taints ?? [];
  const earlier = earlierTaints(request);
  const missing = pendingTaints(request, { node });
  if (missing.length > 0 && !identity) {
    throw new NodebootError(
      'NODE_TAINTS_MISSING',
      `A Node named ${name} is left from before, without the taint ${missing.join(', ')}, and a node may not taint itself later`,
      `Run one of these, then join again:\nkubectl delete node ${name}\n${taintCommand(name, missing)}`,
    );
  }

  const ours = present.map(taintId).filter((id) => !identity || earlier.map(taintId).includes(id));
  const stale = ours.filter((id) => !id.includes('kubernetes.io/') && !wanted.map(taintId).includes(id));
  const command = `kubectl taint node ${name} ${stale.map((id) => `${id}-`).join(' ')}`;
  if (stale.length > 0)
    reporter.warn(`The Node keeps a taint that is not asked for now. To remove it: ${command}`, 'MANUAL_STEP');
}

function warnOfSkew({ reporter }: Run, { facts, settings }: KubeletSettings): void {
  const cluster = digString(settings.clusterConfig, 'kubernetesVersion') ?? '';
  const kubelet = facts.kubeletVersion.value;
  const behind = minorOf(cluster) - minorOf(kubelet);
  const allowed = minorOf(kubelet) < 25 ? 2 : 3;
  const rule = `it may be up to ${allowed} minor versions older, and never newer`;
  if (behind >= 0 && behind <= allowed) return;
  reporter.warn(
    `Kubelet ${kubelet} is not supported with a ${excerpt(cluster)} control plane: ${rule}.`,
    'UNSUPPORTED_VERSION',
  );
}

// Addresses that are set aside for documentation. Nothing is sent to them: they only select the default route.
const ELSEWHERE = { 4: '192.0.2.1', 6: '2001:db8::1' };

async function warnOfRoute({ host, env, reporter }: Run, { command }: ObservedNode, server: string): Promise<void> {
  const proxy = proxyFor(server, env);
  if (proxy) {
    const hint = `The kubelet's service needs that setting too; or add ${hostOf(server)} to ${proxy.variables.exceptions}.`;
    return reporter.warn(`[HTTPProxy] ${server} is reached through ${describeProxy(proxy)}. ${hint}`, 'NETWORK');
  }
  const toServer = await host.system.sourceAddressFor(hostOf(server));
  if (!toServer || isLoopback(toServer)) return;
  const given = flagValue(parseFlags(command.words), 'node-ip')?.split(',');
  const chosen = given
    ? given.find((address) => isAddress(address) && familyOf(address) === familyOf(toServer))
    : await host.system.sourceAddressFor(ELSEWHERE[familyOf(toServer)]);
  if (!chosen || ['0.0.0.0', '::'].includes(chosen) || sameAddress(chosen, toServer)) return;
  reporter.warn(
    `The node's address ${given ? 'is' : 'may be'} ${chosen}, but this host reaches the API server from ${toServer}. To use that one: --node-ip ${toServer}`,
    'NETWORK',
  );
}
