import type { Api } from '../cluster/api.ts';
import { flagOfPod } from '../control-plane/read-pod.ts';
import { type ReadFile, hasExpired, readKubeconfig } from '../pki/cluster-pki.ts';
import { parseCertificates, pinsOf } from '../pki/inspect.ts';
import type { Access } from '../pki/kubeconfig.ts';
import type { Run } from '../run/run.ts';
import { hostOf, joinHostPort } from '../support/address.ts';
import { NodebootError } from '../support/errors.ts';
import { ADMIN_KUBECONFIG, SUPER_ADMIN_KUBECONFIG } from '../support/paths.ts';
import { shellCommand } from '../support/shell.ts';
import { readPod } from './pods.ts';

/** The named kubeconfig, or else this control plane's. Until a new cluster has its bindings, only super-admin.conf works. */
export async function adminAccess(read: ReadFile, kubeconfig?: string): Promise<Access> {
  const candidates = kubeconfig ? [kubeconfig] : [SUPER_ADMIN_KUBECONFIG, ADMIN_KUBECONFIG];
  const found = (await Promise.all(candidates.map((path) => readKubeconfig(path, read)))).filter((access) => !!access);
  const usable = found.find(({ certificate = '' }) => !parseCertificates(certificate).slice(0, 1).some(hasExpired));
  if (usable) return usable;
  throw found.length > 0
    ? new NodebootError(
        'CREDENTIALS_INVALID',
        `The certificate in ${candidates.at(-1)} has expired`,
        "Run 'nodeboot certs renew all' on a control plane.",
      )
    : new NodebootError(
        'CREDENTIALS_INVALID',
        `${candidates.at(-1)} does not exist`,
        "Run this on a control plane, or name an administrator's kubeconfig with --kubeconfig.",
      );
}

/** The run's client as an administrator. This host's own API server needs neither a load balancer nor a proxy. */
export const adminClient = (run: Run, kubeconfig?: string): Promise<Api> =>
  run.keep(`admin ${kubeconfig}`, async () => {
    const { target } = run.host;
    const access = await adminAccess((path) => target.read(path), kubeconfig);
    const pod = kubeconfig ? undefined : await readPod(target, 'kube-apiserver');
    const [address, port] = ['advertise-address', 'secure-port'].map((flag) => flagOfPod(pod, flag));
    return run.connect(
      address && port ? { ...access, server: `https://${joinHostPort(address, port)}`, direct: true } : access,
    );
  });

export function joinCommandOf({ server, ca = '' }: Access, token: string, certificateKey?: string): string {
  return shellCommand([
    ...['nodeboot', 'join', joinHostPort(hostOf(server), new URL(server).port || 443), '--token', token],
    ...pinsOf(ca).flatMap((pin) => ['--discovery-token-ca-cert-hash', pin]),
    ...(certificateKey ? ['--control-plane', '--certificate-key', certificateKey] : []),
  ]);
}
