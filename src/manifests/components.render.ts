import { dirname } from 'node:path';
import { isUnspecified, joinHostPort } from '../support/address.ts';
import { type Fields, lastByKey } from '../support/data.ts';
import { type ControlPlane, type Extras, type HostMount, argOf, minorOf } from './cluster.ts';
import { etcdIdentity } from './etcd.render.ts';
import { ENDPOINT_ANNOTATION } from './read-pod.ts';
import { type Component, type Health, type PodParts, byName, hostFolder, staticPod } from './static-pod.render.ts';

export type KubeComponent = Exclude<Component, 'etcd'>;

/** What the manifests take from the host that they are for. */
export interface PodHost {
  /** Those of TRUST_FOLDERS that exist. */
  trustFolders: string[];
  /** The kubelet could not make the usual folder of FlexVolume plugins, and the pod would never start. */
  isFlexFolderReadOnly?: boolean;
  /** The `*_proxy` variables, as container env entries. */
  proxyEnv: Fields[];
  /** Without the CA's key, the controller manager signs nothing. */
  hasCaKey: boolean;
  /** Where ca.crt holds several certificates: the first, which is that of the key. */
  signingCa?: string;
}

/** A controller manager exits unless the file that it signs with holds exactly one certificate. */
export const signingCaPath = (certificatesDir: string): string => `${certificatesDir}/ca-signing.crt`;

/** Where the links in /etc/ssl/certs lead, on one distribution or another. */
export const TRUST_FOLDERS = [
  '/etc/ca-certificates',
  '/etc/pki/ca-trust',
  '/etc/pki/tls/certs',
  '/usr/local/share/ca-certificates',
  '/usr/share/ca-certificates',
];

export const FLEX_VOLUME = hostFolder('flexvolume-dir', '/usr/libexec/kubernetes/kubelet-plugins/volume/exec', false);

export function componentPod(component: KubeComponent, node: ControlPlane, host: PodHost): Fields {
  const { flags, mounts, cpu, annotations } = BUILDERS[component](node, host);
  const extras = extrasOf(component, node);
  return staticPod(node, component, {
    flags,
    extras,
    annotations,
    env: host.proxyEnv,
    mounts: byName(lastByKey([...mounts, ...(extras.extraVolumes ?? [])], ({ name }) => name)),
    health: healthOf(component, node),
    requests: { cpu },
  });
}

export function healthOf(component: KubeComponent, node: ControlPlane): Health {
  const extras = extrasOf(component, node);
  const at = (port: number, host = argOf(extras, 'bind-address') ?? '127.0.0.1'): Omit<Health, 'live'> => ({
    scheme: 'HTTPS',
    // Without a host, the kubelet probes the node's own address.
    host: isUnspecified(host) ? undefined : host,
    port: Number(argOf(extras, 'secure-port')) || port,
  });
  const split = { live: '/livez', ready: '/readyz' };
  if (component === 'kube-apiserver') return { ...at(node.port, node.address), ...split };
  if (component === 'kube-controller-manager') return { ...at(10257), live: '/healthz' };
  return { ...at(10259), ...(minorOf(node.cluster) >= 32 ? split : { live: '/healthz' }) };
}

export const extrasOf = (component: KubeComponent, { cluster }: ControlPlane): Extras =>
  ({
    'kube-apiserver': cluster.apiServer,
    'kube-controller-manager': cluster.controllerManager,
    'kube-scheduler': cluster.scheduler,
  })[component];

type ComponentParts = Pick<PodParts, 'flags' | 'mounts' | 'annotations'> & { cpu: string };

const BUILDERS: Record<KubeComponent, (node: ControlPlane, host: PodHost) => ComponentParts> = {
  'kube-apiserver': apiServer,
  'kube-controller-manager': controllerManager,
  'kube-scheduler': () => ({ ...apiClient('scheduler'), cpu: '100m' }),
};

