import { askAny, serverOfCluster } from '../cluster/admin-api.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../config/decode.ts';
import { type DiscoverySpec, completeDiscovery, discoverySpecOf, serversInConfig } from '../config/discovery-spec.ts';
import { type Run, clientOf, nodeKeyOf } from '../engine/run.ts';
import { type Api, find, hasStatus } from '../kube/api.ts';
import { type Discovered, NEW_TOKEN, asBootstrapper, discoverByToken } from '../kube/discovery.observe.ts';
import { withFailover } from '../kube/failover.ts';
import { discoverByFile, hasCredentials, parseDiscoveryFile, withoutQuery } from '../kube/file-discovery.observe.ts';
import { type Node, nodePath } from '../kube/objects.ts';
import { fetchClusterSettings, readNetworkSettings } from '../kube/settings.observe.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { type Identity, isUsable } from '../state/identity.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { digString } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, RetryableError, hasCode, messageOf } from '../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../support/paths.ts';
import { TimedOut, inBackground, retry, sleep, withDeadline } from '../support/waiting.ts';
import { detectNodeName } from './detect/host.observe.ts';
import type { ClusterConnection, NodeRequest } from './inputs.ts';
import type { NodeLookup } from './membership.render.ts';
import { caFile, otherCluster, refuseOtherCa, refuseOtherPins } from './trust.observe.ts';

export type Connecting = Promise<ClusterConnection>;

/** Begins to contact the cluster, so that the host can be examined meanwhile. A run that only writes files contacts nothing. */
export async function beginConnection(run: Run, request: NodeRequest): Promise<{ connecting?: Connecting }> {
  if (request.mode.filesOnly) return {};
  const given = discoverySpecOf(request.config);
  const { identity } = request.existing;
  if (identity) await refuseOtherPins(run, identity, given.pins);
  const complete = (because?: string): Promise<DiscoverySpec> =>
    completeDiscovery(given, run.host.files).catch((error: unknown) => {
      if (!because) throw error;
      const hint = `A join with a fresh token repairs it. ${NEW_TOKEN}`;
      throw new NodebootError('CREDENTIALS_INVALID', `${because}. ${messageOf(error)}`, hint);
    });

  if (!isUsable(identity)) {
    const fault = identity?.expiresAt ? `expired at ${formatTime(identity.expiresAt)}` : 'is missing or damaged';
    const discovery = await complete(identity && `This node's certificate ${fault}`);
    return { connecting: inBackground(connectByDiscovery(run, request, discovery)) };
  }
  const connect = async (): Promise<ClusterConnection> =>
    (await connectWithCertificate(run, request, identity)) ??
    connectByDiscovery(run, request, await complete("The cluster no longer accepts this node's certificate"));
  return { connecting: inBackground(connect()) };
}

async function connectByDiscovery(
  run: Run,
  request: NodeRequest,
  discovery: DiscoverySpec,
): Promise<ClusterConnection> {
  const name = detectNodeName(run.host, request.spec.given.nodeName).value;
  const discovering = run.timed('discovery', () => discover(run, discovery));
  // The node's key is made while the cluster answers.
  if (!request.mode.dryRun) void inBackground(sleep(0).then(() => nodeKeyOf(run, name)));
  const { cluster, api: anonymous } = await discovering;
  const bootstrap = { ...cluster, token: discovery.tlsToken ?? cluster.token };
  const api = clientOf(run, bootstrap, anonymous.withToken(bootstrap.token));
  if (request.existing.identity) await refuseOtherCa(run, request.existing.identity, cluster);
  const settings = await run.timed('settings', () => fetchClusterSettings(api, run, { withToken: true }));
  const look = (): Promise<Node | undefined> => asBootstrapper(find(api, nodePath(name), run.signal));
  const node = await run.timed('node', () => retry(run, look));
  const { server, serverName, ca } = cluster;
  return { cluster: { server, serverName, ca }, caFile: await caFile(run, request, ca), bootstrap, settings, node };
}

async function discover(run: Run, spec: DiscoverySpec): Promise<Discovered> {
  const { endpoint = '', file, discoveryToken = '', tlsToken, pins } = spec;
  if (!file) {
    run.reporter.step(`Contacting the cluster at ${endpoint}`);
    const risk = 'anyone who has the token could pose as the cluster';
    if (pins.length === 0) run.reporter.warn(`The cluster's CA is not checked against a pin: ${risk}.`, 'INSECURE');
    return discoverByToken({ endpoint, token: discoveryToken, pins }, run.connect, run);
  }
  run.reporter.step(`Contacting the cluster that ${withoutQuery(file)} names`);
  const cluster = await readDiscoveryFile(run, file);
  if (!tlsToken && !hasCredentials(cluster)) {
    const message = 'The discovery file holds no credentials, and no token is given';
    const limit = file.startsWith('https://')
      ? " A downloaded file may not run a plugin or name this host's files."
      : '';
    throw new NodebootError('USAGE', message, `Add --tls-bootstrap-token or --token-file.${limit}`);
  }
  // A token replaces the file's credentials.
  const access = tlsToken ? { ...cluster, certificate: undefined, key: undefined, plugin: undefined } : cluster;
  return discoverByFile(access, pins, run.connect, run);
}

