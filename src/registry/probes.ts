// The probes of `status`, of the daemon, and of a command that explains its failure.
// To add one, write a `*.probe.ts` in its feature's folder, give it a row here, and list it in docs/status.md.
import { probeCertificates } from '../certs/certificates.probe.ts';
import type { ProbeRow, Situation } from '../health/probe.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { probeClock } from '../node/probes/clock.probe.ts';
import { probeEndpoint, probeNode, probeNotJoined } from '../node/probes/cluster.probe.ts';
import { probeDisk, probeMemory } from '../node/probes/host.probe.ts';
import { probeKubelet } from '../node/probes/kubelet.probe.ts';
import { probeReboot } from '../node/probes/reboot.probe.ts';
import { probeComponent } from '../pods/component.probe.ts';
import { probeRuntime } from '../runtime/runtime.probe.ts';
import { probeDrift, probeSettings } from '../status/drift.probe.ts';

const always = (): boolean => true;
const onRunningHost = ({ isLive }: Situation): boolean => isLive;
const onRunningNode = ({ isLive, isNode }: Situation): boolean => isLive && isNode;
const onControlPlane = (host: Situation): boolean => onRunningNode(host) && host.role === 'control-plane';

const OF_PODS = ['pods', 'kube-proxy'] as const;

/** In the order in which they depend on each other, which is also the order of the report. */
export const PROBES = [
  {
    name: 'disk',
    when: onRunningHost,
    probe: probeDisk,
    breaks: ['runtime', 'kubelet', ...COMPONENTS, 'node', ...OF_PODS],
  },
  { name: 'memory', when: onRunningNode, probe: probeMemory },
  {
    name: 'limits',
    when: onRunningNode,
    probe: async (probing) => (await import('../node/probes/limits.probe.ts')).probeLimits(probing),
    breaks: ['runtime', 'containers', 'kubelet', ...OF_PODS],
  },
  {
    name: 'clock',
    when: onRunningNode,
    probe: probeClock,
    breaks: ['kubelet', 'certificates', ...COMPONENTS, 'balancer', 'endpoint', 'node'],
  },
  {
    name: 'runtime',
    when: onRunningHost,
    probe: probeRuntime,
    breaks: ['kubelet', ...COMPONENTS, 'node', 'kubelet-api', ...OF_PODS, 'drift', 'settings'],
  },
  {
    name: 'containers',
    when: onRunningNode,
    probe: async (probing) => (await import('../runtime/containers.probe.ts')).probeContainers(probing),
    breaks: [...COMPONENTS, ...OF_PODS],
  },
  {
    name: 'data',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/etcd.probe.ts')).probeData(probing),
    breaks: ['kubelet', ...COMPONENTS, 'rights', 'balancer', 'endpoint', 'node', 'drift', 'settings'],
  },
  {
    name: 'address',
    when: onControlPlane,
    probe: async (probing) => (await import('../move/address.probe.ts')).probeAddress(probing),
    breaks: [
      'kubelet',
      ...COMPONENTS,
      'secrets',
      'rights',
      'balancer',
      'endpoint',
      'routes',
      'node',
      'kubelet-api',
      ...OF_PODS,
      'drift',
      'settings',
    ],
  },
  {
    name: 'kubelet',
    when: onRunningNode,
    probe: probeKubelet,
    breaks: [...COMPONENTS, 'node', 'kubelet-api', ...OF_PODS],
  },
  { name: 'certificates', when: always, probe: probeCertificates },
  {
    name: 'etcd',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/etcd.probe.ts')).probeEtcd(probing),
    breaks: ['kube-apiserver', 'balancer', 'endpoint', 'node'],
  },
  {
    name: 'kube-apiserver',
    when: onControlPlane,
    probe: (probing) => probeComponent(probing, 'kube-apiserver'),
    breaks: ['kube-controller-manager', 'kube-scheduler', 'balancer', 'endpoint', 'node'],
  },
  {
    name: 'kube-controller-manager',
    when: onControlPlane,
    probe: (probing) => probeComponent(probing, 'kube-controller-manager'),
  },
  { name: 'kube-scheduler', when: onControlPlane, probe: (probing) => probeComponent(probing, 'kube-scheduler') },
  {
    name: 'secrets',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/secrets.probe.ts')).probeSecrets(probing),
    isReportOnly: true,
  },
  {
    name: 'rights',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/rights.probe.ts')).probeRights(probing),
    isReportOnly: true,
  },
  {
    name: 'rotation',
    when: onControlPlane,
    probe: async (probing) => (await import('../rollout/rotation/rotation.probe.ts')).probeRotation(probing),
    isReportOnly: true,
  },
  {
    name: 'balancer',
    when: onRunningNode,
    probe: async (probing) => (await import('../balancer/balancer.probe.ts')).probeBalancer(probing),
    breaks: ['endpoint', 'node', 'kube-proxy'],
  },
  { name: 'endpoint', when: onRunningNode, probe: probeEndpoint, breaks: ['node'] },
  {
    name: 'routes',
    when: onRunningNode,
    probe: async (probing) => (await import('../network/pod-network.probe.ts')).probeRoutes(probing),
    breaks: ['network', 'node', 'pods'],
    isReportOnly: true,
  },
  {
    name: 'network',
    when: onRunningNode,
    probe: async (probing) => (await import('../runtime/network.probe.ts')).probeNetwork(probing),
    breaks: ['pods'],
    isReportOnly: true,
  },
  { name: 'node', when: onRunningNode, probe: probeNode, breaks: ['pods'] },
  { name: 'node', when: ({ isNode }) => !isNode, probe: probeNotJoined },
  {
    name: 'kubelet-api',
    when: onRunningNode,
    probe: async (probing) => (await import('../node/probes/kubelet-api.probe.ts')).probeKubeletApi(probing),
    isReportOnly: true,
  },
  {
    name: 'pods',
    when: onRunningNode,
    probe: async (probing) => (await import('../node/probes/pods.probe.ts')).probePods(probing),
    breaks: ['kube-proxy'],
    isReportOnly: true,
  },
  {
    name: 'kube-proxy',
    when: onRunningNode,
    probe: async (probing) => (await import('../node/probes/kube-proxy.probe.ts')).probeKubeProxy(probing),
    isReportOnly: true,
  },
  {
    name: 'network-policy',
    when: onRunningNode,
    probe: async (probing) => (await import('../network/pod-network.probe.ts')).probePolicies(probing),
    isReportOnly: true,
  },
  {
    name: 'version',
    when: onRunningNode,
    probe: async (probing) => (await import('../node/probes/version.probe.ts')).probeVersion(probing),
    breaks: ['drift', 'settings'],
    isReportOnly: true,
  },
  {
    name: 'daemon',
    when: (host) => onRunningNode(host) && !host.isDaemon,
    probe: async (probing) => (await import('../status/daemon.probe.ts')).probeDaemon(probing),
    isReportOnly: true,
  },
  {
    name: 'groups',
    when: onControlPlane,
    probe: async (probing) => (await import('../groups/groups.probe.ts')).probeGroups(probing),
    isReportOnly: true,
  },
  { name: 'drift', when: always, probe: probeDrift, isReportOnly: true },
  { name: 'settings', when: onRunningHost, probe: probeSettings, isReportOnly: true },
  {
    name: 'files',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/carried-files.probe.ts')).probeCarriedFiles(probing),
    isReportOnly: true,
  },
  { name: 'reboot', when: onRunningNode, probe: probeReboot, isReportOnly: true },
  {
    name: 'backup',
    when: ({ isLive, role }) => isLive && role === 'control-plane',
    probe: async (probing) => (await import('../backup/backups.probe.ts')).probeBackups(probing),
    isReportOnly: true,
  },
] as const satisfies ProbeRow[];

/** `run` has no row, because `status` looks for another run before and after all other probes. */
export type ProbeName = (typeof PROBES)[number]['name'] | 'run';
