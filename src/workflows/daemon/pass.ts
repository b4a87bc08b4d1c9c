import type { Documents } from '../../config/kinds.ts';
import { withLock } from '../../plan/lock.ts';
import { parseDuration } from '../../support/duration.ts';
import { type ErrorCode, NodebootError } from '../../support/errors.ts';
import * as paths from '../../support/paths.ts';
import { withDeadline } from '../../support/waiting.ts';
import { requireRoot } from '../change-host.ts';
import { type Context, type Result, type Run, runWorkflow } from '../run.ts';
import { findPhase } from './phase.ts';
import type { PassReport } from './report.ts';

/** A run, and the report that it fills in as it goes. */
export interface Pass extends Run {
  report: PassReport;
}

const DEFAULT_INTERVAL_MS = 600_000;
const LOCK_PATIENCE_MS = 30_000;

/** One pass of the daemon: joins a new host, or brings a member into line. Each step has a deadline of its own. */
export function daemonPass(context: Context): Promise<Result & { daemon: PassReport }> {
  return runWorkflow(context, Infinity, async (run) => {
    const report: PassReport = {
      phase: 'waiting',
      drift: [],
      certificates: [],
      problems: [],
      next: 'interval',
      intervalMs: DEFAULT_INTERVAL_MS,
      metricsPort: 0,
      // Whatever decides the phase is watched even when a pass fails early, as in the middle of another tool's reset.
      watch: [
        paths.DEFAULT_CONFIG,
        paths.CONFIG_FOLDER,
        paths.NO_JOIN_FILE,
        paths.STATE_FILE,
        paths.KUBELET_KUBECONFIG,
        paths.KUBELET_CLIENT_PEM,
      ],
    };
    requireRoot(run);
    const locked = (): ReturnType<typeof findPhase> =>
      withDeadline(run.signal, LOCK_PATIENCE_MS, (signal) =>
        withLock(run.host, { ...run, signal }, () => findPhase(run.host.target)),
      );
    let phase = await locked();
    // Without a report, the supervisor keeps the last one and tries again soon.
    Object.assign(run.result, { daemon: report });
    const pass = { ...run, report };
    try {
      if (phase.name !== 'member') {
        const { firstBoot } = await import('./first-boot.ts');
        if (await firstBoot(pass, phase)) phase = await locked();
      }
      if (phase.name === 'member') await (await import('./member.ts')).tendMember(pass, phase.state);
    } catch (error) {
      if (mayPass(error)) report.next = 'soon';
      else if (report.phase !== 'member') report.next = 'change';
      throw error;
    }
    return { daemon: report };
  });
}

export function takeSettings({ report }: Pass, { NodebootConfiguration }: Documents): void {
  const { interval = '', metricsPort = 0 } = NodebootConfiguration?.daemon ?? {};
  Object.assign(report, { intervalMs: parseDuration(interval) ?? DEFAULT_INTERVAL_MS, metricsPort });
}

// The Node of a machine that this one replaces stays Ready for a while, and a new cluster grants its roles one by one.
const PASSING: ErrorCode[] = ['NODE_NAME_IN_USE', 'API_REFUSED', 'KUBELET_SILENT', 'INTERRUPTED'];

/** A host that is still being set up is not fit yet (exit 3), and a cluster may come up (exit 4). */
const mayPass = (error: unknown): boolean =>
  !(error instanceof NodebootError) || [3, 4].includes(error.exitCode) || PASSING.includes(error.code);