function apiServer(node: ControlPlane, host: PodHost): ComponentParts {
  const { certificatesDir: pki, networking, etcd } = node.cluster;
  const store = etcd.external ?? {
    endpoints: [argOf(etcd.local ?? {}, 'advertise-client-urls') ?? etcdIdentity(node).loopbackUrl],
    caFile: `${pki}/etcd/ca.crt`,
    certFile: `${pki}/apiserver-etcd-client.crt`,
    keyFile: `${pki}/apiserver-etcd-client.key`,
  };
  const mounts = certificateMounts(node, host);
  return {
    flags: {
      'advertise-address': node.address,
      'secure-port': String(node.port),
      'service-cluster-ip-range': networking.serviceSubnet,
      'allow-privileged': 'true',
      'enable-admission-plugins': 'NodeRestriction',
      // The API server refuses to start with both a mode and a file.
      'authorization-mode': argOf(node.cluster.apiServer, 'authorization-config') ? undefined : 'Node,RBAC',
      'enable-bootstrap-token-auth': 'true',
      'client-ca-file': `${pki}/ca.crt`,
      'tls-cert-file': `${pki}/apiserver.crt`,
      'tls-private-key-file': `${pki}/apiserver.key`,
      'etcd-servers': store.endpoints.join(','),
      'etcd-cafile': store.caFile || undefined,
      'etcd-certfile': store.certFile || undefined,
      'etcd-keyfile': store.keyFile || undefined,
      'kubelet-client-certificate': `${pki}/apiserver-kubelet-client.crt`,
      'kubelet-client-key': `${pki}/apiserver-kubelet-client.key`,
      'kubelet-preferred-address-types': 'InternalIP,ExternalIP,Hostname',
      'service-account-issuer': `https://kubernetes.default.svc.${networking.dnsDomain}`,
      'service-account-key-file': `${pki}/sa.pub`,
      'service-account-signing-key-file': `${pki}/sa.key`,
      'proxy-client-cert-file': `${pki}/front-proxy-client.crt`,
      'proxy-client-key-file': `${pki}/front-proxy-client.key`,
      'requestheader-allowed-names': 'front-proxy-client',
      'requestheader-client-ca-file': `${pki}/front-proxy-ca.crt`,
      'requestheader-extra-headers-prefix': 'X-Remote-Extra-',
      'requestheader-group-headers': 'X-Remote-Group',
      'requestheader-username-headers': 'X-Remote-User',
    },
    mounts: [...mounts, ...etcdMounts([store.caFile, store.certFile, store.keyFile], mounts)],
    cpu: '250m',
    annotations: { [ENDPOINT_ANNOTATION]: joinHostPort(node.address, node.port) },
  };
}

function controllerManager(node: ControlPlane, host: PodHost): ComponentParts {
  const { certificatesDir: pki, networking, clusterName } = node.cluster;
  const { flags, mounts } = apiClient('controller-manager');
  const signer = host.signingCa ? signingCaPath(pki) : `${pki}/ca.crt`;
  const plugins = argOf(node.cluster.controllerManager, 'flex-volume-plugin-dir') || FLEX_VOLUME.hostPath;
  const hasPlugins = minorOf(node.cluster) < 36 && !(plugins === FLEX_VOLUME.hostPath && host.isFlexFolderReadOnly);
  return {
    flags: {
      ...flags,
      'cluster-name': clusterName,
      controllers: '*,bootstrapsigner,tokencleaner',
      'use-service-account-credentials': 'true',
      'service-account-private-key-file': `${pki}/sa.key`,
      'client-ca-file': `${pki}/ca.crt`,
      'root-ca-file': `${pki}/ca.crt`,
      'requestheader-client-ca-file': `${pki}/front-proxy-ca.crt`,
      'cluster-signing-cert-file': host.hasCaKey ? signer : '',
      'cluster-signing-key-file': host.hasCaKey ? `${pki}/ca.key` : '',
      ...(networking.podSubnet && {
        'allocate-node-cidrs': 'true',
        'cluster-cidr': networking.podSubnet,
        'service-cluster-ip-range': networking.serviceSubnet,
      }),
    },
    mounts: [
      ...mounts,
      ...certificateMounts(node, host),
      ...(hasPlugins ? [hostFolder(FLEX_VOLUME.name, plugins, false)] : []),
    ],
    cpu: '200m',
  };
}

function apiClient(name: string): Pick<ComponentParts, 'flags' | 'mounts'> {
  const kubeconfig = `/etc/kubernetes/${name}.conf`;
  return {
    flags: {
      kubeconfig,
      'authentication-kubeconfig': kubeconfig,
      'authorization-kubeconfig': kubeconfig,
      'bind-address': '127.0.0.1',
      'leader-elect': 'true',
    },
    mounts: [{ ...hostFolder('kubeconfig', kubeconfig), pathType: 'FileOrCreate' }],
  };
}

const certificateMounts = ({ cluster }: ControlPlane, host: PodHost): HostMount[] => [
  hostFolder('k8s-certs', cluster.certificatesDir),
  hostFolder('ca-certs', '/etc/ssl/certs'),
  ...host.trustFolders.map((path) => hostFolder(path.slice(1).replaceAll('/', '-'), path)),
];

/** The folders of an external etcd's files, except those that another mount covers. */
function etcdMounts(files: (string | undefined)[], mounts: HostMount[]): HostMount[] {
  const folders = [...new Set(files.flatMap((file) => (file ? [dirname(file)] : [])))].sort();
  const mounted = mounts.map(({ hostPath }) => hostPath);
  return folders
    .filter((folder) => !mounted.includes(folder))
    .filter((folder) => ![...mounted, ...folders].some((other) => folder.startsWith(`${other}/`)))
    .map((folder, index) => hostFolder(`etcd-certs-${index}`, folder));
}
