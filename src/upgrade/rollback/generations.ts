// The generations of a node, as a rollback sees them.
import { textAt } from '../../engine/files.ts';
import type { Numbered } from '../../engine/generations.ts';
import { linksOf } from '../../install/store.ts';
import { versionOfPod } from '../../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import { isOlder } from '../../manifests/version-label.ts';
import type { Pods } from '../../state/pods.observe.ts';
import type { RestoreNote } from '../../state/restored.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONTAINERD_UNIT, KUBELET_CONFIG, KUBELET_KUBECONFIG, STATE_FOLDER } from '../../support/paths.ts';
import { parseYamlFields } from '../../support/yaml.ts';

/** The node as it was before one change. */
export interface GenerationInfo {
  number: number;
  /** The change: its command, its time, and the files and API objects that it changed. */
  command: string;
  endedAt: string;
  changed: string[];
  /** The API server's, if the change touched its manifest. */
  version?: string;
  /** `no-node`: the host had yet to become what it is, so only a reset goes back there. `other-data`: a restore has replaced etcd's data since. `other-address`: the control plane has moved since. */
  state: 'kept' | 'rolled-back' | 'no-node' | 'other-data' | 'other-address';
  /** It was a repair or a renewal, which a rollback takes back only when its number is given. */
  isUpkeep: boolean;
}

const ESSENTIAL = [
  KUBELET_CONFIG,
  KUBELET_KUBECONFIG,
  ...COMPONENTS.map(manifestPath),
  ...(['kubelet', 'containerd', 'runc'] as const).flatMap(linksOf),
  CONTAINERD_UNIT,
];

/** `restored` is the note in etcd's data. A restore that changed no file has left no generation. */
export function describeGenerations(all: Numbered[], restored?: Partial<RestoreNote>): GenerationInfo[] {
  const barrier = all.findLast(({ command }) => command?.startsWith('restore'))?.number ?? 0;
  const restoredAt = Date.parse(restored?.restoredAt ?? '');
  const moved = all.findLast(({ command }) => command?.includes('--apiserver-advertise-address'))?.number ?? 0;
  const barrierAfter = ({ number, endedAt }: Numbered): GenerationInfo['state'] | undefined =>
    number <= barrier || Date.parse(endedAt) <= restoredAt
      ? 'other-data'
      : number <= moved
        ? 'other-address'
        : undefined;
  return all.map((item) => describe(item, barrierAfter(item)));
}

function describe(generation: Numbered, barrier: GenerationInfo['state'] | undefined): GenerationInfo {
  const { number, command = 'join', endedAt, files, resources = [], rolledBackFrom, isUpkeep = false } = generation;
  const isBare = files.some((file) => 'absent' in file && ESSENTIAL.includes(file.path));
  return {
    number,
    command: isUpkeep && ['join', 'join --control-plane', 'init'].includes(command) ? 'repair' : command,
    endedAt,
    isUpkeep,
    changed: [...files.map(({ path }) => path), ...resources.map(({ id }) => id)].filter(
      (id) => !id.startsWith(STATE_FOLDER),
    ),
    version: versionOfPod(parseYamlFields(textAt(files, manifestPath('kube-apiserver')) ?? '')),
    state: isBare ? 'no-node' : (barrier ?? (rolledBackFrom === undefined ? 'kept' : 'rolled-back')),
  };
}

/**
 * The generation that is meant, and all from it on that the node has not gone back past. Without a number it is the
 * last that an operator made.
 */
export function chooseGenerations(
  all: Numbered[],
  given: number | undefined,
  restored?: Partial<RestoreNote>,
): { number: number; due: Numbered[] } {
  const to = given ?? all.findLast(({ isUpkeep }) => !isUpkeep)?.number;
  const refuse = (message: string, hint = "'nodeboot rollback --list' shows what is kept."): Error =>
    new NodebootError('NO_GENERATION', message, hint);
  if (to === undefined) throw refuse('nodeboot has changed nothing on this host, so there is nothing to go back to');
  const later = all.filter(({ number }) => number >= to);
  if (later[0]?.number !== to) throw refuse(`There is no generation ${to}`);
  if (later.some(({ number }, index) => number !== to + index))
    throw refuse(`The generations after ${to} have been pruned, so it cannot be put together`);
  const pending = later.filter(({ rolledBackFrom }) => rolledBackFrom === undefined);
  const due = pending.some(({ number, isUpkeep }) => number === to || !isUpkeep) ? pending : [];
  const infos = describeGenerations(all, restored).filter(({ number }) => due.some((item) => item.number === number));
  if (infos.some(({ state }) => state === 'other-data')) {
    const kept = restored?.keptAt ? `The data from before that restore is in ${restored.keptAt}. ` : '';
    throw refuse(
      `A restore has replaced etcd's data since generation ${to}, and the earlier files do not go with this data`,
      `${kept}To go back, restore a backup that was taken before it. Nothing was changed.`,
    );
  }
  if (infos.some(({ state }) => state === 'other-address'))
    throw refuse(
      `This control plane has moved since generation ${to}, and the earlier files have its old address`,
      'Make the change that you want anew. Nothing was changed.',
    );
  const bare = infos.find(({ state }) => state === 'no-node');
  if (bare && given === undefined && infos.at(-1)!.isUpkeep)
    throw refuse(
      'Since this host became a node, it has had only renewals and repairs',
      `To take the last of them back, add --to ${infos.at(-1)!.number}.`,
    );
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
