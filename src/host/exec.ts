import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { errnoOf, messageOf } from '../support/errors.ts';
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

// A program that never stops printing is ended before it fills the memory.
const MAX_OUTPUT_CHARACTERS = 100_000_000;

async function runProgram(program: string, args: string[], options: ExecOptions): Promise<ExecResult> {
  const { input, timeoutMs = 30_000, env, cwd, interactive, signal } = options;
  const result: ExecResult = { exitCode: undefined, stdout: '', stderr: '', timedOut: false };
  let why: string | undefined;
  let timer: NodeJS.Timeout | undefined;
  let cancel = (): void => {};
  try {
    const stdin = input !== undefined ? 'pipe' : interactive ? 'inherit' : 'ignore';
    const child = spawn(program, args, { cwd, env, stdio: [stdin, 'pipe', 'pipe'] });
    const end = (reason: string): void => {
      why ??= reason;
      child.kill('SIGKILL');
      // A child of its own may hold the pipes open.
      for (const stream of child.stdio) stream?.destroy();
    };
    for (const name of ['stdout', 'stderr'] as const) {
      child[name]?.setEncoding('utf8').on('data', (text: string) => {
        if ((result[name] += text).length > MAX_OUTPUT_CHARACTERS) end('printed too much');
      });
    }
    if (interactive) child.stderr?.pipe(process.stderr, { end: false });
    // A program need not read its input.
    child.stdin?.on('error', () => {}).end(input);
    if (timeoutMs > 0)
      timer = setTimeout(() => ((result.timedOut = true), end(`did not end within ${timeoutMs} ms`)), timeoutMs);
    cancel = () => end('was cancelled');
    if (signal?.aborted) cancel();
    signal?.addEventListener('abort', cancel);
    const [code, killedBy] = (await once(child, 'close')) as [number | null, string | null];
    why ??= code === null ? `was ended by ${killedBy}` : undefined;
    if (!why) result.exitCode = code!;
  } catch (error) {
    result.startError = errnoOf(error) ?? messageOf(error);
    why = `cannot be started: ${result.startError}`;
  }
  clearTimeout(timer);
  signal?.removeEventListener('abort', cancel);
  const [stdout, stderr] = [result.stdout, result.stderr].map((text) => text.replace(/\r?\n$/, '')) as [string, string];
  return { ...result, stdout, stderr: stderr || (why ? `${program} ${why}` : '') };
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
