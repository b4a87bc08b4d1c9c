import type { Result, Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import type { Finding } from '../support/findings.ts';
import { TimedOut, untilAborted, withAbort } from '../support/waiting.ts';
import type { Subject } from './subject.observe.ts';

/** A row of registry/probes.ts. Its name is stable, since scripts and alerts match it. */
export interface ProbeRow<Name extends string = string> {
  name: Name;
  when: (host: Situation) => boolean;
  /** It must also work on a node that kubeadm made, which has none of nodeboot's records. */
  probe: (probing: Probing) => Promise<Observation[]>;
  /** The probes that usually fail when this one does. Their failures are then reported as following from it. */
  breaks?: readonly Name[];
  /** What it finds keeps neither a kubelet nor a control plane from starting, so it neither explains a command's failure nor delays a renewal. */
  isReportOnly?: boolean;
}

/** What decides whether a probe applies. */
export interface Situation extends Pick<Subject, 'role'> {
  /** False under --root, where there are only files. */
  isLive: boolean;
  isNode: boolean;
  /** The probes run as part of a reconcile. */
  isDaemon?: boolean;
}

/** One thing that a probe saw. A probe that finds several faults gives one for each, and one that has nothing to say gives none. */
export interface Observation {
  outcome: Finding['outcome'];
  observed: string;
  /** The step that fixes it. */
  hint?: string;
  /** The probes that fail because of this, in place of those in the probe's row. */
  breaks?: readonly string[];
  /** A run that is bringing the node up passes through this state. */
  isTransient?: boolean;
  /** The file that it is about. */
  path?: string;
  /** The files and folders at whose change the daemon is to look again. */
  watch?: string[];
}

/** The fields of `status` that probes fill in besides their observations. */
export interface ProbeReport {
  /** What the last join or init, run again, would change. */
  drift: Result['changes'];
  kubelet?: { running: boolean; enabled: boolean; pid?: number };
  node?: { ready: boolean; message?: string; server: string };
  /** Of a healthy member, without what changes as it works. */
  etcd?: string;
  certificates: { path: string; expiresAt: string; daysLeft: number }[];
}

const observation =
  (outcome: Finding['outcome']) =>
  (observed: string, hint?: string, more?: Partial<Observation>): Observation => ({ outcome, observed, hint, ...more });

export const healthy = observation('pass');
export const warning = observation('warn');
export const failing = observation('fail');
export const unclear = observation('unknown');

/** A run, and the node that it probes. */
export interface Probing extends Run {
  subject: Subject;
  report: Partial<ProbeReport>;
  /** The time until this share of the probes' common deadline has passed. */
  msLeft(share: number): number;
}

export type Answer<T> = { value: T; error?: undefined } | { value?: undefined; error: NodebootError };

/** The outcome of a question, which may take this share of the deadline. It is given up even if it ignores its signal. */
export function ask<T>(probing: Probing, question: (probing: Probing) => Promise<T>, share = 1): Promise<Answer<T>> {
  return withAbort(probing.signal, async (signal, abort) => {
    let timer: NodeJS.Timeout | undefined;
    const check = (): void => {
      const left = probing.msLeft(share);
      if (left > 0) timer = setTimeout(check, Math.min(left, 60_000));
      else abort(new TimedOut());
    };
    check();
    try {
      return { value: await untilAborted(question({ ...probing, signal }), signal) };
    } catch (error) {
      if (!(error instanceof NodebootError) || probing.signal.aborted) throw error;
      return { error };
    } finally {
      clearTimeout(timer);
    }
  });
}

const HANGS_AFTER_MS = 1000;

/** As `ask`, where silence is a fault. If earlier questions have left it too little time to tell, the probe is `unknown`. */
export async function askForReply<T>(
  probing: Probing,
  question: (probing: Probing) => Promise<T>,
  share = 0.95,
): Promise<Answer<T>> {
  const began = performance.now();
  const answer = await ask(probing, question, share);
  if (answer.error instanceof TimedOut && performance.now() - began < HANGS_AFTER_MS) throw answer.error;
  return answer;
}

/** Why a server gave no good answer. */
export const describeFailure = (server: string, error: NodebootError): string =>
  error instanceof TimedOut ? `${server} does not answer` : error.message;
