import { statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';

export interface ExecResult {
  /** Undefined when the program could not start, or was ended by a signal or the time limit. */
  exitCode: number | undefined;
  stdout: string;
  stderr: string;
  timedOut: boolean;
}

export interface Exec {
  /** Runs a program without a shell. It resolves however the program ends. */
  run(program: string, args: string[], options?: { input?: string; timeoutMs?: number }): Promise<ExecResult>;
  /** The absolute path of a program, if it is installed. */
  which(program: string): Promise<string | undefined>;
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
    async run(program, args, { input, timeoutMs = 30_000 } = {}) {
      const { execa } = await import('execa');
      const result = await execa(program, args, {
        ...(input === undefined ? { stdin: 'ignore' } : { input }),
        // A child must not keep a mount busy, or fail because the caller's folder is gone.
        cwd: '/',
        env: childEnv,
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
      };
    },
    which: (program) => Promise.resolve(folders.map((folder) => join(folder, program)).find(isExecutable)),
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
  (stderr.trim() || stdout.trim()).split('\n').at(-1) || `exit code ${exitCode}`;
