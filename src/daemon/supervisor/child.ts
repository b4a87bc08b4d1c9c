import { type Options, type ResultPromise, execa } from 'execa';
import { dig, parseJson } from '../../support/data.ts';
import { DEADLINE_LINE, type ReconcileResult, SUPERVISED } from '../report.ts';

/**
 * Starts a child that writes its progress to the daemon's stderr, and resolves however the child ends. `stop` sends it
 * SIGTERM and never SIGKILL, because it may have changes to undo.
 */
export function startChild(
  [program = '', ...args]: string[],
  stop: AbortSignal,
  stdout: Options['stdout'] = 'ignore',
): ResultPromise {
  // Only the supervisor speaks to systemd.
  const { NOTIFY_SOCKET, WATCHDOG_PID, WATCHDOG_USEC, ...env } = process.env;
  return execa(program, args, {
    env: { ...env, [SUPERVISED]: '1' },
    extendEnv: false,
    stdio: ['ignore', stdout, 'inherit'],
    cancelSignal: stop,
    forceKillAfterDelay: false,
    cleanup: false,
    reject: false,
  });
}

// A reconcile that is still running this long after its last deadline hangs in the kernel or in a bug, and gets SIGTERM.
const OVERDUE_MS = 3_600_000;
// It gets SIGKILL if it has not undone its changes this long after that.
const UNDO_MS = 600_000;

/** Runs one reconcile as a child process. `command` starts `nodeboot daemon pass` with JSON output. */
export async function runReconcile(command: string[], stop: AbortSignal): Promise<ReconcileResult> {
  if (stop.aborted) return { ok: false, error: { code: 'INTERRUPTED', message: 'The daemon is stopping' } };
  let dueAt = 0;
  let isOverdue = false;
  const child = startChild(command, stop, function* (line: unknown) {
    const deadline = DEADLINE_LINE.exec(String(line));
    if (deadline) dueAt = Math.max(dueAt, performance.now() + Number(deadline[1]));
    else yield line;
  });
  const checkDeadline = (): void => {
    const leftMs = dueAt + OVERDUE_MS - performance.now();
    if (leftMs > 0) return void (timer = setTimeout(checkDeadline, Math.min(leftMs, OVERDUE_MS)));
    isOverdue = true;
    child.kill('SIGTERM');
    timer = setTimeout(() => child.kill('SIGKILL'), UNDO_MS);
  };
  let timer = setTimeout(checkDeadline, OVERDUE_MS);
  const { stdout, signal, exitCode, originalMessage } = await child;
  clearTimeout(timer);

  const printed = parseJson(String(stdout));
  if (typeof dig(printed, 'ok') === 'boolean') {
    const { ok, changed, nodeName, error, daemon } = printed as ReconcileResult;
    return { ok, changed, nodeName, error, daemon };
  }
  const ending = signal ?? (exitCode === undefined ? originalMessage : `exit code ${exitCode}`);
  const cause = isOverdue ? 'it was an hour past its deadline' : ending;
  return { ok: false, error: { code: 'INTERNAL', message: `A reconcile ended without a result: ${cause}` } };
}
