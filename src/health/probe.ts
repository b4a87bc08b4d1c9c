import type { Component } from '../manifests/static-pod.render.ts';
import type { Run } from '../engine/run.ts';
import { NodebootError } from '../support/errors.ts';
import type { Finding } from '../support/findings.ts';
import { TimedOut, untilAborted, withAbort } from '../support/waiting.ts';
import type { Subject } from './subject.observe.ts';

export type ProbeName =
  | 'run'
  | 'disk'
  | 'memory'
  | 'clock'
  | 'runtime'
  | 'data'
  | 'kubelet'
  | 'certificates'
  | Component
  | 'endpoint'
  | 'node'
  | 'drift'
  | 'settings'
  | 'backup';

/** One thing that a probe saw. A probe that finds several faults gives one for each. */
export interface Probe {
  name: ProbeName;
  outcome: Finding['outcome'];
  observed: string;
  /** The step that fixes it. */
  hint?: string;
  /** This failure is only an echo of that probe's. */
  causedBy?: ProbeName;
}

export interface Observation extends Omit<Probe, 'name' | 'causedBy'> {
  /** The probes that fail because of this, where they are not the usual ones. */
  breaks?: ProbeName[];
  /** A run that is bringing the node up passes through this state. */
  isPassing?: boolean;
  /** The file that it is about. */
  path?: string;
}

const observation =
  (outcome: Probe['outcome']) =>
  (observed: string, hint?: string, more?: Partial<Observation>): Observation => ({ outcome, observed, hint, ...more });

export const healthy = observation('pass');
export const warning = observation('warn');
export const failing = observation('fail');
export const unclear = observation('unknown');

/** A run, and the node that it probes. */
export interface Probing extends Run {
  subject: Subject;
  /** The time until this share of the diagnosis' patience is used up. */
  msLeft(share: number): number;
}

/** It gives nothing where it does not apply to this node. */
export type Prober = (probing: Probing) => Promise<Observation[]>;

export type Chain = Partial<Record<ProbeName, Prober>>;

export type Answer<T> = { value: T; error?: undefined } | { value?: undefined; error: NodebootError };

/** The outcome of a question, which gets this share of the patience. It is given up even if it heeds no signal. */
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

/** Why a server gave no good answer. */
export const complaintAbout = (server: string, error: NodebootError): string =>
  error instanceof TimedOut ? `${server} does not answer` : error.message;
