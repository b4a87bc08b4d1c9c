// The probes of `status`, of the daemon, and of a command that explains its failure.
import type { Chain, ProbeName } from '../health/probe.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { probeCertificates } from '../certs/certificates.probe.ts';
import { probeClock } from '../node/probes/clock.probe.ts';
import { probeEndpoint, probeNode } from '../node/probes/cluster.probe.ts';
import { probeComponent } from '../pods/component.probe.ts';
import { probeDisk, probeMemory } from '../node/probes/host.probe.ts';
import { probeKubelet } from '../node/probes/kubelet.probe.ts';
import { probeRuntime } from '../runtime/runtime.probe.ts';

/** In the order in which they depend on each other. */
export const CHAIN = {
  disk: probeDisk,
  memory: probeMemory,
  clock: probeClock,
  runtime: probeRuntime,
  data: async (probing) =>
    probing.subject.role === 'control-plane' ? (await import('../etcd/data.probe.ts')).probeData(probing) : [],
  kubelet: probeKubelet,
  certificates: probeCertificates,
  etcd: async (probing) =>
    probing.subject.role === 'control-plane' ? (await import('../control-plane/etcd.probe.ts')).probeEtcd(probing) : [],
  'kube-apiserver': (probing) => probeComponent(probing, 'kube-apiserver'),
  'kube-controller-manager': (probing) => probeComponent(probing, 'kube-controller-manager'),
  'kube-scheduler': (probing) => probeComponent(probing, 'kube-scheduler'),
  endpoint: probeEndpoint,
  node: probeNode,
} satisfies Chain;

/** What fails, as a rule, when one of these does. */
export const BREAKS: Partial<Record<ProbeName, ProbeName[]>> = {
  disk: ['runtime', 'kubelet', ...COMPONENTS, 'node'],
  clock: ['kubelet', 'certificates', ...COMPONENTS, 'endpoint', 'node'],
  runtime: ['kubelet', ...COMPONENTS, 'node', 'drift', 'settings'],
  data: ['kubelet', ...COMPONENTS, 'endpoint', 'node', 'drift', 'settings'],
  kubelet: [...COMPONENTS, 'node'],
  etcd: ['kube-apiserver', 'endpoint', 'node'],
  'kube-apiserver': ['kube-controller-manager', 'kube-scheduler', 'endpoint', 'node'],
  endpoint: ['node'],
};
