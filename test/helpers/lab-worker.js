// What the lab tests of a worker share.
import { generateKey } from '../../src/pki/keys.ts';
import { createCertificate } from '../../src/pki/x509.ts';
import { startHost } from './lab.js';

/** A fresh host, whose name no Node has. */
export async function freshWorker(controlPlane, options, name = 'w1', octet = 11) {
  const host = await startHost(name, octet, { images: ['pause', 'busybox', 'kube-proxy'], ...options });
  await controlPlane.kubectl(`delete node ${name} --ignore-not-found`);
  return host;
}

const FOLDERS =
  '/etc /var/lib/nodeboot /var/lib/kubelet/pki /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env';

/** The files, unit state and forwarding setting that a failed run must leave as they were. */
export const hostState = (host) =>
  host.sh(
    `find ${FOLDERS} ! -type d 2>/dev/null -printf '%p %i %m %T@ %l\\n' | sort; systemctl is-enabled kubelet; cat /proc/sys/net/ipv4/ip_forward`,
  );

export const kubeletPid = (host) => host.sh('systemctl show -P MainPID kubelet');

export const kubeletArgs = async (host) => (await host.sh(`cat /proc/${await kubeletPid(host)}/cmdline`)).split('\0');

/** Replaces the node's certificate with one from the cluster's CA that has this long left. */
export async function ageCertificate(controlPlane, host, secondsLeft) {
  const [certificate, key] = await Promise.all(
    ['crt', 'key'].map((end) => controlPlane.read(`/etc/kubernetes/pki/ca.${end}`)),
  );
  const own = await generateKey('ECDSA-P256');
  const template = {
    commonName: `system:node:${host.name}`,
    organizations: ['system:nodes'],
    usages: ['client'],
    notBefore: new Date(Date.now() - 86_400_000),
    notAfter: new Date(Date.now() + secondsLeft * 1000),
  };
  const input = (await createCertificate(template, own, { certificate, key })) + own;
  await host.sh('cat > /var/lib/kubelet/pki/kubelet-client-current.pem', { input });
}
