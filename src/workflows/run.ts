import type { Connect } from '../cluster/api.ts';
import type { Download } from '../cluster/file-discovery.ts';
import type { Host } from '../host/host.ts';
import type { Change } from '../plan/changes.ts';
import type { Fact, Finding } from '../support/findings.ts';
import type { Reporter } from '../support/reporter.ts';
import { maskSecrets } from '../support/secrets.ts';
import { timedOut, withDeadline } from '../support/waiting.ts';

/** Everything that a workflow uses of the world. */
export interface Context {
  host: Host;
  connect: Connect;
  download: Download;
  env: Record<string, string | undefined>;
  reporter: Reporter;
  /** Interrupts the run, which then undoes what it has not committed. */
  signal?: AbortSignal;
}

export interface Result {
  /** In a dry run, whether a real one would change anything. */
  changed: boolean;
  nodeName?: string;
  facts: Record<string, Fact<string | boolean>>;
  /** A flag that is repeated has a list of values. */
  flags: Record<string, string | string[]>;
  changes: { action: string; target: string }[];
  warnings: string[];
  /** Milliseconds for each step. Steps may overlap. */
  timings: Record<string, number>;
  checks?: Finding[];
  /** Of a dry run: the changes as a unified diff, with secrets masked. */
  diff?: string;
}

/** A context with a deadline, and the result so far. */
export interface Run extends Context {
  signal: AbortSignal;
  result: Result;
  timed<T>(step: string, work: () => Promise<T>): Promise<T>;
}

export const emptyResult = (): Result => ({
  changed: false,
  facts: {},
  flags: {},
  changes: [],
  warnings: [],
  timings: {},
});

const resultsOfFailures = new WeakMap<object, Result>();

/** What a workflow had found out before it threw this error. */
export const resultOfFailure = (error: unknown): Result | undefined => resultsOfFailures.get(error as object);

/** Runs a workflow under one deadline. What `work` returns is added to the result. */
export function runWorkflow<Extra extends object | void>(
  context: Context,
  timeoutMs: number,
  work: (run: Run) => Promise<Extra>,
): Promise<Result & (Extra extends object ? Extra : unknown)> {
  const result = emptyResult();
  const timed: Run['timed'] = async (step, stepWork) => {
    const start = performance.now();
    try {
      return await stepWork();
    } finally {
      result.timings[step] = (result.timings[step] ?? 0) + Math.round(performance.now() - start);
    }
  };
  return withDeadline(context.signal, timeoutMs, async (signal) => {
    try {
      const reporter = collectWarnings(context.reporter, result.warnings);
      const extra = await timed('total', () => work({ ...context, reporter, signal, result, timed }));
      return Object.assign(result, extra) as never;
    } catch (error) {
      // Ctrl-C also ends child processes, and their failure is not the cause.
      const interrupted = signal.aborted && !timedOut(signal) && !isUndoFailure(error);
      const cause: unknown = interrupted ? signal.reason : error;
      if (cause instanceof Object) resultsOfFailures.set(cause, result);
      throw cause;
    }
  });
}

const isUndoFailure = (error: unknown): boolean => (error as { code?: string }).code === 'UNDO_FAILED';

function collectWarnings(reporter: Reporter, warnings: string[]): Reporter {
  return {
    step: (message) => reporter.step(maskSecrets(message)),
    debug: (message) => reporter.debug(maskSecrets(message)),
    warn(text) {
      const message = maskSecrets(text);
      if (warnings.includes(message)) return;
      warnings.push(message);
      reporter.warn(message);
    },
  };
}

export function recordChanges({ result }: Run, changes: (Change | Result['changes'][number])[]): void {
  result.changes.push(...changes.map(({ action, target }) => ({ action, target })));
  result.changed ||= changes.length > 0;
}
