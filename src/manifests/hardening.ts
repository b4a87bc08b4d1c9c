// What `--hardened` adds to a cluster's settings. They are ordinary settings, so kubeadm keeps them too.
import { type Fields, dig } from '../support/data.ts';
import { type Arg, type Cluster, type Extras, type HostMount, argOf } from './cluster.ts';
import { ENCRYPTION_FLAG } from './encryption.ts';
import { listAt } from './read-pod.ts';

export const AUDIT_FOLDER = '/var/log/kubernetes/audit';
/** The log and its ten predecessors, were those not compressed. */
export const AUDIT_BYTES = 11 * 100 * 2 ** 20;

/** A cluster with this volume is a hardened one. */
const AUDIT_VOLUME: HostMount = {
  name: 'nodeboot-audit',
  hostPath: AUDIT_FOLDER,
  mountPath: AUDIT_FOLDER,
  pathType: 'DirectoryOrCreate',
};

/** For a ClusterConfiguration, or the part of it that a node keeps. */
export const isHardened = (cluster: object | undefined): boolean =>
  listAt(cluster, 'apiServer', 'extraVolumes').some((volume) => dig(volume, 'name') === AUDIT_VOLUME.name);

export const HARDENED_MARK = { apiServer: { extraVolumes: [{ name: AUDIT_VOLUME.name }] } };

// The API server has the folder of certificates already, and every reset and backup covers it.
export const encryptionPath = ({ certificatesDir }: Cluster): string => `${certificatesDir}/nodeboot-encryption.yaml`;
export const auditPolicyPath = ({ certificatesDir }: Cluster): string =>
  `${certificatesDir}/nodeboot-audit-policy.yaml`;

export const KUBELET_CA_FLAG = 'kubelet-certificate-authority';

const CIPHER_SUITES = ['ECDSA', 'RSA'].flatMap((key) =>
  ['AES_128_GCM_SHA256', 'AES_256_GCM_SHA384', 'CHACHA20_POLY1305'].map((cipher) => `TLS_ECDHE_${key}_WITH_${cipher}`),
);

const argsOf = (values: Record<string, string>): Arg[] =>
  Object.entries(values).map(([name, value]) => ({ name, value }));

const OF_ALL = argsOf({ profiling: 'false' });
const OF_API_SERVER = argsOf({
  'audit-log-path': `${AUDIT_FOLDER}/audit.log`,
  'audit-log-maxage': '30',
  'audit-log-maxbackup': '10',
  'audit-log-maxsize': '100',
  'audit-log-compress': 'true',
  'tls-cipher-suites': CIPHER_SUITES.join(','),
});

export const isHardeningArg = ({ name, value }: Arg): boolean =>
  [...OF_ALL, ...OF_API_SERVER].some((arg) => arg.name === name && arg.value === value);

/** It breaks `kubectl logs` for each kubelet that has no signed serving certificate. */
export const kubeletCaArg = ({ certificatesDir }: Cluster): Arg => ({
  name: KUBELET_CA_FLAG,
  value: `${certificatesDir}/ca.crt`,
});

/** Flags that the settings have already stay as they are. */
export const withHardening = (cluster: Cluster, checksKubelets: boolean): Cluster =>
  withArgs(cluster, ({ name }) => checksKubelets || name !== KUBELET_CA_FLAG);

/** Settings that replace those of a hardened cluster do not take its hardening away by leaving it out. */
export const withHardeningOf = (running: Cluster | undefined, cluster: Cluster): Cluster =>
  running && isHardened(running)
    ? withArgs(cluster, ({ name, value }, component) => argOf(running[component], name) === value)
    : cluster;

type ComponentField = 'apiServer' | 'controllerManager' | 'scheduler';

function withArgs(cluster: Cluster, isWanted: (arg: Arg, component: ComponentField) => boolean): Cluster {
  const adding = (component: ComponentField, args: Arg[]): Extras => {
    const own = cluster[component];
    const added = args.filter((arg) => argOf(own, arg.name) === undefined && isWanted(arg, component));
    return added.length > 0 ? { ...own, extraArgs: [...(own.extraArgs ?? []), ...added] } : own;
  };
  const files = argsOf({ [ENCRYPTION_FLAG]: encryptionPath(cluster), 'audit-policy-file': auditPolicyPath(cluster) });
  const { extraVolumes = [] } = cluster.apiServer;
  // A pod cannot have two volumes at one path.
  const isTaken = extraVolumes.some(({ mountPath }) => mountPath.replace(/\/$/, '') === AUDIT_FOLDER);
  const volume = isTaken ? { ...AUDIT_VOLUME, mountPath: `${AUDIT_FOLDER}-nodeboot` } : AUDIT_VOLUME;
  return {
    ...cluster,
    apiServer: {
      ...adding('apiServer', [...OF_ALL, ...files, ...OF_API_SERVER, kubeletCaArg(cluster)]),
      extraVolumes: isHardened(cluster) ? extraVolumes : [...extraVolumes, volume],
    },
    controllerManager: adding('controllerManager', OF_ALL),
    scheduler: adding('scheduler', OF_ALL),
  };
}

/** Whether hardened kubelets with these settings of the user's get their serving certificates from the cluster. */
export const requestsServing = ({ serverTLSBootstrap, tlsCertFile }: Fields): boolean =>
  serverTLSBootstrap === undefined ? !tlsCertFile : serverTLSBootstrap === true;

/** What hardening adds to the kubelet config that all nodes share, where that has `given`. */
export const kubeletHardening = (given: Fields): Fields => ({
  ...(requestsServing(given) && { serverTLSBootstrap: true }),
  ...(!given.tlsCipherSuites && { tlsCipherSuites: CIPHER_SUITES }),
});
