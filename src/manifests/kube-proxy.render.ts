import { familyOf } from '../support/address.ts';
import { type Fields, dig, isFields, mergeFields } from '../support/data.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { toYaml } from '../support/yaml.ts';
import { type ControlPlane, minorOf, sharedServer } from './cluster.ts';
import { configMap } from './config-maps.render.ts';
import { imageOf } from './images.ts';
import { BOOTSTRAPPERS, clusterBinding, readAccess, serviceAccount } from './rbac.render.ts';

const NAME = 'kube-proxy';
const FOLDER = '/var/lib/kube-proxy';
const LABELS = { 'k8s-app': NAME };

export const defaultProxyConfig = (address: string, podSubnet = ''): Fields => ({
  apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
  kind: 'KubeProxyConfiguration',
  bindAddress: familyOf(address) === 6 ? '::' : '0.0.0.0',
  clientConnection: { kubeconfig: `${FOLDER}/kubeconfig.conf` },
  clusterCIDR: podSubnet,
  // Installers of network plugins and load balancers edit these lines with sed.
  mode: '',
  metricsBindAddress: '',
  ipvs: { strictARP: false },
});

/** `config` is the user's KubeProxyConfiguration, and `proxyEnv` the host's `*_proxy` variables. */
export function kubeProxyObjects(node: ControlPlane, config: Fields, proxyEnv: Fields[]): ApiObject[] {
  const defaults = defaultProxyConfig(node.address, node.cluster.networking.podSubnet);
  // From 1.37 kube-proxy warns of an empty mode, which a later release is to take for nftables.
  if (minorOf(node.cluster) >= 37) defaults.mode = 'iptables';
  const map = configMap(
    NAME,
    {
      'config.conf': toYaml(mergeFields(defaults, withoutBlanks(config, defaults))),
      'kubeconfig.conf': kubeconfig(sharedServer(node)),
    },
    { labels: { app: NAME } },
  );
  return [
    systemObject('v1', 'ServiceAccount', NAME),
    clusterBinding('kubeadm:node-proxier', 'system:node-proxier', serviceAccount(NAME)),
    map,
    ...readAccess(NAME, map, [BOOTSTRAPPERS]),
    systemObject('apps/v1', 'DaemonSet', NAME, {
      metadata: { labels: LABELS },
      spec: {
        selector: { matchLabels: LABELS },
        updateStrategy: { type: 'RollingUpdate' },
        template: { metadata: { labels: LABELS }, spec: podSpec(imageOf(node.cluster, NAME), proxyEnv) },
      },
    }),
  ];
}

/** A template leaves a value empty to ask for its default. */
function withoutBlanks(config: Fields, defaults: unknown): Fields {
  const entries = Object.entries(config)
    .filter(([key, value]) => dig(defaults, key) === undefined || (value !== null && value !== ''))
    .map(([key, value]) => [key, isFields(value) ? withoutBlanks(value, dig(defaults, key)) : value] as const);
  return Object.fromEntries(entries);
}

function kubeconfig(server: string): string {
  const account = '/var/run/secrets/kubernetes.io/serviceaccount';
  return toYaml({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'default', cluster: { server, 'certificate-authority': `${account}/ca.crt` } }],
    users: [{ name: 'default', user: { tokenFile: `${account}/token` } }],
    contexts: [{ name: 'default', context: { cluster: 'default', namespace: 'default', user: 'default' } }],
    'current-context': 'default',
  });
}

const podSpec = (image: string, proxyEnv: Fields[]): Fields => ({
  serviceAccountName: NAME,
  priorityClassName: 'system-node-critical',
  hostNetwork: true,
  nodeSelector: { 'kubernetes.io/os': 'linux' },
  tolerations: [{ operator: 'Exists' }],
  containers: [
    {
      name: NAME,
      image,
      imagePullPolicy: 'IfNotPresent',
      command: ['/usr/local/bin/kube-proxy', `--config=${FOLDER}/config.conf`, '--hostname-override=$(NODE_NAME)'],
      env: [{ name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }, ...proxyEnv],
      securityContext: { privileged: true },
      volumeMounts: [
        { name: NAME, mountPath: FOLDER },
        { name: 'xtables-lock', mountPath: '/run/xtables.lock' },
        { name: 'lib-modules', mountPath: '/lib/modules', readOnly: true },
      ],
    },
  ],
  volumes: [
    { name: NAME, configMap: { name: NAME } },
    { name: 'xtables-lock', hostPath: { path: '/run/xtables.lock', type: 'FileOrCreate' } },
    { name: 'lib-modules', hostPath: { path: '/lib/modules' } },
  ],
});
