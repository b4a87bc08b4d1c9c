import { type Api, find, hasStatus } from '../../cluster/api.ts';
import { asBootstrapper } from '../../cluster/bootstrapper.ts';
import { type Discovered, NEW_TOKEN, discoverByToken } from '../../cluster/discovery.ts';
import { discoverByFile, hasCredentials, parseDiscoveryFile, withoutQuery } from '../../cluster/file-discovery.ts';
import { type Node, nodePath } from '../../cluster/objects.ts';
import { type ClusterSettings, fetchClusterSettings } from '../../cluster/settings.ts';
import { MAX_CONFIG_BYTES, decodeText } from '../../config/decode.ts';
import { type DiscoverySpec, completeDiscovery } from '../../config/discovery-spec.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError, NotYet, messageOf } from '../../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../../support/paths.ts';
import { TimedOut, retry, withDeadline } from '../../support/waiting.ts';
import { type Identity, isUsable } from '../node/identity.ts';
import type { Past } from '../node/past.ts';
import type { Run } from '../run.ts';
import { otherCluster, refuseOtherCa, refuseOtherPins } from './trust.ts';

/** A trusted cluster, and what it says of this node. */
export interface Contact extends Discovered {
  /** False when `api` speaks as the node; true when it speaks as a bootstrapper, and the node needs a certificate. */
  isNew: boolean;
  settings: ClusterSettings;
  node: Node | undefined;
  /** Why a node that has joined could not ask about its Node. */
  unreachable?: string;
}

/** A kubelet reads its credentials and registers its Node only as it starts. */
export function reasonToRestart({ isNew, node, unreachable }: Contact): string | undefined {
  if (isNew) return 'it has new credentials';
  return node || unreachable ? undefined : 'the cluster has no Node for it';
}

/** Closes the client of a contact that may still be on its way, or may have failed. */
export const hangUp = (contacting: Promise<Contact>): void =>
  void contacting.then(
    ({ api }) => api.close(),
    () => {},
  );

/** Checks what needs no network, and gives the function that contacts the cluster. */
export async function prepareContact(
  run: Run,
  given: DiscoverySpec,
  past: Past,
  nodeName: string,
): Promise<() => Promise<Contact>> {
  const { identity } = past;
  if (identity) refuseOtherPins(identity, given.pins);
  const complete = (because?: string): Promise<DiscoverySpec> =>
    completeDiscovery(given, (path, limit) => run.host.files.readBytes(path, limit)).catch((error: unknown) => {
      if (!because) throw error;
      throw new NodebootError(
        'CREDENTIALS_INVALID',
        `${because}. ${messageOf(error)}`,
        `A join with a fresh token repairs it. ${NEW_TOKEN}`,
      );
    });

  if (!isUsable(identity)) {
    const lapse = identity?.expiresAt ? `expired at ${formatTime(identity.expiresAt)}` : 'is missing or damaged';
    const discovery = await complete(identity && `This node's certificate ${lapse}`);
    return () => asNewcomer(run, discovery, past, nodeName);
  }
  return async () =>
    (await asMember(run, given, past, identity)) ??
    asNewcomer(run, await complete("The cluster no longer accepts this node's certificate"), past, nodeName);
}

async function asNewcomer(run: Run, discovery: DiscoverySpec, past: Past, nodeName: string): Promise<Contact> {
  const { cluster, api: anonymous } = await run.timed('discovery', () => discover(run, discovery));
  const api = anonymous.withToken(discovery.tlsToken ?? cluster.token);
  try {
    if (past.identity) refuseOtherCa(past.identity, cluster);
    const settings = await run.timed('settings', () => fetchClusterSettings(api, run));
    const node = await run.timed('node', () =>
      retry(run, () => asBootstrapper(find<Node>(api, nodePath(nodeName), run.signal))),
    );
    return { cluster, api, isNew: true, settings, node };
  } catch (error) {
    api.close();
    throw error;
  }
}

