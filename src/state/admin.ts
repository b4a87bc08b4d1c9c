import { type Run, clientOf } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import type { Api } from '../kube/api.ts';
import { withFailover } from '../kube/failover.ts';
import { confirmingRefusals } from '../kube/forbidden.ts';
import { OWN_CLIENT, credentialPath } from '../manifests/pki-plan.ts';
import { certificatesDirOf, endpointOfPod, flagOfPod } from '../manifests/read-pod.ts';
import { hasExpired, readKubeconfig, readPair } from '../pki/cluster-pki.ts';
import { matchesKey, parseCertificates, pinsOf } from '../pki/inspect.ts';
import type { Access, Reader } from '../pki/kubeconfig.ts';
import { hostOf, joinHostPort } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG } from '../support/paths.ts';
import { shellCommand } from '../support/shell.ts';
import { readPod } from './pods.observe.ts';

/** The named kubeconfig, or on a control plane nodeboot's own certificate, with an administrator's where that is refused. */
export async function adminAccess(files: Reader, kubeconfig?: string): Promise<Access> {
  const admin = await kubeconfigAccess(files, kubeconfig);
  if (kubeconfig && kubeconfig !== ADMIN_KUBECONFIG) return admin;
  const folder = certificatesDirOf(await readPod(files, 'kube-apiserver'));
  const own = await readPair(credentialPath(OWN_CLIENT, folder), files);
  const [leaf] = parseCertificates(own.certificate ?? '');
  if (!leaf || !matchesKey(leaf, own.key ?? '')) return admin;
  const { token, certificate, key, ...cluster } = admin;
  return { ...cluster, ...own, orElse: { token, certificate, key } };
}

/** Until a cluster has its bindings, only super-admin.conf works. */
export async function kubeconfigAccess(files: Reader, kubeconfig?: string): Promise<Access> {
  const candidates = kubeconfig ? [kubeconfig] : [SUPER_ADMIN_KUBECONFIG, ADMIN_KUBECONFIG];
  const found = (await Promise.all(candidates.map((path) => readKubeconfig(path, files)))).filter((item) => !!item);
  const usable = found.find(({ certificate = '' }) => !parseCertificates(certificate).slice(0, 1).some(hasExpired));
  if (usable) return usable;
  const refuse = (message: string, hint: string): Error => new NodebootError('CREDENTIALS_INVALID', message, hint);
  const path = candidates.at(-1);
  const renew = "Run 'nodeboot certs renew all' on a control plane.";
  if (found.length > 0) throw refuse(`The certificate in ${path} has expired`, renew);
  const elsewhere = "Run this on a control plane, or name an administrator's kubeconfig with --kubeconfig.";
  throw refuse(`${path} does not exist`, elsewhere);
}

const keyOf = (kubeconfig: string | undefined): string => `admin ${kubeconfig}`;

/** The run's client as an administrator. This host's own API server needs neither a load balancer nor a proxy. */
export const adminClient = (run: Run, kubeconfig?: string): Promise<Api> =>
  run.keep(keyOf(kubeconfig), async () => {
    const { target } = run.host;
    const access = await adminAccess(target, kubeconfig);
    const server = kubeconfig ? undefined : await localApiServer(target);
    return confirmingRefusals(run.connect(server ? { ...access, server, direct: true } : access));
  });

/** For a run that moves this host's API server, whose manifest and certificate do not have the new address yet. */
export const useAdminAt = (run: Run, server: string): Promise<Api> =>
  run.keep(keyOf(undefined), async () => {
    const access = await adminAccess(run.host.target);
    return confirmingRefusals(run.connect({ ...access, server, serverName: 'kubernetes', direct: true }));
  });

/** As `adminClient`, for work that must go on while this host's API server is down. */
export async function failoverAdminClient(run: Run, kubeconfig?: string): Promise<Api> {
  const [own, shared] = await Promise.all([adminClient(run, kubeconfig), adminAccess(run.host.target, kubeconfig)]);
  return own.server === shared.server ? own : withFailover([own, confirmingRefusals(clientOf(run, shared))]);
}

/** The ways to the cluster with a node's credentials. A control plane's kubelet talks to its own API server alone. */
export async function routesOf(files: Files, access: Access): Promise<Access[]> {
  const { server = access.server } = (await readKubeconfig(ADMIN_KUBECONFIG, files).catch(() => undefined)) ?? {};
  const isControlPlane = server !== access.server && (await readPod(files, 'kube-apiserver'));
  return isControlPlane ? [access, { ...access, server }] : [access];
}

export async function localApiServer(files: Files): Promise<string | undefined> {
  const pod = await readPod(files, 'kube-apiserver');
  const address = endpointOfPod(pod).address;
  const port = flagOfPod(pod, 'secure-port');
  return address && port ? `https://${joinHostPort(address, port)}` : undefined;
}

/** Where a host that is no node yet reaches a cluster. */
export interface JoinTarget {
  servers: string[];
  ca?: string;
}

export function joinCommandOf({ servers, ca = '' }: JoinTarget, token: string, certificateKey?: string): string {
  const endpoints = [...new Set(servers)].map((server) => joinHostPort(hostOf(server), new URL(server).port || 443));
  return shellCommand([
    ...['nodeboot', 'join', endpoints.join(','), '--token', token],
    ...pinsOf(ca).flatMap((pin) => ['--discovery-token-ca-cert-hash', pin]),
    ...(certificateKey ? ['--control-plane', '--certificate-key', certificateKey] : []),
  ]);
}
