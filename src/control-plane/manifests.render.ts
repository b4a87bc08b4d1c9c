import type { Context } from '../engine/run.ts';
import { type Cluster, type ControlPlane, withDefaults } from '../manifests/cluster.ts';
import { type PodHost, componentPod } from '../manifests/components.render.ts';
import { PENDING_MEMBERS, etcdPod, versionOfProbes } from '../manifests/etcd.render.ts';
import { type Patch, applyPatches } from '../manifests/patches.ts';
import {
  endpointOfPod,
  envOfPod,
  flagOfPod,
  startupSecondsOfPod,
  tagOfPod,
  versionOfPod,
} from '../manifests/read-pod.ts';
import { COMPONENTS, byName } from '../manifests/static-pod.render.ts';
import type { Pods } from '../state/pods.observe.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { ControlPlaneSpec } from './inputs.ts';

interface PodInputs extends PodHost, Pick<ControlPlaneSpec, 'node' | 'joinsEtcd' | 'etcdTag'> {
  existing: Pick<ControlPlaneSpec['existing'], 'pods' | 'hasRun'>;
}

export function renderPods(inputs: PodInputs, patches: Patch[]): Pods {
  const entries = COMPONENTS.flatMap((component) => {
    const pod = component === 'etcd' ? renderEtcd(inputs) : componentPod(component, inputs.node, inputs);
    return pod ? [[component, applyPatches(pod, component, patches)] as const] : [];
  });
  return Object.fromEntries(entries);
}

function renderEtcd({ node, existing: { pods, hasRun }, joinsEtcd, etcdTag }: PodInputs): Fields | undefined {
  if (!node.cluster.etcd.local) return undefined;
  // An upgrade may have brought a newer etcd than the table's, and etcd does not go back.
  const imageTag = etcdTag ?? node.cluster.etcd.local.imageTag ?? tagOfPod(pods.etcd);
  const local = { ...node.cluster.etcd.local, imageTag };
  // An etcd that stays as it is, when the cluster goes forward or back, keeps its probes too.
  const stays = hasRun && pods.etcd && imageTag?.replace(/@.*/, '') === tagOfPod(pods.etcd);
  const kubernetesVersion = stays ? versionOfProbes(pods.etcd) : node.cluster.kubernetesVersion;
  const hasJoined = flagOfPod(pods.etcd, 'initial-cluster-state') === 'existing';
  const known = hasJoined ? flagOfPod(pods.etcd, 'initial-cluster') : undefined;
  const members = joinsEtcd && !hasRun ? PENDING_MEMBERS : known;
  return etcdPod({ ...node, cluster: { ...node.cluster, kubernetesVersion, etcd: { local } } }, local, members);
}

/** What kubeadm would have written for each of the cluster's past settings, patched and not. */
export function originalPods(spec: ControlPlaneSpec): Pods[] {
  const { pods, cluster, record } = spec.existing;
  if (Object.keys(pods).length === 0) return [];
  // An upgrade that was killed leaves manifests of two versions.
  const versions = new Set(
    COMPONENTS.slice(1).map((name) => versionOfPod(pods[name]) ?? spec.node.cluster.kubernetesVersion),
  );
  const known = [cluster, record?.cluster].filter((settings) => settings !== undefined);
  const render = (settings: Cluster, patches: Patch[]): Pods[] => {
    const node = { ...endpointOf(pods, spec.node), cluster: settings };
    try {
      const inputs = { ...spec, node, proxyEnv: proxyEnvOf({}, pods), joinsEtcd: false, etcdTag: undefined };
      // kubeadm signs with ca.crt, whatever that holds.
      const variants = spec.signingCa ? [inputs, { ...inputs, signingCa: undefined }] : [inputs];
      return variants.map((given) => renderPods(given, patches));
    } catch (error) {
      // Today's patches need not fit earlier settings.
      if (error instanceof NodebootError) return [];
      throw error;
    }
  };
  // Without a record, a setting that the cluster gained after the manifest was written would look like a deletion by hand.
  const older = spec.isUpgrade && !record && cluster ? [withoutExtras(cluster)] : [];
  return (known.length > 0 ? [...known, ...older] : [withDefaults({}, '')])
    .flatMap((settings) => [...versions].map((kubernetesVersion) => ({ ...settings, kubernetesVersion })))
    .flatMap((settings) => [...render(settings, spec.host.patches), ...render(settings, [])]);
}

function withoutExtras({ apiServer, controllerManager, scheduler, etcd, ...rest }: Cluster): Cluster {
  return withDefaults({ ...rest, etcd: etcd.local ? { local: { dataDir: etcd.local.dataDir } } : etcd }, '');
}

/** A control plane with the address, port and time to start that its API server's manifest has, if there is one. */
export function endpointOf(pods: Pods, node: ControlPlane): ControlPlane {
  const { address = node.address, port = node.port } = endpointOfPod(pods['kube-apiserver']);
  return { ...node, address, port, startupSeconds: startupSecondsOfPod(pods['kube-apiserver']) };
}

/** The version that a control plane runs, if it has yet to follow an upgrade and so keeps its manifests. */
export function versionBehind({ existing, isUpgrade }: ControlPlaneSpec, wanted: Pods): string | undefined {
  const [from, to] = [existing.pods, wanted].map((pods) => tagOfPod(pods['kube-apiserver']));
  return existing.hasRun && !isUpgrade && to && from !== to ? from : undefined;
}

/** A run without any proxy variable keeps those that the control plane has. */
export function proxyEnvOf(env: Context['env'], present: Pods): Fields[] {
  const isProxy = ({ name }: Fields): boolean => /^(https?|no|all)_proxy$/i.test(String(name));
  const own = Object.entries(env).flatMap(([name, value]) => (isProxy({ name }) ? [{ name, value }] : []));
  const kept = envOfPod(present['kube-scheduler']).filter(isProxy);
  return byName(own.length > 0 ? own.filter(({ value }) => value) : kept);
}
