// A node as a generation has it.
import { basename } from 'node:path';
import { runningPod, snapshotBefore, startsAfter } from '../../control-plane/pods.render.ts';
import { type DesiredFile, textAt } from '../../engine/files.ts';
import { type Contents, type Numbered, combine } from '../../engine/generations.ts';
import { KUBELET_SERVICE } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import { CONTAINERD_SOURCES, containerdService } from '../../install/install.render.ts';
import { linksOf } from '../../install/store.ts';
import { tagOfPod } from '../../manifests/read-pod.ts';
import { COMPONENTS, isComponent, manifestPath } from '../../manifests/static-pod.render.ts';
import { isUnit, kubeletHealth } from '../../node/node.render.ts';
import type { RunningNode } from '../../node/running-node.observe.ts';
import { fileResource, idsOf, resource } from '../../registry/kinds.ts';
import { CRIO_DROP_IN } from '../../runtime/registries/places.ts';
import type { Pods } from '../../state/pods.observe.ts';
import { type Fields, digString, isEmpty } from '../../support/data.ts';
import * as paths from '../../support/paths.ts';
import { parseYamlFields } from '../../support/yaml.ts';

export const isRecord = (path: string): boolean => path.startsWith(`${paths.STATE_FOLDER}/`);

/** The manifests among the files, by the names of their pods. */
export function podsIn(files: DesiredFile[]): Partial<Record<string, Fields>> {
  const podAt = (name: string): Fields | undefined => parseYamlFields(textAt(files, manifestPath(name)) ?? '');
  const isOwn = (name: string): boolean =>
    digString(podAt(name), 'metadata', 'name') === name &&
    digString(podAt(name), 'metadata', 'namespace') === 'kube-system';
  const names = [...COMPONENTS.filter(podAt), ...files.map(({ path }) => basename(path, '.yaml')).filter(isOwn)];
  return Object.fromEntries(names.map((name) => [name, podAt(name)]));
}

/** The generations from one on, as one change. Later repairs and renewals stay, so a renewed credential does not go back. */
export function changeToUndo([first, ...later]: Numbered[], certificatesDir: string): Contents {
  const renewed = later.flatMap(({ isUpkeep, written = {} }) => (isUpkeep ? Object.keys(written) : []));
  const all = later.reduce<Contents>(
    (sum, next) => combine(sum, next.isUpkeep ? { files: [], written: next.written } : next),
    first!,
  );
  return {
    ...all,
    files: all.files.filter(({ path }) => !(renewed.includes(path) && isCredential(path, certificatesDir))),
  };
}

const isCredential = (path: string, certificatesDir: string): boolean =>
  [paths.KUBERNETES_FOLDER, paths.KUBELET_PKI_FOLDER, certificatesDir].some((folder) => path.startsWith(`${folder}/`));

/** Those of a generation's files that go back. An etcd of another version stays with its data, and its own files with it. */
export function filesToRestore(files: DesiredFile[], present: Pods, certificatesDir: string): DesiredFile[] {
  const { etcd } = podsIn(files);
  const etcdStays = etcd && tagOfPod(etcd) !== tagOfPod(present.etcd);
  const isEtcds = (path: string): boolean =>
    path.endsWith(manifestPath('etcd')) || path.startsWith(`${certificatesDir}/etcd/`);
  // A credential that the change added is kept. A static pod that it added is removed.
  return files.filter(
    ({ path, ...file }) =>
      !(etcdStays && isEtcds(path)) &&
      !('absent' in file && isCredential(path, certificatesDir) && !path.startsWith(`${paths.MANIFESTS_FOLDER}/`)) &&
      !path.startsWith(`${paths.REPLACED_FOLDER}/`),
  );
}

export interface Restoration extends RunningNode {
  files: DesiredFile[];
  present: Pods;
  nodeName: string;
  /** Of those files that somebody has changed since, a copy is kept. */
  edited: string[];
}

export function rollbackResources(node: Restoration): Resource[] {
  const { present, edited, status, socket, certificatesDir, nodeName } = node;
  const earlier = podsIn(node.files);
  const manifests = Object.keys(earlier).map(manifestPath);
  const files = node.files
    .filter(({ path }) => !manifests.includes(path))
    .map((file) => {
      const secret = 'content' in file && ((file.mode ?? 0) & 0o077) === 0;
      // No file has this checksum, so it counts as edited.
      return fileResource(
        { ...file, ...(secret && { secret }) },
        { hidden: isRecord(file.path), checksum: edited.includes(file.path) ? 'none' : undefined },
      );
    });
  const reload = resource('unit-reload', 'systemd', { units: idsOf(files).filter(isUnit), needs: idsOf(files) });
  const runtime = [
    ...(idsOf(files).some((path) => CONTAINERD_SOURCES.includes(path)) ? [containerdService([reload.id])] : []),
    ...(idsOf(files).includes(CRIO_DROP_IN) ? [resource('crio', 'crio', { needs: [CRIO_DROP_IN] })] : []),
  ];
  // A host that has only had its software installed has no kubelet to start.
  if (isEmpty(node.config)) return [...files, reload, ...runtime];
  const isOfKubelet = (path: string): boolean => isUnit(path) && !path.includes('containerd');
  const sources = idsOf(files).filter(
    (path) => isOfKubelet(path) || [paths.KUBELET_ENV_FILE, ...linksOf('kubelet')].includes(path),
  );
  const command = { words: [], isExact: false, sources };
  const kubelet = resource('service', KUBELET_SERVICE, {
    state: 'running',
    status,
    command,
    needs: idsOf([reload, ...runtime]),
  });
  const health = kubeletHealth(node);

  const names = new Set([...COMPONENTS.filter((name) => present[name] ?? earlier[name]), ...Object.keys(earlier)]);
  const pods = [...names].flatMap((component) => {
    const id = manifestPath(component);
    const pod = earlier[component];
    const target = { component, socket };
    const needs = [health.id, ...startsAfter(component)];
    // Whether it has been edited since is known already.
    const fields = { ...target, needs, nodeName, text: textAt(node.files, id), overwriteEdits: true };
    const manifest =
      pod &&
      resource('static-pod', id, {
        ...fields,
        pod,
        originals: edited.includes(id) || !isComponent(component) ? [] : [present[component] ?? {}],
      });
    return [...(manifest ? [manifest] : []), ...runningPod(target, certificatesDir, [...needs, id])];
  });
  return [...snapshotBefore(pods), ...files, reload, ...runtime, kubelet, health, ...pods];
}
