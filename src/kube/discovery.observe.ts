import { createHmac, timingSafeEqual } from 'node:crypto';
import { SET_THE_CLOCK } from '../net/transport.ts';
import { parseCertificates, pinnedPartOf, pinsOf } from '../pki/inspect.ts';
import { type Access, loadKubeconfig } from '../pki/kubeconfig.ts';
import { serversAt } from '../support/address.ts';
import { BALANCER_SERVER } from '../support/balancer-address.ts';
import { digString } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError, RetryableError, hasCode } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { type Waiting, retry, withAbort } from '../support/waiting.ts';
import { type Api, type Connect, ApiError, badReply, hasStatus } from './api.ts';
import { type ConfigMap, configMapPath } from './objects.ts';

export interface TokenDiscovery {
  /** HOST:PORT, or several with commas between. */
  endpoint: string;
  token: string;
  /** Empty only when the user chose to skip the check. */
  pins: string[];
}

/** A cluster whose CA is trusted, and a client for it that the caller must close. */
export interface Discovered {
  cluster: Access & { ca: string };
  api: Api;
}

export const CLUSTER_INFO_PATH = configMapPath('kube-public', 'cluster-info');

/** Learns the cluster's CA and address. The token never leaves this process here, and the client is anonymous. */
export function discoverByToken(discovery: TokenDiscovery, connect: Connect, waiting: Waiting): Promise<Discovered> {
  const untrusted = serversAt(discovery.endpoint).map((server) => connect({ server, insecure: true }));
  const attempt = (): Promise<Discovered> =>
    firstToAnswer(untrusted, waiting.signal, (api, signal) => discoverAt(api, discovery, connect, signal));
  return retry(waiting, attempt).finally(() => untrusted.forEach((api) => api.close()));
}

/** Asks all at once. If none answers, a refusal that will not pass outranks the other failures. */
function firstToAnswer(
  apis: Api[],
  outer: AbortSignal,
  ask: (api: Api, signal: AbortSignal) => Promise<Discovered>,
): Promise<Discovered> {
  return withAbort(outer, async (signal) => {
    const attempts = apis.map((api) => ask(api, signal));
    const first = await Promise.any(attempts).catch(({ errors }: { errors: NodebootError[] }) => {
      const lasting = errors.find((error) => !(error instanceof RetryableError));
      if (lasting ?? errors.length === 1) throw lasting ?? errors[0]!;
      // One that has answered says more than one that is down.
      const { code, hint } = errors.find((error) => error.code !== 'API_UNREACHABLE') ?? errors[0]!;
      throw new RetryableError(code, [...new Set(errors.map(({ message }) => message))].join('. '), hint);
    });
    for (const attempt of attempts)
      attempt.then(
        (other) => other !== first && other.api.close(),
        () => {},
      );
    return first;
  });
}

async function discoverAt(
  untrusted: Api,
  { token, pins }: TokenDiscovery,
  connect: Connect,
  signal: AbortSignal,
): Promise<Discovered> {
  const { server } = untrusted;
  const kubeconfig = verifySignature(server, await fetchClusterInfo(untrusted, signal), token);
  const cluster = await readClusterInfo(server, kubeconfig);
  if (pins.length === 0) return { cluster, api: connect(cluster) };

  const pinned = pinnedCas(server, cluster.ca, pins);
  checkClock(pinned);
  const api = connect({ server, ca: pinned });
  try {
    const confirmed = await fetchClusterInfo(api, signal);
    if (confirmed.data?.kubeconfig !== kubeconfig) throw changedInTransit(server);
  } catch (error) {
    api.close();
    throw explainUnpinned(error, server, cluster.ca, pinned);
  }
  // A server with a pinned CA has now vouched for the whole bundle, which holds a second CA during a rotation.
  if (cluster.server === server && cluster.ca === pinned) return { cluster, api };
  api.close();
  return { cluster, api: connect(cluster) };
}

/** The detached JWS that the controller manager stores in cluster-info for a token. */
export function signClusterInfo(kubeconfig: string, token: string): string {
  const [id = '', secret = ''] = token.split('.');
  const encode = (text: string): string => Buffer.from(text).toString('base64url');
  const header = encode(JSON.stringify({ alg: 'HS256', kid: id }));
  const signature = createHmac('sha256', secret).update(`${header}.${encode(kubeconfig)}`);
  return `${header}..${signature.digest('base64url')}`;
}

async function fetchClusterInfo(api: Api, signal: AbortSignal): Promise<ConfigMap> {
  try {
    return await api.call<ConfigMap>('GET', CLUSTER_INFO_PATH, { signal });
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    throw new RetryableError(
      'API_NOT_READY',
      `${api.server} does not serve cluster-info to anonymous clients (${error.status})`,
      'A new cluster does within seconds. If this one has anonymous access turned off, use --discovery-file.',
    );
  }
}

