// What a daemon publishes of its node's health, on its Node. Nothing in it changes while the node stays as it is.
import type { Condition, Node } from '../../kube/objects.ts';
import { annotationOf, textIn } from '../../rollout/node-labels.ts';

export const STATUS_ANNOTATION = 'nodeboot/status';
export const HEALTH_CONDITION = 'NodebootHealthy';

const STATES = ['healthy', 'unhealthy', 'changing', 'stopped'] as const;

export interface NodeStatus {
  /** `changing` while another nodeboot is at work there, and `stopped` once the daemon has ended. */
  state: (typeof STATES)[number];
  /** nodeboot's version. */
  nodeboot?: string;
  /** A status from an earlier boot says nothing of the node as it is. */
  bootId?: string;
  /** The probe or error code, what it observed, and the step that fixes it. */
  reason?: string;
  cause?: string;
  hint?: string;
  /** When the first of its certificates expires. */
  expiresAt?: string;
  /** On a control plane: the outcome of the probe of etcd, and its words. */
  etcdOutcome?: string;
  etcd?: string;
  lastBackupAt?: string;
}

const TEXTS = ['nodeboot', 'bootId', 'reason', 'cause', 'hint', 'expiresAt', 'etcdOutcome', 'etcd', 'lastBackupAt'];

export function statusOf(node: Node | undefined): NodeStatus | undefined {
  const fields = annotationOf(node, STATUS_ANNOTATION);
  const state = STATES.find((name) => name === fields?.state);
  // Each node has one line, and must not be able to write another's.
  const texts = TEXTS.map((name) => [name, textIn(fields, name)?.replaceAll('\n', ' ')] as const);
  return state && { state, ...Object.fromEntries(texts) };
}

export function conditionOf({ state, reason = '', cause }: NodeStatus): Condition {
  const type = HEALTH_CONDITION;
  if (state === 'healthy') return { type, status: 'True', reason: 'ProbesPass', message: 'No drift and no problems' };
  if (state === 'stopped')
    return { type, status: 'Unknown', reason: 'DaemonStopped', message: 'The daemon has stopped' };
  // Kubernetes has its reasons in camel case.
  const words = reason.toLowerCase().replaceAll(/(?:^|[-_])(.)/g, (_, letter: string) => letter.toUpperCase());
  return { type, status: state === 'unhealthy' ? 'False' : 'Unknown', reason: words, message: cause };
}
