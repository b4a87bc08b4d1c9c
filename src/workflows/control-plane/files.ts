import type { ControlPlane } from '../../control-plane/cluster.ts';
import { TRUST_FOLDERS, componentPod } from '../../control-plane/components.ts';
import { etcdPod } from '../../control-plane/etcd.ts';
import { type Patch, applyPatches } from '../../control-plane/patches.ts';
import { envOfPod, flagOfPod, isSamePod, tagOfPod } from '../../control-plane/read-pod.ts';
import { type Component, byName, manifestPath } from '../../control-plane/static-pod.ts';
import type { PkiFile, ReadFile } from '../../pki/cluster-pki.ts';
import type { Change, DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import type { Fields } from '../../support/data.ts';
import { toYaml } from '../../support/yaml.ts';
import type { Run } from '../run.ts';
import type { Pods } from './present.ts';

export const asDesired = ({ path, content, mode }: PkiFile): DesiredFile => ({
  path,
  content,
  mode,
  secret: mode === 0o600,
});

/** Reads the host as it will be once `planned` is written. */
export const readingAhead =
  (read: ReadFile, planned: { path: string; content: string }[]): ReadFile =>
  async (path) =>
    planned.findLast((file) => file.path === path)?.content ?? read(path);

export interface PodInputs {
  node: ControlPlane;
  /** The manifests on the host. */
  present: Pods;
  patches: Patch[];
  read: ReadFile;
  /** The members that a new etcd joins. */
  initialCluster?: string;
}

export async function renderPods(run: Run, components: Component[], inputs: PodInputs): Promise<Pods> {
  const { node, present, patches, read } = inputs;
  const exists = await Promise.all(TRUST_FOLDERS.map((folder) => run.host.target.stat(folder)));
  const host = {
    trustFolders: TRUST_FOLDERS.filter((_, index) => exists[index]),
    proxyEnv: proxyEnvOf(run, present),
    hasCaKey:
      (await read(`${node.cluster.certificatesDir}/ca.key`)) !== undefined ||
      !(await read(`${node.cluster.certificatesDir}/ca.crt`)),
  };
  const entries = components.flatMap((component) => {
    const pod = component === 'etcd' ? renderEtcd(inputs) : componentPod(component, node, host);
    return pod ? [[component, applyPatches(pod, component, patches)] as const] : [];
  });
  return Object.fromEntries(entries);
}

function renderEtcd({ node, present, initialCluster }: PodInputs): Fields | undefined {
  if (!node.cluster.etcd.local) return undefined;
  // An upgrade may have brought a newer etcd than the table's, and etcd does not go back.
  const local = { ...node.cluster.etcd.local, imageTag: node.cluster.etcd.local.imageTag ?? tagOfPod(present.etcd) };
  const joined = flagOfPod(present.etcd, 'initial-cluster-state') === 'existing';
  const members = initialCluster ?? (joined ? flagOfPod(present.etcd, 'initial-cluster') : undefined);
  return etcdPod({ ...node, cluster: { ...node.cluster, etcd: { local } } }, local, members);
}

/** A run without any proxy variable, such as the daemon's, keeps those that the control plane has. */
export function proxyEnvOf({ env }: Run, present: Pods): Fields[] {
  const isProxy = ({ name }: Fields): boolean => /^(https?|no|all)_proxy$/i.test(String(name));
  const own = Object.entries(env)
    .map(([name, value]) => ({ name, value }))
    .filter(isProxy);
  return byName(
    own.length > 0 ? own.filter(({ value }) => value) : envOfPod(present['kube-scheduler']).filter(isProxy),
  );
}

/** The write of a manifest, unless the host has one that says the same: any other text could restart the pod. */
export async function manifestChanges(run: Run, component: Component, wanted: Pods, present: Pods): Promise<Change[]> {
  const [pod, before] = [wanted[component], present[component]];
  if (!pod || (before && isSamePod(pod, before))) return [];
  return diffFiles(run.host.target, [{ path: manifestPath(component), content: toYaml(pod), mode: 0o600 }]);
}
