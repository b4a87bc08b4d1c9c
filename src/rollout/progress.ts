// A node's progress in a rollout. It follows from the Node alone, so any process can take a rollout over.
import { type Node, isControlPlane } from '../kube/objects.ts';
import { hasLocalBalancer } from '../support/balancer-address.ts';
import { excerpt } from '../support/text.ts';
import {
  type SettingsChange,
  clusterAfter,
  clusterDigest,
  filesAfter,
  kubeletAfter,
  kubeletDigest,
  kubeletVersionAfter,
  replacesEditedFiles,
} from '../upgrade/settings-change.ts';
import { CORDON_LABEL, announcementOf, isAway, isOutdated, reportOf, updateOf } from './node-labels.ts';
import { isRealNode, nameOf } from './nodes.observe.ts';
import { type Rollout, changeOf } from './record.ts';
import { hasTaken } from './rotation/steps.ts';
import type { Settings } from './stored-settings.ts';

export interface RolloutNode {
  name: string;
  role: 'control-plane' | 'worker';
  kubeletVersion: string;
  /** `current` needs no update, `behind` catches up when it can, and `skipped` is for its own administrator to change. */
  state:
    | 'waiting'
    | 'preparing'
    | 'draining'
    | 'applying'
    | 'done'
    | 'failed'
    | 'current'
    | 'behind'
    | 'skipped'
    | 'rolled-back';
  detail?: string;
  /** What it has yet to take. */
  changes: (
    | 'control plane'
    | 'files'
    | 'kubelet'
    | 'kubelet settings'
    | 'balancer'
    | 'containerd'
    | 'keys'
    | 'restart'
    | 'reboot'
    | 'reboot if required'
  )[];
  /** In a plan: the programs that restart, and why it is drained. */
  restarts?: string[];
  drain?: string;
}

export const kubeletVersionOf = (node: Node): string => excerpt(node.status?.nodeInfo?.kubeletVersion ?? '', 100);

export type ProgressReader = (node: Node) => RolloutNode;

export function progressReader(rollout: Rollout, stored: Settings): ProgressReader {
  const change = changeOf(rollout);
  const changesOf = rollout.task ? (node: Node) => changesOfTask(rollout, node) : comparing(change, stored);
  return (node) => {
    const changes = changesOf(node);
    const kubeletVersion = kubeletVersionOf(node);
    const role = isControlPlane(node) ? 'control-plane' : 'worker';
    const version = kubeletVersionAfter(change);
    const stays = version && version !== kubeletVersion && !changes.includes('kubelet');
    const [state, why] = stateOf(node, rollout, changes.length > 0);
    const detail = why ?? (stays ? `its kubelet stays at ${kubeletVersion}: it has no source for another` : undefined);
    return {
      name: nameOf(node),
      role,
      kubeletVersion,
      state: state === 'current' && stays ? 'skipped' : state,
      detail,
      changes,
    };
  };
}

export const OPTED_OUT = 'it has opted out';
export const DELETED = 'it was deleted';

function stateOf(node: Node, { id, phase, task }: Rollout, differs: boolean): [RolloutNode['state'], string?] {
  const update = updateOf(node);
  const report = reportOf(node, id);
  const daemon = announcementOf(node);
  if (report?.state === 'failed') return ['failed', report.error?.message];
  if (update?.id === id && update.step === 'apply') return ['applying'];
  if (update?.id === id && update.step) return [node.metadata.labels?.[CORDON_LABEL] ? 'draining' : 'preparing'];
  if (report?.state === 'done')
    return differs && daemon?.isRolledBack && phase !== 'running' ? ['rolled-back'] : ['done', report.note];
  if (!daemon) return ['behind', 'no daemon runs there'];
  if (!daemon.takesPart) return ['skipped', OPTED_OUT];
  if (task && isOutdated(node)) return ['behind', 'its nodeboot is too old for this'];
  if (task?.containerdVersion && !daemon.containerd) return ['skipped', "its containerd is not nodeboot's to replace"];
  if (!differs) return ['current'];
  return isAway(node) ? ['behind', 'it is away'] : ['waiting'];
}

function changesOfTask({ id, task = {} }: Rollout, node: Node): RolloutNode['changes'] {
  const { containerd, reboot } = announcementOf(node) ?? {};
  if (task.rotate) return hasTaken(announcementOf(node)?.rotation, task.rotate) ? [] : ['keys'];
  if (task.containerdVersion) return containerd === task.containerdVersion ? [] : ['containerd'];
  if (['done', 'current'].includes(reportOf(node, id)?.state ?? '')) return [];
  // An update may have ended a moment ago, so each node is asked.
  if (task.reboot) return task.reboot === 'if-required' && !reboot ? ['reboot if required'] : ['reboot'];
  return ['restart'];
}

/** In what a node differs from the stored settings with a change laid over them. */
export function comparing(change: SettingsChange, stored: Settings): (node: Node) => RolloutNode['changes'] {
  const next = clusterAfter(change, stored.cluster);
  const cluster = clusterDigest(next);
  const digestFor = (selected?: Settings['kubelet']): string =>
    kubeletDigest(kubeletAfter(change, { shared: stored.kubelet, selected }));
  const ofStored = kubeletDigest({ shared: stored.kubelet });
  const ofMost = digestFor();
  const files = filesAfter(change, stored.files);
  const replacesEdits = replacesEditedFiles(change);
  return (node) => {
    const daemon = announcementOf(node);
    if (!daemon) return [];
    const version = kubeletVersionAfter(change);
    const hasPods = isControlPlane(node) && !change.kubeletVersion;
    const differences = {
      'control plane': hasPods && daemon.cluster !== cluster,
      files: hasPods && !!files && ((daemon.files ?? '') !== files.id || (replacesEdits && daemon.hasEditedFiles)),
      kubelet: daemon.installs && version !== undefined && version !== kubeletVersionOf(node),
      'kubelet settings': (daemon.kubelet ?? ofStored) !== (daemon.selected ? digestFor(daemon.selected) : ofMost),
      balancer: isRealNode(node) && !!daemon.balancer !== hasLocalBalancer(next),
    };
    return (Object.keys(differences) as (keyof typeof differences)[]).filter((name) => differences[name]);
  };
}

/** Whether the node's update, past or to come, says anything about the change. */
export const canProve = (node: Node, { state }: RolloutNode): boolean =>
  isRealNode(node) && announcementOf(node)?.takesPart === true && state !== 'behind' && state !== 'failed';

export const isUnderWay = ({ state }: RolloutNode): boolean => ['preparing', 'draining', 'applying'].includes(state);

export const isDue = (node: RolloutNode): boolean => node.state === 'waiting' || isUnderWay(node);
