import { statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { excerpt } from '../support/text.ts';

export interface ExecResult {
  /** Undefined when the program could not start, or was ended by a signal or the time limit. */
  exitCode: number | undefined;
  stdout: string;
  stderr: string;
  timedOut: boolean;
  /** Why the program could not start, such as ENOENT. */
  startError?: string;
}

export interface ExecOptions {
  input?: string;
  /** 0 is no limit. */
  timeoutMs?: number;
  /** Added to the environment. */
  env?: Record<string, string>;
  cwd?: string;
  /** The program reads this process's stdin, and its stderr is shown as well as kept. */
  interactive?: boolean;
  /** Ends the program. */
  signal?: AbortSignal;
}

export interface Exec {
  /** Runs a program without a shell. It resolves however the program ends. */
  run(program: string, args: string[], options?: ExecOptions): Promise<ExecResult>;
  /** The absolute path of a program, if it is installed. */
  which(program: string): Promise<string | undefined>;
  /** Whether a person could answer an interactive program. */
  hasTerminal?(): boolean;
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
    async run(program, args, { input, timeoutMs = 30_000, env: added, cwd = '/', interactive, signal } = {}) {
      const { execa } = await import('execa');
      const result = await execa(program, args, {
        ...(input === undefined ? { stdin: interactive ? 'inherit' : 'ignore' } : { input }),
        stderr: interactive ? ['pipe', 'inherit'] : 'pipe',
        cwd,
        env: { ...childEnv, ...added },
        cancelSignal: signal,
        extendEnv: false,
        reject: false,
        cleanup: false,
        timeout: timeoutMs,
        killSignal: 'SIGKILL',
      });
      const { exitCode, stdout = '', stderr = '', timedOut } = result;
      return {
        exitCode,
        stdout,
        stderr: stderr || (exitCode === undefined ? (result.shortMessage ?? '') : ''),
        timedOut,
        ...(result.code && { startError: result.code }),
      };
    },
    which: (program) => Promise.resolve(folders.map((folder) => join(folder, program)).find(isExecutable)),
    hasTerminal: () => process.stdin.isTTY === true,
  };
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
export const complaintOf = ({ stderr, stdout, exitCode }: ExecResult): string =>
  excerpt((stderr.trim() || stdout.trim()).split('\n').at(-1)!) || `exit code ${exitCode}`;