function verifySignature(server: string, info: ConfigMap, token: string): string {
  const id = token.slice(0, 6);
  const kubeconfig = digString(info, 'data', 'kubeconfig');
  if (!kubeconfig) throw badReply(server, 'sent a cluster-info without a kubeconfig');
  const signature = digString(info, 'data', `jws-kubeconfig-${id}`);
  const unknown = 'the token is unknown or has expired, or the cluster is still starting';
  if (signature === undefined)
    throw new RetryableError('TOKEN_UNKNOWN', `The cluster has no signature for token ${id}: ${unknown}`, NEW_TOKEN);
  const given = Buffer.from(signature);
  const expected = Buffer.from(signClusterInfo(kubeconfig, token));
  if (given.length !== expected.length || !timingSafeEqual(given, expected)) {
    const message = `The cluster knows token ${id}, but the secret after the dot is wrong`;
    throw new NodebootError('TOKEN_SECRET_WRONG', message, `Copy the token again. ${NEW_TOKEN}`);
  }
  return kubeconfig;
}

export const NEW_TOKEN = "For a new token, run 'nodeboot token create --print-join-command' on a control plane.";

/** A new cluster refuses a bootstrap token until its Secret and RBAC rules arrive, so a refusal may pass. */
export const asBootstrapper = <T>(call: Promise<T>): Promise<T> => call.catch(explainRefusal);

function explainRefusal(error: unknown): never {
  if (!hasStatus(error, 401, 403)) throw error;
  const unknown = 'The API server does not accept the token: it is unknown or has expired';
  if (error.status === 401) throw new RetryableError('TOKEN_UNKNOWN', unknown, NEW_TOKEN);
  const group = 'The token must be in the group system:bootstrappers:kubeadm:default-node-token';
  throw new RetryableError('API_NOT_READY', error.message, `${group}, and the cluster needs kubeadm's RBAC rules.`);
}

/** A cluster with the local balancer names that. Until a host has one, it stays with the `server` that has answered. */
export async function readClusterInfo(server: string, kubeconfig: string): Promise<Discovered['cluster']> {
  const refuse = (problem: string): Error => badReply(server, `sent a cluster-info that ${problem}`);
  const { server: address, ca = '' } = await loadKubeconfig(kubeconfig, '/', undefined, refuse);
  if (parseCertificates(ca).length === 0) throw refuse('has no CA certificate');
  return { server: address === BALANCER_SERVER ? server : address, ca };
}

/** The part of a bundle by which to verify the server that sent it. Anyone can add a CA of their own to the real one. */
export function pinnedCas(server: string, ca: string, pins: string[]): string {
  const pinned = pinnedPartOf(ca, pins);
  if (pinned) return pinned;
  throw new NodebootError(
    'CA_PIN_MISMATCH',
    `The CA of ${server} has the hash ${excerpt(pinsOf(ca).join(', '))}, which matches no --discovery-token-ca-cert-hash`,
    "This is another cluster, or the hash is wrong. Get the right one on a control plane: 'nodeboot token create --print-join-command'.",
  );
}

/** Says more of a server that failed verification while a part of its bundle was left out. */
export function explainUnpinned(error: unknown, server: string, ca: string, pinned: string): unknown {
  const isUnknownIssuer = hasCode(error, 'TLS_UNTRUSTED') && error.message.includes('expected CA');
  if (!isUnknownIssuer || pinsOf(ca).length === pinsOf(pinned).length) return error;
  return new NodebootError(
    'CA_PIN_MISMATCH',
    `${server} has several CAs, and its certificate is not from one that matches a --discovery-token-ca-cert-hash`,
    "Another server may be posing as the cluster. If the cluster's CA is being rotated, get all of its hashes on a control plane: 'nodeboot token create --print-join-command'.",
  );
}

export function checkClock(ca: string): void {
  const start = Math.min(...parseCertificates(ca).map(({ validFrom }) => Date.parse(validFrom)));
  if (!Number.isFinite(start) || start <= Date.now()) return;
  throw new RetryableError(
    'CLOCK_SKEW',
    `This host's clock reads ${formatTime(Date.now())}, but the cluster's CA is valid only from ${formatTime(start)}`,
    SET_THE_CLOCK,
  );
}

function changedInTransit(server: string): NodebootError {
  const message = `${server} sent a different cluster-info over verified TLS than it did before`;
  const hint = 'Something between this host and the cluster may be changing replies. Do not join until you know what.';
  return new NodebootError('TLS_UNTRUSTED', message, hint);
}
