// The generations of a node, as a rollback sees them.
import { versionOfPod } from '../control-plane/read-pod.ts';
import { COMPONENTS, manifestPath } from '../control-plane/static-pod.ts';
import { isOlder } from '../control-plane/version-label.ts';
import { textAt } from '../engine/files.ts';
import type { Numbered } from '../engine/generations.ts';
import { linkOf } from '../install/store.ts';
import { NodebootError } from '../support/errors.ts';
import { CONTAINERD_UNIT, KUBELET_CONFIG, KUBELET_KUBECONFIG, STATE_FOLDER } from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';
import type { Pods } from './pods.ts';

/** The node as it was before one change. */
export interface GenerationInfo {
  number: number;
  /** The change: its command, its time, and the files and API objects that it changed. */
  command: string;
  endedAt: string;
  changed: string[];
  /** The API server's, if the change touched its manifest. */
  version?: string;
  /** `no-node`: the host had yet to become what it is, so only a reset goes back there. */
  state: 'kept' | 'rolled-back' | 'no-node';
}

const ESSENTIAL = [
  KUBELET_CONFIG,
  KUBELET_KUBECONFIG,
  ...COMPONENTS.map(manifestPath),
  ...(['kubelet', 'containerd', 'runc'] as const).map(linkOf),
  CONTAINERD_UNIT,
];

export function describeGeneration({
  number,
  command = 'join',
  endedAt,
  files,
  resources = [],
  rolledBackFrom,
}: Numbered): GenerationInfo {
  const isBare = files.some((file) => 'absent' in file && ESSENTIAL.includes(file.path));
  return {
    number,
    command,
    endedAt,
    changed: [...files.map(({ path }) => path), ...resources.map(({ id }) => id)].filter(
      (id) => !id.startsWith(STATE_FOLDER),
    ),
    version: versionOfPod(parseYamlFields(textAt(files, manifestPath('kube-apiserver')) ?? '')),
    state: isBare ? 'no-node' : rolledBackFrom === undefined ? 'kept' : 'rolled-back',
  };
}

/** The generation that is meant, and all from it on that the node has not gone back past. Without `to` it is the last. */
export function chooseGenerations(all: Numbered[], to = all.at(-1)?.number): { number: number; due: Numbered[] } {
  const refuse = (message: string, hint = "'nodeboot rollback --list' shows what is kept."): Error =>
    new NodebootError('NO_GENERATION', message, hint);
  if (to === undefined) throw refuse('nodeboot has changed nothing on this host, so there is nothing to go back to');
  const later = all.filter(({ number }) => number >= to);
  if (later[0]?.number !== to) throw refuse(`There is no generation ${to}`);
  if (later.some(({ number }, index) => number !== to + index))
    throw refuse(`The generations after ${to} have been pruned, so it cannot be put together`);
  const due = later.filter(({ rolledBackFrom }) => rolledBackFrom === undefined);
  const bare = due.map(describeGeneration).find(({ state }) => state === 'no-node');
  if (bare)
    throw refuse(
      `Before '${bare.command}' of ${bare.endedAt}, this host was not the node that it is`,
      bare.command === 'install'
        ? "To remove its software, run 'nodeboot reset --uninstall'."
        : "To take it out of its cluster, run 'nodeboot reset'.",
    );
  return { number: to, due };
}

/** Of the API servers that have run here, as far as the generations tell. Empty on a worker. */
export const newestVersion = (all: Numbered[], pods: Pods): string =>
  all.reduce(
    (most, { rolledBackFrom = '' }) => (isOlder(most, rolledBackFrom) ? rolledBackFrom : most),
    versionOfPod(pods['kube-apiserver']) ?? '',
  );
