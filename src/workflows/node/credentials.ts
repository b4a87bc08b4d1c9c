import type { Files } from '../../host/files.ts';
import { effectiveSetting, effectiveSwitch } from '../../kubelet/configuration.ts';
import { parseFlags } from '../../kubelet/flag.ts';
import { generateKey } from '../../pki/keys.ts';
import { type Access, renderKubeconfig } from '../../pki/kubeconfig.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import * as paths from '../../support/paths.ts';
import type { RenderedNode } from './render.ts';

/** The kubelet's client certificate, laid out as the kubelet itself would, so that it can rotate it. kubelet.conf is last. */
export function credentialFiles(cluster: Access, certificate: string, key: string): DesiredFile[] {
  const stamp = new Date().toISOString().slice(0, 19).replaceAll(/[T:]/g, '-');
  const pem = `${paths.KUBELET_PKI_FOLDER}/kubelet-client-${stamp}.pem`;
  return [
    { path: pem, content: certificate + key, secret: true },
    { path: paths.KUBELET_CLIENT_PEM, linkTo: pem },
    kubeconfigFile(cluster),
  ];
}

export function kubeconfigFile(cluster: Access): DesiredFile {
  const names = { cluster: 'default-cluster', user: 'default-auth', context: 'default-context' };
  const user = { 'client-certificate': paths.KUBELET_CLIENT_PEM, 'client-key': paths.KUBELET_CLIENT_PEM };
  return { path: paths.KUBELET_KUBECONFIG, content: renderKubeconfig(cluster, names, user), secret: true };
}

const HOUR_MS = 3_600_000;

/** The self-signed serving certificate that the kubelet would otherwise make, with two slow RSA keys, as it starts. */
export async function servingFiles(
  target: Files,
  { commandLine, config, facts }: RenderedNode,
): Promise<DesiredFile[]> {
  const flags = parseFlags(commandLine);
  const provided =
    effectiveSwitch('rotate-server-certificates', flags, config) ||
    ['tls-cert-file', 'cert-dir'].some((flag) => effectiveSetting(flag, flags, config));
  const ciphers = effectiveSetting('tls-cipher-suites', flags, config);
  const needsRsa = ciphers !== undefined && !ciphers.includes('ECDSA');
  if (provided || needsRsa || (await target.lstat(paths.KUBELET_SERVING_CERTIFICATE))) return [];
  const { certificate, key } = await createServingPair(facts.nodeName.value);
  return [
    { path: paths.KUBELET_SERVING_KEY, content: key, secret: true },
    { path: paths.KUBELET_SERVING_CERTIFICATE, content: certificate },
  ];
}

async function createServingPair(nodeName: string): Promise<{ certificate: string; key: string }> {
  const [key, { createCertificate }] = await Promise.all([generateKey('ECDSA-P256'), import('../../pki/x509.ts')]);
  const notBefore = new Date(Date.now() - HOUR_MS);
  const notAfter = new Date(notBefore.getTime() + 365 * 24 * HOUR_MS);
  const certificate = await createCertificate(
    { commonName: nodeName, altNames: [nodeName], usages: ['server'], notBefore, notAfter },
    key,
  );
  return { certificate, key };
}
