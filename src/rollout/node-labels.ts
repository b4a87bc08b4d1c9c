// What a rollout and a node tell each other, on the node's Node. The rollout speaks in labels that the NodeRestriction
// admission plugin keeps every node from setting. A node answers in annotations, which it can set on no other Node.
import { type Node, readyCondition } from '../kube/objects.ts';
import { type Fields, dig, digString, isFields, parseJson } from '../support/data.ts';
import { excerpt } from '../support/text.ts';

export const UPDATE_LABEL = 'node-restriction.kubernetes.io/nodeboot-rollout';
/** Its value is the id of the rollout that cordoned the node. */
export const CORDON_LABEL = 'node-restriction.kubernetes.io/nodeboot-cordoned';
export const DAEMON_ANNOTATION = 'nodeboot/daemon';
export const REPORT_ANNOTATION = 'nodeboot/rollout';

/** The value of a node's UPDATE_LABEL. */
export interface NodeUpdate {
  id: string;
  /** The rollout went on without this node. */
  isBehind?: boolean;
  /** `prepare` disturbs nothing. A node that is behind has no step until it can catch up. */
  step?: 'prepare' | 'apply';
}

export const formatUpdate = ({ id, isBehind, step }: NodeUpdate): string =>
  [id, isBehind && 'behind', step].filter(Boolean).join('.');

export function updateOf(node: Node | undefined): NodeUpdate | undefined {
  const match = /^(\w+)(\.behind)?(?:\.(prepare|apply))?$/.exec(node?.metadata.labels?.[UPDATE_LABEL] ?? '');
  return match ? { id: match[1]!, isBehind: !!match[2], step: match[3] as NodeUpdate['step'] } : undefined;
}

/** What a node's daemon says of it, so that a plan needs to ask no node. */
export interface Announcement {
  takesPart: boolean;
  /** Absent for a nodeboot that knows neither tasks nor files, and would report them as done. */
  protocol?: number;
  /** It has a source for a new kubelet. */
  installs: boolean;
  /** Digests of the cluster's settings as it has them. A hollow node begins without, and has those that are stored. */
  kubelet?: string;
  cluster?: string;
  selected?: Fields;
  /** On a control plane: the id of the cluster's files that it has, and whether one has been edited since. */
  files?: string;
  hasEditedFiles?: boolean;
  /** The version of a containerd that nodeboot can replace. */
  containerd?: string;
  /** Its kubelet uses the local balancer. */
  balancer?: boolean;
  /** Why it needs a reboot. */
  reboot?: string;
  /** Its last change was taken back by `rollback`. */
  isRolledBack?: boolean;
  /** The last step of a rotation that it has taken. A control plane gives the public key that new keys are sealed to. */
  rotation?: { id?: string; step?: string; recipient?: string };
  /** Its API server has nodeboot's encryption config, and no key to write with yet. */
  isPlain?: boolean;
  /** Its kubelet serves a certificate that the cluster has signed. */
  isSigned?: boolean;
  /** On a control plane: the rules for approvals that it has been given. */
  approvals?: Fields;
}

/** From this one on, a node knows the local balancer. */
export const BALANCER_PROTOCOL = 3;
/** And from this one on, hardening and rotations. */
export const ROTATION_PROTOCOL = 4;
export const PROTOCOL = ROTATION_PROTOCOL;

/** What is left for pods. `cpu` is in thousandths. */
export type Room = Partial<Record<'pods' | 'cpu' | 'memory', number>>;

export interface Disruption {
  /** Why the node must be drained. */
  drain?: string;
  /** Where the change leaves less than before. The node must be drained if its pods need more. */
  room?: Room;
}

export interface Report extends Disruption {
  id: string;
  /** `current` in place of `prepared` if it has nothing to do. */
  state: 'preparing' | 'prepared' | 'current' | 'done' | 'failed';
  note?: string;
  error?: { code: string; message: string; hint: string };
}

const MAX_BRACKETS = 500;

