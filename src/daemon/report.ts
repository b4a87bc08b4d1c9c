import type { DaemonSettings, Documents } from '../config/kinds.ts';
import type { Result, Run } from '../engine/run.ts';
import type { UpdateWatch } from '../rollout/node/watch-updates.ts';
import type { Status } from '../status/status.ts';
import { parseDuration } from '../support/duration.ts';

/** What a reconcile tells its supervisor, whether it succeeds or fails. */
export interface ReconcileReport extends Pick<Status, 'certificates' | 'problems' | 'probes' | 'etcd'> {
  /** `waiting` for a config, `joining`, a `member` of a cluster, or `held`: a host that the daemon leaves alone. */
  phase: 'waiting' | 'joining' | 'member' | 'held';
  /** The drift that is still there. */
  drift: Result['changes'];
  /** When the next reconcile is due: after a backoff, after the interval, or only when a watched file changes. */
  next: 'soon' | 'interval' | 'change';
  intervalMs: number;
  /** When a renewal or a backup is due, by the wall clock. The next reconcile is no later than that. */
  dueAt?: number;
  /** Where backups are scheduled: the time of the newest, or zero. */
  lastBackupAt?: number;
  /** On a control plane: the time of the last backup that any command has taken there, or zero. */
  anyBackupAt?: number;
  /** The status that the Node showed as the reconcile began. */
  published?: string;
  /** Where serving certificates are approved: by which rules. */
  approval?: DaemonSettings['approveServingCertificates'];
  /** Present if the node takes part in rollouts: what the supervisor is to watch. A running older supervisor reads this name. */
  turnWatch?: UpdateWatch;
  /** Zero for none. */
  metricsPort: number;
  metricsAddress?: string;
  /** The files and folders whose change calls for a reconcile. */
  watch: string[];
}

/** The JSON that a reconcile printed. One that crashed has only an error. */
export interface ReconcileResult {
  ok: boolean;
  changed?: boolean;
  nodeName?: string;
  error?: { code: string; message: string; hint?: string };
  daemon?: ReconcileReport;
}

/** A run, and the report that it fills in as it goes. */
export interface Reconcile extends Run {
  report: ReconcileReport;
}

export const DEFAULT_INTERVAL_MS = 600_000;

/** How long a daemon that ends tries to tell the cluster so. The host may be shutting down. */
export const STOPPED_WITHIN_MS = 3000;

export function dueBy({ report }: Reconcile, time: number): void {
  report.dueAt = Math.min(report.dueAt ?? Infinity, time);
}

export function applyDaemonSettings({ report }: Reconcile, { NodebootConfiguration }: Documents): void {
  const { interval = '', metricsPort = 0, metricsAddress } = NodebootConfiguration?.daemon ?? {};
  Object.assign(report, { intervalMs: parseDuration(interval) ?? DEFAULT_INTERVAL_MS, metricsPort, metricsAddress });
}

// A reconcile tells the supervisor how long its work may take, in lines that it prints before its result.
export const SUPERVISED = 'NODEBOOT_SUPERVISED';
export const DEADLINE_LINE = /^deadline (\d+)$/;

/** A reconcile's `onDeadline`. Without a supervisor, stdout holds only the result. */
export function announceDeadline(ms: number): void {
  if (process.env[SUPERVISED]) process.stdout.write(`deadline ${Math.ceil(ms)}\n`);
}
