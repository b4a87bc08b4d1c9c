import { memberId, runningId } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Arg } from '../manifests/cluster.ts';
import { extrasOf, signingCaPath } from '../manifests/components.render.ts';
import { isHardeningArg } from '../manifests/hardening.ts';
import { isBalancerArg } from '../manifests/local-balancer.ts';
import { isQuickStartArg } from '../manifests/quick-start.ts';
import { dataDirOfPod, imageOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, type Component, isComponent, manifestPath } from '../manifests/static-pod.render.ts';
import type { PodTarget } from '../pods/await-pod.observe.ts';
import type { StaticPod } from '../pods/static-pod.kind.ts';
import { fileResource, idsOf, inPhase, resource } from '../registry/kinds.ts';
import type { Pods } from '../state/pods.observe.ts';
import { isFields } from '../support/data.ts';
import { ADMIN_KUBECONFIG } from '../support/paths.ts';
import type { ControlPlaneSpec } from './inputs.ts';
import { originalPods, renderPods, versionBehind } from './manifests.render.ts';
import { certificatesOf } from './pki.render.ts';

export const healthId = (component: string): string => `health/${component}`;

/** Started before the API server answers, the other two take CPU from it, and then back off for seconds. */
export const startsAfter = (component: string): string[] =>
  component === 'etcd' || !isComponent(component)
    ? []
    : [runningId(component === 'kube-apiserver' ? 'etcd' : 'kube-apiserver')];

/** etcd is left out: the API server proves it. */
export function hasCustomSettings({ host, node }: ControlPlaneSpec, component: Component): boolean {
  if (component === 'etcd') return false;
  const { extraArgs = [], extraEnvs = [], extraVolumes = [] } = extrasOf(component, node);
  const isOwn = (arg: Arg): boolean => [isQuickStartArg, isBalancerArg, isHardeningArg].some((is) => is(arg));
  return (
    [...extraArgs.filter((arg) => !isOwn(arg)), ...extraEnvs, ...extraVolumes].length > 0 ||
    host.patches.some(({ target }) => target === component)
  );
}

/** A static pod runs with its present manifest and certificates, and is healthy. */
export function runningPod(target: PodTarget, certificatesDir: string, before: string[], isCustom = false): Resource[] {
  const { component } = target;
  const certificates = isComponent(component) ? certificatesOf(component, certificatesDir) : [];
  // etcd gets its vote only once it runs, whether or not the run waits for the rest.
  const phase = ['wait-control-plane', ...(component === 'etcd' ? ['control-plane-join/etcd'] : [])];
  const needs = [...before, ...certificates];
  return inPhase('wait-control-plane', [
    resource('running-pod', runningId(component), { ...target, phase, certificates, needs }),
    resource('pod-health', healthId(component), {
      ...target,
      isCustom,
      needs: [runningId(component), ADMIN_KUBECONFIG],
    }),
  ]);
}

/** The images of the manifests among the resources, apart from those that the host's pods have. */
export function newImages(resources: Resource[], present: Pods): string[] {
  const before = Object.values(present).map(imageOfPod);
  const all = resources.flatMap((item) => (!item.onRequest && imageOfPod((item as Partial<StaticPod>).pod)) || []);
  return [...new Set(all)].filter((image) => !before.includes(image));
}

export const SNAPSHOT = 'snapshot';

/** The snapshot that comes before a change of etcd's manifest, if that is among the resources. */
export function snapshotBefore(resources: Resource[]): Resource[] {
  const manifest = resources.find(({ id }) => id === manifestPath('etcd')) as StaticPod | undefined;
  if (!manifest) return [];
  const { pod, phase, onRequest } = manifest;
  return [resource('etcd-snapshot', SNAPSHOT, { pod, phase, onRequest })];
}

/** The manifests and their pods. `before` is what all manifests need. */
export function podResources(spec: ControlPlaneSpec, before: string[] = []): Resource[] {
  const { host, node, existing, joinsEtcd } = spec;
  const { certificatesDir: pki } = node.cluster;
  const pods = renderPods(spec, host.patches);
  const originals = originalPods(spec);
  const dataDir = dataDirOfPod(pods.etcd);
  const isFounder = !existing.hasRun && !joinsEtcd && host.config.command === 'init';
  const onRequest = versionBehind(spec, pods) !== undefined;
  const etcd = { phase: ['etcd', 'control-plane-join/etcd'], onRequest };
  const own: Partial<Record<Component, Partial<StaticPod>>> = {
    etcd: { ...etcd, needs: [`${pki}/etcd/ca`, dataDir ?? '', memberId('learner')] },
    // An API server cannot use a learner. The first of a cluster need not wait for its etcd to run.
    'kube-apiserver': {
      needs: [`${pki}/sa`, memberId('voter'), isFounder ? manifestPath('etcd') : runningId('etcd')],
      founds: isFounder ? { dataDir, node } : undefined,
    },
  };
  const { overwriteEdits } = host.config.documents.NodebootConfiguration ?? {};
  const carried = spec.carried.map((file) => ({
    ...file,
    phase: ['control-plane/apiserver', 'control-plane-prepare/control-plane'],
  }));
  const resources = COMPONENTS.flatMap((component) => {
    const pod = pods[component];
    const id = manifestPath(component);
    if (!pod) return [];
    const target = { component, socket: host.kubelet.facts.criSocket.value };
    const phase = [component.replace('kube-', 'control-plane/'), 'control-plane-prepare/control-plane'];
    const needs = [
      ...before,
      ...idsOf(carried),
      ...(own[component]?.needs ?? startsAfter(component)),
      ...certificatesOf(component, pki),
    ];
    const earlier = originals.map((original) => original[component]).filter(isFields);
    const manifest = { ...target, phase, onRequest, nodeName: node.nodeName, pod, originals: earlier, overwriteEdits };
    const content = component === 'kube-controller-manager' && spec.signingCa;
    const files = content
      ? [fileResource({ path: signingCaPath(pki), content }, { phase, onRequest, needs: [`${pki}/ca`] })]
      : [];
    return [
      ...files,
      resource('static-pod', id, { ...manifest, ...own[component], needs: [...needs, ...idsOf(files)] }),
      ...runningPod(target, pki, [id], hasCustomSettings(spec, component)),
    ];
  });
  // The kubelet would make etcd's folder readable by all.
  return [...(dataDir ? [resource('folder', dataDir, { ...etcd, mode: 0o700 })] : []), ...carried, ...resources];
}

/** For after a change of version is committed. */
export const mirrorPods = (nodeName: string, kubeconfig?: string): Resource[] =>
  COMPONENTS.map((component) =>
    resource('mirror-pod', `mirror/${component}`, { phase: 'control-plane', component, nodeName, kubeconfig }),
  );
