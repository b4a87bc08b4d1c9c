// The probes of `status`, of the daemon, and of a command that explains its failure.
// To add one, write a `*.probe.ts` in its feature's folder, give it a row here, and list it in docs/status.md.
import { probeCertificates } from '../certs/certificates.probe.ts';
import type { ProbeRow, Situation } from '../health/probe.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { probeClock } from '../node/probes/clock.probe.ts';
import { probeEndpoint, probeNode, probeNotJoined } from '../node/probes/cluster.probe.ts';
import { probeDisk, probeMemory } from '../node/probes/host.probe.ts';
import { probeKubelet } from '../node/probes/kubelet.probe.ts';
import { probeComponent } from '../pods/component.probe.ts';
import { probeRuntime } from '../runtime/runtime.probe.ts';
import { probeDrift, probeSettings } from '../status/drift.probe.ts';

const always = (): boolean => true;
const onRunningHost = ({ isLive }: Situation): boolean => isLive;
const onRunningNode = ({ isLive, isNode }: Situation): boolean => isLive && isNode;
const onControlPlane = (host: Situation): boolean => onRunningNode(host) && host.role === 'control-plane';

/** In the order in which they depend on each other, which is also the order of the report. */
export const PROBES = [
  { name: 'disk', when: onRunningHost, probe: probeDisk, breaks: ['runtime', 'kubelet', ...COMPONENTS, 'node'] },
  { name: 'memory', when: onRunningNode, probe: probeMemory },
  {
    name: 'clock',
    when: onRunningNode,
    probe: probeClock,
    breaks: ['kubelet', 'certificates', ...COMPONENTS, 'endpoint', 'node'],
  },
  {
    name: 'runtime',
    when: onRunningHost,
    probe: probeRuntime,
    breaks: ['kubelet', ...COMPONENTS, 'node', 'drift', 'settings'],
  },
  {
    name: 'data',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/etcd.probe.ts')).probeData(probing),
    breaks: ['kubelet', ...COMPONENTS, 'rights', 'endpoint', 'node', 'drift', 'settings'],
  },
  { name: 'kubelet', when: onRunningNode, probe: probeKubelet, breaks: [...COMPONENTS, 'node'] },
  { name: 'certificates', when: always, probe: probeCertificates },
  {
    name: 'etcd',
    when: onControlPlane,
    probe: async (probing) => (await import('../control-plane/etcd.probe.ts')).probeEtcd(probing),
    breaks: ['kube-apiserver', 'endpoint', 'node'],
  },
  {
    name: 'kube-apiserver',
    when: onControlPlane,
    probe: (probing) => probeComponent(probing, 'kube-apiserver'),
    breaks: ['kube-controller-manager', 'kube-scheduler', 'endpoint', 'node'],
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
  { name: 'endpoint', when: onRunningNode, probe: probeEndpoint, breaks: ['node'] },
  { name: 'node', when: onRunningNode, probe: probeNode },
  { name: 'node', when: ({ isNode }) => !isNode, probe: probeNotJoined },
  { name: 'drift', when: always, probe: probeDrift, isReportOnly: true },
  { name: 'settings', when: onRunningHost, probe: probeSettings, isReportOnly: true },
  {
    name: 'backup',
    when: ({ isLive, role }) => isLive && role === 'control-plane',
    probe: async (probing) => (await import('../backup/backups.probe.ts')).probeBackups(probing),
    isReportOnly: true,
  },
] as const satisfies ProbeRow[];

/** `run` has no row, because `status` looks for another run before and after all other probes. */
export type ProbeName = (typeof PROBES)[number]['name'] | 'run';
