// The supervisor's children that may change the host. Each writes its progress to the daemon's own stderr.
import { spawn } from 'node:child_process';
import { dig, parseJson } from '../../support/data.ts';
import type { PassResult } from './supervisor.ts';
import { DEADLINE_LINE, SUPERVISED } from './deadlines.ts';

// A pass has deadlines of its own. It is interrupted this long after the last, since it then hangs in the kernel or in a bug.
const OVERDUE_MS = 3_600_000;
// It is killed if it has not undone its work by then.
const UNDO_MS = 600_000;

export interface Passes {
  run: () => Promise<PassResult>;
  /** Starts the process that joins a worker as soon as its config arrives. It stays until the next pass. */
  standBy: () => void;
  /** Ends that process, once it has finished a join that it has begun. Gives the failure of such a join. */
  dismiss: () => Promise<PassResult | undefined>;
}

/** `daemon` is the words that start `nodeboot daemon`. */
export function createPasses(daemon: string[], verbose: boolean, env: NodeJS.ProcessEnv, stop: AbortSignal): Passes {
  const start = (name: string): Finish =>
    startChild([...daemon, name, '--output', 'json', ...(verbose ? ['--verbose'] : [])], env, stop);
  let standing: Finish | undefined;
  const dismiss: Passes['dismiss'] = async () => {
    const finish = standing;
    standing = undefined;
    const result = await finish?.();
    // One that was killed says nothing of the host, and the pass finishes what it left.
    return result?.ok === false && result.error?.code !== 'INTERNAL' ? result : undefined;
  };
  return {
    run: async () => (await dismiss()) ?? (stop.aborted ? STOPPED : start('pass')()),
    standBy: () => void (standing ??= stop.aborted ? undefined : start('stand-by')),
    dismiss,
  };
}

const STOPPED: PassResult = { ok: false, error: { code: 'INTERRUPTED', message: 'The daemon is stopping' } };

/** Ends a child's input, and waits for its result. */
type Finish = () => Promise<PassResult>;

function startChild([program = '', ...args]: string[], env: NodeJS.ProcessEnv, stop: AbortSignal): Finish {
  const child = spawn(program, args, { env: { ...env, [SUPERVISED]: '1' }, stdio: ['pipe', 'pipe', 'inherit'] });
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
  const ended = new Promise<PassResult>((resolve) => {
    child.on('close', (code, signal) => {
      stop.removeEventListener('abort', interrupt);
      const result = parseJson(output);
      if (typeof dig(result, 'ok') === 'boolean') {
        const { ok, changed, nodeName, error, daemon } = result as PassResult;
        return resolve({ ok, changed, nodeName, error, daemon });
      }
      const cause = isOverdue ? 'it was an hour past its deadline' : (failure ?? signal ?? `exit code ${code}`);
      const message = `A pass ended without a result: ${cause}`;
      resolve({ ok: false, error: { code: 'INTERNAL', message } });
    });
  });
  return () => {
    child.stdin.destroy();
    const check = (): void => {
      const leftMs = dueAt + OVERDUE_MS - performance.now();
      if (leftMs > 0) return void (limit = setTimeout(check, Math.min(leftMs, OVERDUE_MS)));
      isOverdue = true;
      interrupt();
      limit = setTimeout(() => child.kill('SIGKILL'), UNDO_MS);
    };
    let limit = setTimeout(check, OVERDUE_MS);
    return ended.finally(() => clearTimeout(limit));
  };
}
