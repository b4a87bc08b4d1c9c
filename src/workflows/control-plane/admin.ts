import { flagOfPod } from '../../control-plane/read-pod.ts';
import { type ReadFile, hasExpired, readKubeconfig } from '../../pki/cluster-pki.ts';
import { parseCertificates, pinsOf } from '../../pki/inspect.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import { hostOf, joinHostPort } from '../../support/address.ts';
import { NodebootError } from '../../support/errors.ts';
import { ADMIN_KUBECONFIG, KUBERNETES_FOLDER } from '../../support/paths.ts';
import { shellCommand } from '../../support/shell.ts';
import type { Pods } from './present.ts';

/** The named kubeconfig, or else this control plane's. Until a new cluster has its bindings, only super-admin.conf works. */
export async function adminAccess(read: ReadFile, kubeconfig?: string): Promise<Access> {
  const paths = kubeconfig ? [kubeconfig] : [`${KUBERNETES_FOLDER}/super-admin.conf`, ADMIN_KUBECONFIG];
  const found = (await Promise.all(paths.map((path) => readKubeconfig(path, read)))).filter((access) => !!access);
  const usable = found.find(({ certificate = '' }) => !parseCertificates(certificate).slice(0, 1).some(hasExpired));
  if (usable) return usable;
  throw found.length > 0
    ? new NodebootError(
        'CREDENTIALS_INVALID',
        `The certificate in ${paths.at(-1)} has expired`,
        "Run 'nodeboot certs renew all' on a control plane.",
      )
    : new NodebootError(
        'CREDENTIALS_INVALID',
        `${paths.at(-1)} does not exist`,
        "Run this on a control plane, or name an administrator's kubeconfig with --kubeconfig.",
      );
}

/** The same credentials for this host's own API server, which needs neither a load balancer nor a proxy. */
export function localAccess(access: Access, pods: Pods): Access {
  const [address, port] = ['advertise-address', 'secure-port'].map((flag) => flagOfPod(pods['kube-apiserver'], flag));
  return address && port ? { ...access, server: `https://${joinHostPort(address, port)}`, direct: true } : access;
}

export function joinCommandOf({ server, ca = '' }: Access, token: string, certificateKey?: string): string {
  return shellCommand([
    ...['nodeboot', 'join', joinHostPort(hostOf(server), new URL(server).port || 443), '--token', token],
    ...pinsOf(ca).flatMap((pin) => ['--discovery-token-ca-cert-hash', pin]),
    ...(certificateKey ? ['--control-plane', '--certificate-key', certificateKey] : []),
  ]);
}