async function readDiscoveryFile(run: Run, file: string): Promise<Discovered['cluster']> {
  const { files } = run.host;
  // A downloaded file may not name this host's files or programs.
  if (file.startsWith('https://')) {
    const text = await retry(run, () => run.download(file, run.signal));
    return parseDiscoveryFile(file, text);
  }
  const bytes = await files.readBytes(file, MAX_CONFIG_BYTES + 1);
  return parseDiscoveryFile(file, bytes && decodeText(file, bytes), files);
}

// A node that has joined and has nothing to change must not wait long for a cluster that is down.
const MEMBER_WAIT_MS = 3000;

/** Undefined when the cluster refuses the node's certificate. */
async function connectWithCertificate(
  run: Run,
  request: NodeRequest,
  identity: Identity,
): Promise<ClusterConnection | undefined> {
  try {
    await confirmSameCluster(run, request, identity);
    const own = await connectAsMember(run, request, identity);
    const connection = (own.unreachable && (await followCluster(run, request, identity))) || own;
    const { kubeletConfig, clusterConfig } = connection.settings;
    if (kubeletConfig && clusterConfig) return connection;
    const fetched = await fetchClusterSettings(clientOf(run, connection.cluster), run);
    return { ...connection, settings: { ...fetched, ...(kubeletConfig && { kubeletConfig }) } };
  } catch (error) {
    if (hasStatus(error, 401)) return undefined;
    if (!hasCode(error, 'TLS_UNTRUSTED') || !error.message.includes('expected CA')) throw error;
    throw otherCluster(`${error.message}. The CA is the one in ${KUBELET_KUBECONFIG}`);
  }
}

/** A node whose server is gone goes where the cluster now says that it is, if the cluster answers at an address that the join names. */
async function followCluster(
  run: Run,
  request: NodeRequest,
  identity: Identity,
): Promise<ClusterConnection | undefined> {
  const { access } = identity;
  const others = serversInConfig(request.config).filter((server) => server !== access.server);
  const clients = others.map((server) => clientOf(run, { ...access, server }));
  const locate = async (api: Api, signal: AbortSignal): Promise<string> => {
    const { clusterConfig } = await readNetworkSettings(api, signal);
    const endpoint = hasLocalBalancer(clusterConfig) ? undefined : digString(clusterConfig, 'controlPlaneEndpoint');
    return endpoint ? serverOfCluster(api, endpoint, run) : api.server;
  };
  const server = (await askAny(run, clients, locate))?.answer;
  // A control plane's kubelet stays with its own API server.
  if (!server || server === access.server || request.role !== 'worker') return undefined;
  const connection = await connectAsMember(run, request, { ...identity, access: { ...access, server } });
  return connection.unreachable ? undefined : connection;
}

/** The cluster that a node belongs to, with the settings that the node has. It asks about its Node only if it can. */
export async function connectAsMember(run: Run, request: NodeRequest, identity: Identity): Promise<ClusterConnection> {
  const cluster = identity.access;
  const name = isUsable(identity) && !request.mode.filesOnly && identity.nodeName;
  const seen = name
    ? await run.timed('node', () => askForNode(run, cluster, name))
    : { unreachable: 'It was not asked' };
  return { cluster, caFile: await caFile(run, request, cluster.ca), settings: request.existing.settings, ...seen };
}

export async function askForNode(run: Run, access: Access, name: string): Promise<NodeLookup> {
  const look = (signal: AbortSignal): Promise<Node | undefined> => find(clientOf(run, access), nodePath(name), signal);
  try {
    return { node: await withDeadline(run.signal, MEMBER_WAIT_MS, look) };
  } catch (error) {
    if (error instanceof RetryableError) return { unreachable: error.message };
    if (error instanceof TimedOut) return { unreachable: `${access.server} did not answer` };
    throw error;
  }
}

/** Without a pin, only the discovery file or the endpoint itself can tell which cluster the command means. */
async function confirmSameCluster(run: Run, request: NodeRequest, identity: Identity): Promise<void> {
  const { pins, file } = discoverySpecOf(request.config);
  const servers = serversInConfig(request.config);
  if (pins.length > 0) return;
  if (file) {
    // The file may be gone once the node has joined, as the token may.
    const read = (signal: AbortSignal): Promise<Discovered['cluster']> => readDiscoveryFile({ ...run, signal }, file);
    const cluster = await withDeadline(run.signal, MEMBER_WAIT_MS, read).catch(() => undefined);
    if (cluster) await refuseOtherCa(run, identity, cluster);
  } else if (servers.length > 0 && !servers.includes(identity.access.server)) {
    const other = withFailover(servers.map((server) => clientOf(run, { ...identity.access, server })));
    await retry(run, () => other.call('GET', '/version', { signal: run.signal }));
  }
}
