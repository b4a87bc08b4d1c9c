import { withDefaults } from '../../src/manifests/cluster.ts';

/** A control-plane node called `cp`, in a cluster with these settings. */
export const controlPlane = (input = {}, node = {}) => ({
  cluster: withDefaults(input, '1.34.3'),
  nodeName: 'cp',
  address: '192.0.2.10',
  port: 6443,
  ...node,
});

/** The files below the folder of certificates that an installer copies to each further control plane. */
export const SHARED_KEYS = [
  ...['ca', 'front-proxy-ca', 'etcd/ca'].flatMap((name) => [`${name}.crt`, `${name}.key`]),
  ...['sa.pub', 'sa.key'],
];
