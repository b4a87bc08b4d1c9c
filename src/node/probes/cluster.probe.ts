// What the cluster says of this node.
import { clientOf } from '../../engine/run.ts';
import {
  type Answer,
  type Observation,
  type Probing,
  ask,
  describeFailure,
  failing,
  healthy,
  warning,
} from '../../health/probe.ts';
import { ApiBusy, allowStatus, find, hasStatus } from '../../kube/api.ts';
import { type Lease, type Node, isReady, leasePath, nodePath, readyCondition } from '../../kube/objects.ts';
import { readKubeconfig } from '../../pki/cluster-pki.ts';
import { isUsable } from '../../state/identity.ts';
import { allowCode } from '../../support/errors.ts';
import { ADMIN_KUBECONFIG } from '../../support/paths.ts';
import { lastReportError } from './kubelet.probe.ts';

type Reply = Answer<Node | undefined> & { /** How far this host's clock is ahead of the server's. */ aheadMs?: number };

/** Asks one server, once for all probes, and as the node itself. */
export const askForOwnNode = (probing: Probing, server: string): Promise<Reply> =>
  probing.keep(`own Node at ${server}`, async () => {
    const { identity, nodeName = '' } = probing.subject;
    // TLS cannot even begin with a damaged key.
    const credentials = identity?.nodeName ? {} : { certificate: undefined, key: undefined };
    const api = clientOf(probing, { ...identity?.access, ...credentials, server });
    let aheadMs: number | undefined;
    const onDate = (time: number): void => void (aheadMs = Date.now() - time);
    const look = ({ signal }: Probing): Promise<Node | undefined> =>
      api.call<Node>('GET', nodePath(nodeName), { signal, onDate }).catch(allowStatus(404));
    return { ...(await ask(probing, look, 0.9)), aheadMs };
  });

/** Where the nodes reach the cluster. A control plane's kubelet may talk to its own API server instead. */
export async function sharedServerOf({ host, subject: { identity, role } }: Probing): Promise<string | undefined> {
  if (role !== 'control-plane') return identity?.access.server;
  const admin = await readKubeconfig(ADMIN_KUBECONFIG, host.target).catch(allowCode('PKI_UNUSABLE'));
  return identity && (admin ?? identity.access).server;
}

export async function probeEndpoint(probing: Probing): Promise<Observation[]> {
  const server = await sharedServerOf(probing);
  if (!server) return [];
  const { error } = await askForOwnNode(probing, server);
  if (!error || hasStatus(error, 401, 403)) return [healthy(`${server} answers`)];
  const onTheWay = 'Check the load balancer, DNS and firewall on the way there';
  const elsewhere = "run 'nodeboot status' on a control plane";
  const ofWay = probing.subject.role === 'control-plane' ? `${onTheWay}.` : `${onTheWay}, and ${elsewhere}.`;
  const hint =
    error instanceof ApiBusy ? `To learn why, ${elsewhere}.` : error.code === 'API_UNREACHABLE' ? ofWay : error.hint;
  return [failing(`The cluster's endpoint does not serve. ${describeFailure(server, error)}`, hint)];
}

const PRESSURES: Record<string, string> = {
  DiskPressure: 'Free some disk space. The kubelet lifts the condition five minutes later.',
  MemoryPressure: 'Free some memory. The kubelet lifts the condition five minutes later.',
  PIDPressure: "Find what starts so many processes: 'ps -eLf'.",
  NetworkUnavailable: "Look at the network plugin's pod on this node.",
};

export const probeNotJoined = (): Promise<Observation[]> =>
  Promise.resolve([failing('This host has not joined a cluster', "Run 'nodeboot join' or 'nodeboot init'.")]);

export async function probeNode(probing: Probing): Promise<Observation[]> {
  const { identity, nodeName, runAgain } = probing.subject;
  if (!identity) return [];
  const { server } = identity.access;
  const { value: node, error } = await askForOwnNode(probing, server);
  const known = node ? readyCondition(node)?.message : 'The cluster has no such Node';
  if (isUsable(identity))
    probing.report.node = { ready: isReady(node), message: error ? describeFailure(server, error) : known, server };
  if (hasStatus(error, 401))
    return [failing(`${server} does not accept this node's certificate`, `${runAgain}, with a fresh token.`)];
  if (error) return [failing(`${nodeName} is not known to be Ready: ${describeFailure(server, error)}`, error.hint)];
  if (!node)
    return [
      failing(`The cluster has no Node ${nodeName}`, `${runAgain}, or restart the kubelet: either registers it.`),
    ];

  const cordon = warning(
    `${nodeName} is cordoned, so it gets no new pods`,
    `To end that: kubectl uncordon ${nodeName}`,
  );
  const faults = await findFaults(probing, node);
  const found = [...faults, ...(node.spec?.unschedulable ? [cordon] : [])];
  return found.length > 0 ? found : [healthy(`${nodeName} is Ready`)];
}

async function findFaults(probing: Probing, node: Node): Promise<Observation[]> {
  const { name } = node.metadata;
  const { status, message = 'it has no status' } = readyCondition(node) ?? {};
  const notReady = `${name} is not Ready: ${message.replace(/ was last seen active \S+ ago/, ' is not active')}`;
  if (status === 'False') {
    const hint = /network|cni/i.test(message)
      ? 'Install a network plugin, or look at its pod on this node.'
      : 'Look at the logs of the kubelet and the runtime, and restart the one that hangs.';
    return [failing(notReady, hint)];
  }
  const isSilent = status !== 'True';
  const cause = (isSilent || (await isLeaseLate(probing))) && (await lastReportError(probing));
  // After an outage of the API server, the kubelet takes some seconds to notice that it is back.
  const isRefused = cause && /forbidden|denied|webhook|Unauthorized|not found|x509|proxyconnect/.test(cause);
  if (cause && (isSilent || isRefused)) {
    const hint =
      "nodeboot reaches the cluster from here, so look at what it names: a policy or webhook, or the proxy variables of the kubelet's service.";
    return [failing(`The kubelet cannot renew its Lease or report to the cluster: ${cause}`, hint)];
  }
  if (isSilent) return [failing(notReady, "Look at the kubelet's log, and restart it if it hangs.")];
  const pressures = node.status?.conditions?.filter(({ type, status }) => status === 'True' && type in PRESSURES) ?? [];
  return pressures.map(({ type, message }) => failing(`${name} has ${type}: ${message}`, PRESSURES[type]));
}

/** The kubelet renews it four times in its duration, and has missed two. Its times are by this host's clock. */
async function isLeaseLate(probing: Probing): Promise<boolean> {
  const { identity, nodeName = '' } = probing.subject;
  const read = ({ signal }: Probing): Promise<Lease | undefined> =>
    find<Lease>(clientOf(probing, identity!.access), leasePath(nodeName), signal);
  const { value: lease, error } = await ask(probing, read, 0.9);
  const { renewTime = '', leaseDurationSeconds = 40 } = lease?.spec ?? {};
  return !error && !(Date.now() - Date.parse(renewTime) < leaseDurationSeconds * 550);
}
