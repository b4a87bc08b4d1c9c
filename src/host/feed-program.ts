import { once } from 'node:events';
import { execa } from 'execa';
import { allow, errnoOf } from '../support/errors.ts';
import { TimedOut, sleep, untilAborted, withDeadline } from '../support/waiting.ts';
import type { ExecOptions, ExecResult } from './exec-types.ts';
import { NotWritten, writePipe } from './write-pipe.ts';

const STDERR_LENGTH = 4096;
// For a program's last words, if a child of its own keeps stderr open.
const LAST_WORDS_MS = 500;

/**
 * Runs a program with a stream on its stdin. If the stream fails, the program and its children are killed before they
 * see its end, so that none takes a part for the whole. Its stdout is dropped, since that may repeat the stream.
 */
export function feedProgram(
  program: string,
  args: string[],
  parts: AsyncIterable<Buffer>,
  { timeoutMs, env, cwd, signal: given }: ExecOptions,
): Promise<ExecResult> {
  return withDeadline(given, timeoutMs || Infinity, async (signal) => {
    const options = { reject: false, extendEnv: false, verbose: 'none', buffer: false, detached: true } as const;
    const child = execa(program, args, { ...options, cwd, env, stdout: 'ignore' });
    let stderr = '';
    const failed = (why: string): ExecResult => ({
      exitCode: undefined,
      stdout: '',
      stderr: `${program} ${why}`,
      timedOut: signal.reason instanceof TimedOut,
    });
    if (!child.pid) {
      const startError = (await child).code ?? 'EINVAL';
      return { ...failed(`cannot be started: ${startError}`), startError };
    }
    child.stderr.on('data', (text) => (stderr = `${stderr}${text}`.slice(-STDERR_LENGTH)));
    const exit = once(child, 'exit') as Promise<[number | null, string | null]>;
    try {
      const isFed = await writePipe(child.stdin, parts, signal).then(
        () => true,
        allow((error) => error instanceof NotWritten),
      );
      if (isFed) child.stdin.end();
      const [exitCode, endedBy] = await untilAborted(exit, signal);
      await Promise.race([child, sleep(LAST_WORDS_MS, signal)]);
      if (exitCode === null) return failed(`was ended by ${endedBy}`);
      if (exitCode === 0 && !isFed) return failed('ended before it had read all of its input');
      return { exitCode, stdout: '', stderr, timedOut: false };
    } catch (error) {
      killGroup(child.pid);
      await Promise.race([exit, sleep(LAST_WORDS_MS)]);
      if (!signal.aborted) throw error;
      return failed('was cancelled');
    } finally {
      child.stdin.destroy();
      child.stderr.destroy();
    }
  });
}

function killGroup(leader: number): void {
  try {
    process.kill(-leader, 'SIGKILL');
  } catch (error) {
    if (errnoOf(error) !== 'ESRCH') throw error;
  }
}
