// Where a node stands in a rollout. It follows from the Node alone, so any process can take a rollout over.
import type { Node } from '../kube/objects.ts';
import {
  type Change,
  clusterAfter,
  clusterDigest,
  kubeletAfter,
  kubeletDigest,
  kubeletVersionAfter,
} from '../upgrade/settings-change.ts';
import { CORDON_LABEL, announcementOf, isAway, reportOf, updateOf } from './node-labels.ts';
import { type Rollout, changeOf } from './record.ts';
import { excerpt } from '../support/text.ts';
import { isControlPlane, isRealNode, nameOf } from './nodes.observe.ts';
import type { Settings } from './stored-settings.ts';

export interface RolloutNode {
  name: string;
  role: 'control-plane' | 'worker';
  kubeletVersion: string;
  /** `current` needs no turn, `behind` catches up when it can, and `skipped` is for its own administrator to change. */
  state: 'waiting' | 'preparing' | 'draining' | 'applying' | 'done' | 'failed' | 'current' | 'behind' | 'skipped';
  detail?: string;
  /** What it has yet to take. */
  changes: ('control plane' | 'kubelet' | 'kubelet settings')[];
  /** In a plan: the programs that restart, and why it is drained. */
  restarts?: string[];
  drain?: string;
}

export const kubeletVersionOf = (node: Node): string => excerpt(node.status?.nodeInfo?.kubeletVersion ?? '', 100);

export type Judge = (node: Node) => RolloutNode;

export function judgeOf(rollout: Rollout, stored: Settings): Judge {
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
  const turn = updateOf(node);
  const report = reportOf(node, id);
  const said = announcementOf(node);
  if (report?.state === 'failed') return ['failed', report.error?.message];
  if (turn?.id === id && turn.step === 'apply') return ['applying'];
  if (turn?.id === id && turn.step) return [node.metadata?.labels?.[CORDON_LABEL] ? 'draining' : 'preparing'];
  if (report?.state === 'done') return ['done', report.note];
  if (!said) return ['behind', 'no daemon runs there'];
  if (!said.takesPart) return ['skipped', 'it has opted out'];
  if (!differs) return ['current'];
  return isAway(node) ? ['behind', 'it is away'] : ['waiting'];
}

function comparing(change: Change, stored: Settings): (node: Node) => RolloutNode['changes'] {
  const cluster = clusterDigest(clusterAfter(change, stored.cluster));
  const digestFor = (selected?: Settings['kubelet']): string =>
    kubeletDigest(kubeletAfter(change, { shared: stored.kubelet, selected }));
  const ofStored = kubeletDigest({ shared: stored.kubelet });
  const ofMost = digestFor();
  return (node) => {
    const said = announcementOf(node);
    if (!said) return [];
    const version = kubeletVersionAfter(change);
    const differences = {
      'control plane': isControlPlane(node) && !change.kubeletVersion && said.cluster !== cluster,
      kubelet: said.installs && version !== undefined && version !== kubeletVersionOf(node),
      'kubelet settings': (said.kubelet ?? ofStored) !== (said.selected ? digestFor(said.selected) : ofMost),
    };
    return (Object.keys(differences) as RolloutNode['changes']).filter((name) => differences[name]);
  };
}

/** Whether the node's turn, past or to come, says anything about the change. */
export const canProve = (node: Node, { state }: RolloutNode): boolean =>
  isRealNode(node) && announcementOf(node)?.takesPart === true && state !== 'behind' && state !== 'failed';

export const isUnderWay = ({ state }: RolloutNode): boolean => ['preparing', 'draining', 'applying'].includes(state);

export const isDue = (node: RolloutNode): boolean => node.state === 'waiting' || isUnderWay(node);