async function discover(
  run: Run,
  { endpoint = '', file, discoveryToken = '', tlsToken, pins }: DiscoverySpec,
): Promise<Discovered> {
  if (!file) {
    run.reporter.step(`Contacting the cluster at ${endpoint}`);
    if (pins.length === 0)
      run.reporter.warn(
        "The cluster's CA is not checked against a pin: anyone who has the token could pose as the cluster.",
      );
    return discoverByToken({ endpoint, token: discoveryToken, pins }, run.connect, run);
  }
  run.reporter.step(`Contacting the cluster that ${withoutQuery(file)} names`);
  const cluster = await readDiscoveryFile(run, file);
  if (!tlsToken && !hasCredentials(cluster)) {
    throw new NodebootError(
      'USAGE',
      'The discovery file holds no credentials, and no token is given',
      'Add --tls-bootstrap-token or --token-file.',
    );
  }
  // A token replaces the file's credentials.
  return discoverByFile(
    tlsToken ? { ...cluster, certificate: undefined, key: undefined } : cluster,
    pins,
    run.connect,
    run,
  );
}

async function readDiscoveryFile(run: Run, file: string): Promise<Discovered['cluster']> {
  const { files } = run.host;
  // A downloaded file may not name this host's files.
  if (file.startsWith('https://')) {
    return parseDiscoveryFile(file, await retry(run, () => run.download(file, run.signal)), () =>
      Promise.resolve(undefined),
    );
  }
  const bytes = await files.readBytes(file, MAX_CONFIG_BYTES + 1);
  return parseDiscoveryFile(file, bytes && decodeText(file, bytes), (path) => files.read(path));
}

// A node that has joined and has nothing to change must not wait long for a cluster that is down.
const MEMBER_PATIENCE_MS = 3000;

/** Undefined when the cluster refuses the node's certificate. */
async function asMember(
  run: Run,
  discovery: DiscoverySpec,
  past: Past,
  identity: Identity & { nodeName: string },
): Promise<Contact | undefined> {
  const cluster = identity.access;
  const api = run.connect(cluster);
  try {
    await confirmSameCluster(run, discovery, identity);
    const asked = await run.timed('node', () => askForNode(api, identity.nodeName, run.signal));
    const { kubeletConfig, clusterConfig } = past.settings;
    const known =
      kubeletConfig && clusterConfig ? { kubeletConfig, clusterConfig } : await fetchClusterSettings(api, run);
    return { cluster, api, isNew: false, settings: { ...known, ...(kubeletConfig && { kubeletConfig }) }, ...asked };
  } catch (error) {
    api.close();
    if (hasStatus(error, 401)) return undefined;
    if (!(error instanceof NodebootError && error.code === 'TLS_UNTRUSTED' && error.message.includes('expected CA')))
      throw error;
    throw otherCluster(`${error.message}. The CA is the one in ${KUBELET_KUBECONFIG}`);
  }
}

export async function askForNode(
  api: Api,
  name: string,
  parent: AbortSignal,
): Promise<Pick<Contact, 'node' | 'unreachable'>> {
  try {
    return {
      node: await withDeadline(parent, MEMBER_PATIENCE_MS, (signal) => find<Node>(api, nodePath(name), signal)),
    };
  } catch (error) {
    if (error instanceof NotYet) return { node: undefined, unreachable: error.message };
    if (error instanceof TimedOut) return { node: undefined, unreachable: `${api.server} did not answer` };
    throw error;
  }
}

/** Without a pin, only the discovery file or the endpoint itself can tell which cluster the command means. */
async function confirmSameCluster(
  run: Run,
  { pins, endpoint, file }: DiscoverySpec,
  identity: Identity,
): Promise<void> {
  if (pins.length > 0) return;
  if (file) {
    // The file may be gone once the node has joined, as the token may.
    const read = (signal: AbortSignal): Promise<Discovered['cluster']> => readDiscoveryFile({ ...run, signal }, file);
    const cluster = await withDeadline(run.signal, MEMBER_PATIENCE_MS, read).catch(() => undefined);
    if (cluster) refuseOtherCa(identity, cluster);
  } else if (endpoint && `https://${endpoint}` !== identity.access.server) {
    const other = run.connect({ ...identity.access, server: `https://${endpoint}` });
    await retry(run, () => other.call('GET', '/version', { signal: run.signal })).finally(() => other.close());
  }
}
