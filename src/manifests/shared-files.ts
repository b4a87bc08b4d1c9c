import type { Cluster } from './cluster.ts';

/** The files that all control planes of a cluster have alike, by their key in the kubeadm-certs Secret. */
export function sharedPaths({ certificatesDir, etcd: { external } }: Cluster): Record<string, string | undefined> {
  const own = ['ca.crt', 'ca.key', 'front-proxy-ca.crt', 'front-proxy-ca.key', 'sa.key', 'sa.pub'];
  return {
    ...Object.fromEntries(
      [...own, ...(external ? [] : ['etcd/ca.crt', 'etcd/ca.key'])].map((file) => [
        file.replace('/', '-'),
        `${certificatesDir}/${file}`,
      ]),
    ),
    ...(external && {
      'external-etcd-ca.crt': external.caFile,
      'external-etcd.crt': external.certFile,
      'external-etcd.key': external.keyFile,
    }),
  };
}
