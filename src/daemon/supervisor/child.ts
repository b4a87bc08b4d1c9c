import { type Options, type ResultPromise, execa } from 'execa';
import { SUPERVISED } from './deadlines.ts';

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
