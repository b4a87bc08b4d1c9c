// A node's progress in a rollout. It follows from the Node alone, so any process can take a rollout over.
import type { Node } from '../kube/objects.ts';
import { excerpt } from '../support/text.ts';
import {
  type SettingsChange,
  clusterAfter,
  clusterDigest,
  kubeletAfter,
  kubeletDigest,
  kubeletVersionAfter,
} from '../upgrade/settings-change.ts';
import { CORDON_LABEL, announcementOf, isAway, reportOf, updateOf } from './node-labels.ts';
import { isControlPlane, isRealNode, nameOf } from './nodes.observe.ts';
import { type Rollout, changeOf } from './record.ts';
import type { Settings } from './stored-settings.ts';

export interface RolloutNode {
  name: string;
  role: 'control-plane' | 'worker';
  kubeletVersion: string;
  /** `current` needs no update, `behind` catches up when it can, and `skipped` is for its own administrator to change. */
  state: 'waiting' | 'preparing' | 'draining' | 'applying' | 'done' | 'failed' | 'current' | 'behind' | 'skipped';
  detail?: string;
  /** What it has yet to take. */
  changes: ('control plane' | 'kubelet' | 'kubelet settings')[];
  /** In a plan: the programs that restart, and why it is drained. */
  restarts?: string[];
  drain?: string;
}

export const kubeletVersionOf = (node: Node): string => excerpt(node.status?.nodeInfo?.kubeletVersion ?? '', 100);

export type ProgressReader = (node: Node) => RolloutNode;

export function progressReader(rollout: Rollout, stored: Settings): ProgressReader {
  const change = changeOf(rollout);
  const changesOf = comparing(change, stored);
  return (node) => {
    const changes = changesOf(node);
    const kubeletVersion = kubeletVersionOf(node);
    const role = isControlPlane(node) ? 'control-plane' : 'worker';
    const version = kubeletVersionAfter(change);
    const stays = version && version !== kubeletVersion && !changes.includes('kubelet');
    const [state, why] = stateOf(node, rollout.id, changes.length > 0);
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

function stateOf(node: Node, id: string, differs: boolean): [RolloutNode['state'], string?] {
  const update = updateOf(node);
  const report = reportOf(node, id);
  const daemon = announcementOf(node);
  if (report?.state === 'failed') return ['failed', report.error?.message];
  if (update?.id === id && update.step === 'apply') return ['applying'];
  if (update?.id === id && update.step) return [node.metadata.labels?.[CORDON_LABEL] ? 'draining' : 'preparing'];
  if (report?.state === 'done') return ['done', report.note];
  if (!daemon) return ['behind', 'no daemon runs there'];
  if (!daemon.takesPart) return ['skipped', 'it has opted out'];
  if (!differs) return ['current'];
  return isAway(node) ? ['behind', 'it is away'] : ['waiting'];
}

function comparing(change: SettingsChange, stored: Settings): (node: Node) => RolloutNode['changes'] {
  const cluster = clusterDigest(clusterAfter(change, stored.cluster));
  const digestFor = (selected?: Settings['kubelet']): string =>
    kubeletDigest(kubeletAfter(change, { shared: stored.kubelet, selected }));
  const ofStored = kubeletDigest({ shared: stored.kubelet });
  const ofMost = digestFor();
  return (node) => {
    const daemon = announcementOf(node);
    if (!daemon) return [];
    const version = kubeletVersionAfter(change);
    const differences = {
      'control plane': isControlPlane(node) && !change.kubeletVersion && daemon.cluster !== cluster,
      kubelet: daemon.installs && version !== undefined && version !== kubeletVersionOf(node),
      'kubelet settings': (daemon.kubelet ?? ofStored) !== (daemon.selected ? digestFor(daemon.selected) : ofMost),
    };
    return (Object.keys(differences) as RolloutNode['changes']).filter((name) => differences[name]);
  };
}

/** Whether the node's update, past or to come, says anything about the change. */
export const canProve = (node: Node, { state }: RolloutNode): boolean =>
  isRealNode(node) && announcementOf(node)?.takesPart === true && state !== 'behind' && state !== 'failed';

export const isUnderWay = ({ state }: RolloutNode): boolean => ['preparing', 'draining', 'applying'].includes(state);

export const isDue = (node: RolloutNode): boolean => node.state === 'waiting' || isUnderWay(node);
