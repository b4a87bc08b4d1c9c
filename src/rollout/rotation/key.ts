// What differs between the keys that can be rotated.
import type { Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import type { Subject } from '../../health/subject.observe.ts';
import type { Api } from '../../kube/api.ts';
import type { Cluster } from '../../manifests/cluster.ts';
import type { Finding } from '../../support/findings.ts';
import type { Coordinator } from '../coordinator/context.ts';
import type { Rotation } from './record.ts';
import type { RotationTask } from './steps.ts';

type Texts = Record<string, string>;

export interface NewKeys {
  /** For control planes alone. */
  secret: Texts;
  shown: Texts;
}

/** A node at one step. */
export interface Turn extends RotationTask {
  subject: Subject;
  isControlPlane: boolean;
  /** On a control plane, from `trust` on: the secret parts of the new keys, and what `hold` has given. */
  held: Texts;
  ignoredChecks: string[];
}

export interface RotatedKey {
  make(cluster: Cluster, id: string, supplied?: Texts): Promise<NewKeys>;
  /** On each node, before anything changes. */
  check(run: Run, turn: Turn): Promise<Finding[]>;
  /** On a control plane, before it trusts the new key: what later steps need of the old one. */
  hold?(run: Run, turn: Turn): Promise<Texts>;
  /** A node's part in a step. It must be safe to repeat. Gives what later steps need. */
  take(session: Session, turn: Turn): Promise<Texts | void>;
  /** The cluster's part, before the first node takes a step and after the last. Both must be safe to repeat. */
  before?(run: Coordinator, rotation: Rotation, save: (more: Partial<Rotation>) => Promise<void>): Promise<void>;
  after?(run: Coordinator, rotation: Rotation): Promise<void>;
  /** The pods that hold the old key until they restart, as NAMESPACE/NAME. */
  podsToRestart?(api: Api, rotation: Rotation, signal: AbortSignal): Promise<string[]>;
}
