// The supervisor's children that may change the host. Each writes its progress to the daemon's own stderr.
import { spawn } from 'node:child_process';
import { dig, parseJson } from '../../support/data.ts';
import type { ReconcileResult } from './supervisor.ts';
import { DEADLINE_LINE, SUPERVISED } from './deadlines.ts';

// A pass has deadlines of its own. It is interrupted this long after the last, since it then hangs in the kernel or in a bug.
const OVERDUE_MS = 3_600_000;
// It is killed if it has not undone its work by then.
const UNDO_MS = 600_000;

const STOPPED: ReconcileResult = { ok: false, error: { code: 'INTERRUPTED', message: 'The daemon is stopping' } };

/** `command` is the words that start one pass with JSON output. */
export function runPass(
  [program = '', ...args]: string[],
  env: NodeJS.ProcessEnv,
  stop: AbortSignal,
): Promise<ReconcileResult> {
  if (stop.aborted) return Promise.resolve(STOPPED);
  const child = spawn(program, args, { env: { ...env, [SUPERVISED]: '1' }, stdio: ['ignore', 'pipe', 'inherit'] });
  const interrupt = (): void => void child.kill('SIGTERM');
  stop.addEventListener('abort', interrupt);
  let output = '';
  let failure: string | undefined;
  let dueAt = 0;
  let isOverdue = false;
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    output += text;
    for (let line; (line = DEADLINE_LINE.exec(output)); output = output.slice(line[0].length))
      dueAt = Math.max(dueAt, performance.now() + Number(line[1]));
  });
  child.on('error', ({ message }) => (failure = message));
  const ended = new Promise<ReconcileResult>((resolve) => {
    child.on('close', (code, signal) => {
      stop.removeEventListener('abort', interrupt);
      const result = parseJson(output);
      if (typeof dig(result, 'ok') === 'boolean') {
        const { ok, changed, nodeName, error, daemon } = result as ReconcileResult;
        return resolve({ ok, changed, nodeName, error, daemon });
      }
      const cause = isOverdue ? 'it was an hour past its deadline' : (failure ?? signal ?? `exit code ${code}`);
      const message = `A pass ended without a result: ${cause}`;
      resolve({ ok: false, error: { code: 'INTERNAL', message } });
    });
  });
  const check = (): void => {
    const leftMs = dueAt + OVERDUE_MS - performance.now();
    if (leftMs > 0) return void (limit = setTimeout(check, Math.min(leftMs, OVERDUE_MS)));
    isOverdue = true;
    interrupt();
    limit = setTimeout(() => child.kill('SIGKILL'), UNDO_MS);
  };
  let limit = setTimeout(check, OVERDUE_MS);
  return ended.finally(() => clearTimeout(limit));
}
