import type { Fields } from '../support/data.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import { type Cluster, dnsServiceAddress, minorOf } from './cluster.ts';
import { configMap } from './config-maps.render.ts';
import { CONTROL_PLANE_MINORS, imageOf } from './images.ts';
import { clusterBinding, clusterRole, serviceAccount } from './rbac.render.ts';

// Network policies and monitoring find cluster DNS by its older name.
const LABELS = { 'k8s-app': 'kube-dns' };

const PORTS = [
  { name: 'dns', port: 53, protocol: 'UDP' },
  { name: 'dns-tcp', port: 53, protocol: 'TCP' },
  { name: 'metrics', port: 9153, protocol: 'TCP' },
];

export const corednsObjects = (cluster: Cluster): ApiObject[] => [
  systemObject('v1', 'ServiceAccount', 'coredns'),
  clusterRole('system:coredns', [
    { apiGroups: [''], resources: ['endpoints', 'services', 'pods', 'namespaces'], verbs: ['list', 'watch'] },
    { apiGroups: ['discovery.k8s.io'], resources: ['endpointslices'], verbs: ['list', 'watch'] },
  ]),
  clusterBinding('system:coredns', 'system:coredns', serviceAccount('coredns')),
  configMap('coredns', { Corefile: corefile(cluster) }),
  systemObject('apps/v1', 'Deployment', 'coredns', {
    metadata: { labels: LABELS },
    spec: {
      replicas: 2,
      strategy: { type: 'RollingUpdate', rollingUpdate: { maxUnavailable: 1 } },
      selector: { matchLabels: LABELS },
      template: { metadata: { labels: LABELS }, spec: podSpec(cluster) },
    },
  }),
  systemObject('v1', 'Service', 'kube-dns', {
    metadata: {
      labels: { ...LABELS, 'kubernetes.io/cluster-service': 'true', 'kubernetes.io/name': 'CoreDNS' },
      annotations: { 'prometheus.io/port': '9153', 'prometheus.io/scrape': 'true' },
    },
    spec: {
      clusterIP: dnsServiceAddress(cluster),
      selector: LABELS,
      ports: PORTS.map((port) => ({ ...port, targetPort: port.port })),
    },
  }),
];

/** Whether it is the Corefile that a cluster of some version begins with. */
export const isDefaultCorefile = (text: string, cluster: Cluster): boolean =>
  CONTROL_PLANE_MINORS.some((minor) => corefile({ ...cluster, kubernetesVersion: `v1.${minor}.0` }) === text);

function corefile(cluster: Cluster): string {
  const domain = cluster.networking.dnsDomain;
  const reverse = 'in-addr.arpa ip6.arpa';
  const plugins = [
    ['errors'],
    ['health', 'lameduck 5s'],
    ['ready'],
    [`kubernetes ${domain} ${reverse}`, 'pods insecure', `fallthrough ${reverse}`, 'ttl 30'],
    ['prometheus :9153'],
    ['forward . /etc/resolv.conf', 'max_concurrent 1000'],
    ['cache 30', ...(minorOf(cluster) >= 32 ? [`disable success ${domain}`, `disable denial ${domain}`] : [])],
    ['loop'],
    ['reload'],
    ['loadbalance'],
  ];
  const lines = plugins.flatMap(([plugin, ...options]) =>
    options.length === 0 ? [plugin] : [`${plugin} {`, ...options.map((option) => `   ${option}`), '}'],
  );
  return `.:53 {\n${lines.map((line) => `    ${line}\n`).join('')}}\n`;
}

function podSpec(cluster: Cluster): Fields {
  const namesPorts = minorOf(cluster) >= 34;
  const live = { name: 'liveness-probe', port: 8080, protocol: 'TCP' };
  const ready = { name: 'readiness-probe', port: 8181, protocol: 'TCP' };
  const get = (path: string, { name, port }: typeof live): Fields => ({
    path,
    port: namesPorts ? name : port,
    scheme: 'HTTP',
  });
  const apart = {
    topologyKey: 'kubernetes.io/hostname',
    labelSelector: { matchExpressions: [{ key: 'k8s-app', operator: 'In', values: ['kube-dns'] }] },
  };
  return {
    serviceAccountName: 'coredns',
    priorityClassName: 'system-cluster-critical',
    dnsPolicy: 'Default',
    nodeSelector: { 'kubernetes.io/os': 'linux' },
    tolerations: [
      { key: 'CriticalAddonsOnly', operator: 'Exists' },
      { key: 'node-role.kubernetes.io/control-plane', effect: 'NoSchedule' },
    ],
    affinity: {
      podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm: apart }] },
    },
    containers: [
      {
        name: 'coredns',
        image: imageOf(cluster, 'coredns'),
        imagePullPolicy: 'IfNotPresent',
        args: ['-conf', '/etc/coredns/Corefile'],
        ports: [...PORTS, ...(namesPorts ? [live, ready] : [])].map(({ port, ...rest }) => ({
          ...rest,
          containerPort: port,
        })),
        resources: { requests: { cpu: '100m', memory: '70Mi' }, limits: { memory: '170Mi' } },
        livenessProbe: {
          httpGet: get('/health', live),
          initialDelaySeconds: 60,
          timeoutSeconds: 5,
          successThreshold: 1,
          failureThreshold: 5,
        },
        readinessProbe: { httpGet: get('/ready', ready) },
        securityContext: {
          allowPrivilegeEscalation: false,
          readOnlyRootFilesystem: true,
          capabilities: { add: ['NET_BIND_SERVICE'], drop: ['ALL'] },
        },
        volumeMounts: [{ name: 'config-volume', mountPath: '/etc/coredns', readOnly: true }],
      },
    ],
    volumes: [
      { name: 'config-volume', configMap: { name: 'coredns', items: [{ key: 'Corefile', path: 'Corefile' }] } },
    ],
  };
}
