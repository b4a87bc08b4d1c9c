import { type Run, clientOf } from '../engine/run.ts';
import type { Files } from '../host/files.ts';
import type { Api } from '../kube/api.ts';
import { commonNameOf, expiryOf, matchesKey, parseCertificates } from '../pki/inspect.ts';
import { type Access, KubeconfigError, loadKubeconfig } from '../pki/kubeconfig.ts';
import { allow, NodebootError } from '../support/errors.ts';
import { CA_CERTIFICATE, KUBELET_CLIENT_PEM, KUBELET_KUBECONFIG } from '../support/paths.ts';
import type { State } from './state.ts';

/** The cluster that this host's kubelet belongs to, and who it is there. */
export interface Identity {
  access: Access & { ca: string };
  /** These two are absent when the certificate or its key is lost. */
  nodeName?: string;
  expiresAt?: Date;
  /** kubelet.conf is gone or unreadable, but all that it would say is still here. */
  needsKubeconfig: boolean;
}

export const isUsable = (identity: Identity | undefined): identity is Identity & { nodeName: string } =>
  (identity?.expiresAt?.getTime() ?? 0) > Date.now();

/** The run's client as this node, with the credentials that the host has now. */
export const nodeClient = (run: Run): Promise<Api> =>
  run.keep('node', async () => {
    const identity = await readIdentity(run.host.target, undefined);
    if (isUsable(identity)) return clientOf(run, identity.access);
    throw new NodebootError('USAGE', 'This node has no certificate', 'Run the phase kubelet-start first.');
  });

export async function readIdentity(files: Files, state: State | undefined): Promise<Identity | undefined> {
  const configured = await readKubeconfig(files);
  const access = configured ?? (await reassemble(files, state));
  if (!access?.ca) return undefined;

  const [certificate] = parseCertificates(access.certificate ?? '');
  const whole = certificate && matchesKey(certificate, access.key ?? '');
  const nodeName = whole ? /^system:node:(.+)$/.exec(commonNameOf(certificate) ?? '')?.[1] : undefined;
  return {
    access: { ...access, ca: access.ca },
    ...(whole && nodeName && { nodeName, expiresAt: expiryOf(certificate) }),
    needsKubeconfig: !configured,
  };
}

async function readKubeconfig(files: Files): Promise<Access | undefined> {
  const text = (await files.read(KUBELET_KUBECONFIG)) ?? '';
  const isDamaged = (error: unknown): boolean => error instanceof KubeconfigError;
  const access = await loadKubeconfig(text, KUBELET_KUBECONFIG, files).catch(allow(isDamaged));
  // As for the kubelet, a rotated certificate outranks one that is embedded.
  const rotated = access && (await files.read(KUBELET_CLIENT_PEM));
  return access && rotated ? { ...access, certificate: rotated, key: rotated } : access;
}

async function reassemble(files: Files, state: State | undefined): Promise<Access | undefined> {
  const pem = state?.cluster && (await files.read(KUBELET_CLIENT_PEM));
  if (!state?.cluster || !pem) return undefined;
  return { server: state.cluster.server, ca: await files.read(CA_CERTIFICATE), certificate: pem, key: pem };
}
