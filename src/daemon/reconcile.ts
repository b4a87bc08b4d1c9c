import { requireRoot } from '../engine/exclusive.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import type { ErrorCode } from '../support/error-codes.ts';
import { NodebootError } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { findPhase } from './phase.observe.ts';
import { DEFAULT_INTERVAL_MS, type ReconcileReport } from './report.ts';

const CONFIG_FILES = [paths.DEFAULT_CONFIG, paths.CONFIG_FOLDER, paths.NO_JOIN_FILE];

/** The command `daemon pass`: joins a new host, or reconciles a member. Each step has a deadline of its own. */
export function reconcileOnce(
  context: Context,
  { joinOnly = false } = {},
): Promise<Result & { daemon: ReconcileReport }> {
  return runCommand(context, Infinity, async (run) => {
    const report: ReconcileReport = {
      phase: 'waiting',
      drift: [],
      certificates: [],
      problems: [],
      next: 'interval',
      intervalMs: DEFAULT_INTERVAL_MS,
      metricsPort: 0,
      // Whatever decides the phase is watched even when a reconcile fails early, as in the middle of another tool's reset.
      watch: [...CONFIG_FILES, paths.STATE_FILE, paths.KUBELET_KUBECONFIG, paths.KUBELET_CLIENT_PEM],
    };
    requireRoot(run);
    let phase = await findPhase(run);
    // Without a report, the supervisor keeps the last one and tries again soon.
    Object.assign(run.result, { daemon: report });
    const reconcile = { ...run, report };
    try {
      if (phase.name !== 'member') {
        const { firstBoot } = await import('./first-boot.apply.ts');
        if (await firstBoot(reconcile, phase)) phase = await findPhase(run);
      }
      if (phase.name === 'member' && !joinOnly)
        await (await import('./member.ts')).reconcileMember(reconcile, phase.state);
    } catch (error) {
      if (isTransient(error)) report.next = 'soon';
      else if (report.phase !== 'member') report.next = 'change';
      throw error;
    }
    return { daemon: report };
  });
}

const TRANSIENT_CODES: ErrorCode[] = [
  // The machine that this one replaces may not be gone yet.
  'NODE_NAME_IN_USE',
  'ETCD_MEMBER_EXISTS',
  // A new cluster grants its roles one by one, and uploads its certificates after its token.
  'API_REFUSED',
  'CERTIFICATE_KEY_REFUSED',
  'KUBELET_SILENT',
  'INTERRUPTED',
];

/** A host that is still being set up fails its checks for now (exit 3), and a cluster may come up (exit 4). */
const isTransient = (error: unknown): boolean =>
  !(error instanceof NodebootError) || [3, 4].includes(error.exitCode) || TRANSIENT_CODES.includes(error.code);
