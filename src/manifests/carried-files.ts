// Which files a rollout may carry to a control plane. The command and each control plane both apply these rules.
import { normalize } from 'node:path';
import { dig } from '../support/data.ts';
import { KUBERNETES_FOLDER, MANIFESTS_FOLDER, PKI_FOLDER, isWithin } from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';
import type { Cluster } from './cluster.ts';
import { isClusterCredential } from './pki-plan.ts';
import { listAt } from './read-pod.ts';
import type { Component } from './static-pod.render.ts';

export interface CarriedFile {
  path: string;
  content: string;
}

/** The cluster's set of such files, as its settings name it. The id is empty for a set without files. */
export type FileSet = { id: string; paths: string[] };

/** Why a file may not be carried, if it may not. In any other folder, some program of the host might run it. */
export function findRefusal({ path, content }: CarriedFile, certificatesDir: string): string | undefined {
  if (path !== normalize(path) || /\/\.|\/$/.test(path)) return 'is not a plain path of a file';
  if (!path.startsWith(`${KUBERNETES_FOLDER}/`)) return `is not below ${KUBERNETES_FOLDER}`;
  const document = parseYamlFields(content);
  if (isWithin(path, MANIFESTS_FOLDER) || document?.kind === 'Pod') return 'would be a static pod';
  if ([certificatesDir, PKI_FOLDER].some((folder) => isClusterCredential(path, folder)))
    return "is one of the cluster's own credentials";
  if (content.startsWith('#!')) return 'would be a program';
  const runsPlugin = listAt(document, 'users').some((user) => dig(user, 'user', 'exec'));
  return runsPlugin ? 'is a kubeconfig that runs a program' : undefined;
}

/** The components that see a file through an extra volume, or name it in a flag within the folder of certificates. */
export function componentsUsing(
  { apiServer, controllerManager, scheduler, certificatesDir }: Cluster,
  path: string,
): Component[] {
  const all = {
    'kube-apiserver': apiServer,
    'kube-controller-manager': controllerManager,
    'kube-scheduler': scheduler,
  };
  return Object.entries(all).flatMap(([name, { extraVolumes = [], extraArgs = [] }]) => {
    const isNamed =
      name !== 'kube-scheduler' && isWithin(path, certificatesDir) && extraArgs.some(({ value }) => value === path);
    return isNamed || extraVolumes.some(({ hostPath }) => isWithin(path, hostPath)) ? (name as Component) : [];
  });
}
