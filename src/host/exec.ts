import { statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import type { Result } from 'execa';
import { excerpt } from '../support/text.ts';
import { TimedOut, withDeadline } from '../support/waiting.ts';
import type { ExecOptions, ExecResult } from './exec-types.ts';

export type { ExecOptions, ExecResult };

export interface Exec {
  /** Runs a program without a shell. It resolves however the program ends. */
  run(program: string, args: string[], options?: ExecOptions): Promise<ExecResult>;
  /** The absolute path of a program, if it is installed. */
  which(program: string): Promise<string | undefined>;
  /** Whether a person could answer an interactive program. */
  hasTerminal(): boolean;
}

// cloud-init, sudo and Packer often run with a PATH that lacks some of these.
export const USUAL_FOLDERS = [
  '/usr/local/sbin',
  '/usr/local/bin',
  '/usr/sbin',
  '/usr/bin',
  '/sbin',
  '/bin',
  '/opt/bin',
];

export function createExec(env: Record<string, string | undefined>): Exec {
  const folders = [...new Set([...(env.PATH ?? '').split(':'), ...USUAL_FOLDERS])].filter((path) => isAbsolute(path));
  // A child has no use for the token, and must not speak to systemd in the daemon's name.
  const { NODEBOOT_TOKEN, NOTIFY_SOCKET, ...inherited } = env;
  const childEnv = { ...inherited, PATH: folders.join(':'), LC_ALL: 'C' };
  return {
    // By default a child must not keep a mount busy, or fail because the caller's folder is gone.
    run: (program, args, { env: added, cwd = '/', ...options } = {}) =>
      runProgram(program, args, { ...options, cwd, env: { ...childEnv, ...added } }),
    which: (program) => Promise.resolve(folders.map((folder) => join(folder, program)).find(isExecutable)),
    hasTerminal: () => process.stdin.isTTY === true,
  };
}

// With `cleanup`, execa would take over the signals at which a run undoes its changes. With NODE_DEBUG and no `verbose`,
// it would print arguments.
const OPTIONS = { reject: false, extendEnv: false, cleanup: false, verbose: 'none', killSignal: 'SIGKILL' } as const;

async function runProgram(program: string, args: string[], options: ExecOptions): Promise<ExecResult> {
  const { input, timeoutMs = 30_000, env, cwd, interactive, signal } = options;
  // execa throws for such a word, and quotes it.
  if ([program, ...args].some((word) => word.includes('\0'))) return notStarted(program, 'ERR_INVALID_ARG_VALUE');
  if (typeof input === 'object')
    return (await import('./feed-program.ts')).feedProgram(program, args, input, { ...options, timeoutMs });
  // execa is slow to load, and many commands start no program.
  const { execa } = await import('execa');
  return withDeadline(signal, timeoutMs || Infinity, async (cancelSignal, cancel) => {
    const stdin = input !== undefined ? 'pipe' : interactive ? 'inherit' : 'ignore';
    const child = execa(program, args, { ...OPTIONS, cwd, env, input, stdin, cancelSignal });
    if (interactive) child.stderr.pipe(process.stderr, { end: false });
    for (const pipe of [child.stdout, child.stderr]) {
      // execa waits for the pipes, which a child of the program may hold open.
      cancelSignal.addEventListener('abort', () => pipe.destroy());
      // execa closes a pipe that has given too much, and leaves the program running.
      pipe.once('close', () => pipe.readableEnded || cancel(undefined));
    }
    const result = await child;
    const { exitCode, stdout, stderr, code } = result;
    if (!child.pid) return notStarted(program, code ?? 'EINVAL');
    const timedOut = cancelSignal.reason instanceof TimedOut && !signal?.aborted;
    const why = timedOut ? `did not end within ${timeoutMs} ms` : whyEnded(result, cancelSignal);
    return {
      exitCode: why ? undefined : exitCode,
      stdout,
      stderr: stderr || (why ? `${program} ${why}` : ''),
      timedOut,
    };
  });
}

function whyEnded(
  { isMaxBuffer, signal }: Pick<Result, 'isMaxBuffer' | 'signal'>,
  cancel: AbortSignal,
): string | undefined {
  if (isMaxBuffer) return 'printed too much';
  return cancel.aborted ? 'was cancelled' : signal && `was ended by ${signal}`;
}

function notStarted(program: string, startError: string): ExecResult {
  const stderr = `${program} cannot be started: ${startError}`;
  return { exitCode: undefined, stdout: '', stderr, timedOut: false, startError };
}

function isExecutable(path: string): boolean {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    return stats !== undefined && stats.isFile() && (stats.mode & 0o111) !== 0;
  } catch {
    return false;
  }
}

/** The last thing that a failed program said. */
export const lastErrorLine = ({ stderr, stdout, exitCode }: ExecResult): string =>
  excerpt((stderr.trim() || stdout.trim()).split('\n').at(-1)!) || `exit code ${exitCode}`;