// Any node can write anything here, and must be able neither to steer a terminal nor to overflow the stack.
export function annotationOf(node: Node | undefined, key: string): Fields | undefined {
  const text = node?.metadata.annotations?.[key] ?? '';
  const value = text.split(/[[{]/, MAX_BRACKETS).length < MAX_BRACKETS ? parseJson(text) : undefined;
  return isFields(value) ? value : undefined;
}

export function textIn(fields: unknown, ...path: string[]): string | undefined {
  const text = digString(fields, ...path);
  return text && text.split('\n', 20).map(oneLine).join('\n');
}

const oneLine = (text: string): string => excerpt(text, 1000);

export function announcementOf(node: Node | undefined): Announcement | undefined {
  const fields = annotationOf(node, DAEMON_ANNOTATION);
  if (!fields) return undefined;
  return {
    takesPart: fields.takesPart === true,
    protocol: Number(fields.protocol) || undefined,
    installs: fields.installs === true,
    kubelet: digString(fields, 'kubelet'),
    cluster: digString(fields, 'cluster'),
    selected: isFields(fields.selected) ? fields.selected : undefined,
    files: digString(fields, 'files'),
    hasEditedFiles: fields.hasEditedFiles === true,
    containerd: textIn(fields, 'containerd'),
    balancer: fields.balancer === true,
    reboot: textIn(fields, 'reboot'),
    isRolledBack: fields.isRolledBack === true,
    rotation: Object.fromEntries(
      ['id', 'step', 'recipient'].map((name) => [name, digString(fields, 'rotation', name)]),
    ),
    isPlain: fields.isPlain === true,
    isSigned: fields.isSigned === true,
    approvals: isFields(fields.approvals) ? fields.approvals : undefined,
  };
}

export const isOutdated = (node: Node): boolean => !!announcementOf(node) && !announcementOf(node)?.protocol;

/** What the node has reported of this rollout. */
export function reportOf(node: Node | undefined, id: string): Report | undefined {
  const fields = annotationOf(node, REPORT_ANNOTATION);
  const state = (['preparing', 'prepared', 'current', 'done', 'failed'] as const).find(
    (name) => name === fields?.state,
  );
  if (!state || fields?.id !== id) return undefined;
  const amounts = ['pods', 'cpu', 'memory'].map((name) => [name, dig(fields, 'room', name)] as const);
  const [code = 'INTERNAL', message = 'It did not say why', hint = ''] = ['code', 'message', 'hint'].map((name) =>
    textIn(fields, 'error', name),
  );
  return {
    id,
    state,
    drain: textIn(fields, 'drain'),
    room: isFields(fields.room) ? Object.fromEntries(amounts.filter(([, n]) => typeof n === 'number')) : undefined,
    note: textIn(fields, 'note'),
    error: state === 'failed' ? { code, message, hint } : undefined,
  };
}

/** The step that the node has yet to answer. */
export function pendingUpdate(node: Node | undefined): NodeUpdate | undefined {
  const update = updateOf(node);
  if (!update?.step) return undefined;
  const { state = 'preparing' } = reportOf(node, update.id) ?? {};
  return state === 'preparing' || (state === 'prepared' && update.step === 'apply') ? update : undefined;
}

/** The node's kubelet is silent. A node that reports NotReady is not away: it may be waiting for this very change. */
export const isAway = (node: Node | undefined): boolean =>
  !['True', 'False'].includes(readyCondition(node)?.status ?? '');

/** A node that is behind and could catch up now, or whose catching up must be seen to its end. */
export function isBack(node: Node): boolean {
  const { isBehind = false, step } = updateOf(node) ?? {};
  return isBehind && (step === 'apply' || (!isAway(node) && announcementOf(node)?.takesPart === true));
}

export interface NodeAnnotations {
  report?: Report;
  announcement?: Announcement;
}

export const annotationsOf = ({ report, announcement }: NodeAnnotations): Record<string, string> => ({
  ...(report && { [REPORT_ANNOTATION]: JSON.stringify(report) }),
  ...(announcement && { [DAEMON_ANNOTATION]: JSON.stringify(announcement) }),
});

/** The annotations of a Node that a rollout reads. */
export const rolloutAnnotations = (node: Node): Record<string, string> =>
  Object.fromEntries(
    Object.entries(node.metadata.annotations ?? {}).filter(([key]) =>
      [DAEMON_ANNOTATION, REPORT_ANNOTATION].includes(key),
    ),
  );
