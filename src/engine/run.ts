import type { Readable, Writable } from 'node:stream';
import { readingUntil } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import type { Api, Connect } from '../kube/api.ts';
import type { Download } from '../kube/file-discovery.observe.ts';
import { withOtherCredentials } from '../kube/other-credentials.ts';
import { withPlugins } from '../kube/plugin-client.ts';
import type { Author } from '../kube/revision.ts';
import type { HttpGet } from '../net/http-get.ts';
import type { NodeKey } from '../pki/keys.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { hasCode } from '../support/errors.ts';
import type { Fact, Finding } from '../support/findings.ts';
import type { Reporter } from '../support/reporter.ts';
import { maskSecrets } from '../support/secrets.ts';
import { abridge } from '../support/text.ts';
import { timedOut, withDeadline } from '../support/waiting.ts';
import type { Warning } from '../support/warning-codes.ts';

/** Everything that a command uses of the world. */
export interface Context {
  host: Host;
  connect: Connect;
  download: Download;
  /** For large files: an install or a bundle. */
  get: HttpGet;
  env: Record<string, string | undefined>;
  reporter: Reporter;
  /** What `-` stands for as a backup's file. */
  stdio?: { stdin: Readable & { isTTY?: boolean }; stdout: Writable & { isTTY?: boolean } };
  /** Warnings that a dry run has just printed. The result lists them, and they are not printed again. */
  shownWarnings?: string[];
  /** Whom a change of the cluster's settings is put down to. By default, the command and this host. */
  author?: Partial<Author>;
  /** The words that start this nodeboot, for the daemon's unit. Without it, that unit runs the one on the PATH. */
  ownCommand?: () => Promise<string[]>;
  /** Interrupts the run, which then undoes what it has not committed. */
  signal?: AbortSignal;
  /** What reading the config has taken of the deadline. */
  spentMs?: number;
  /** Is told how long a piece of work may take, as it begins. */
  onDeadline?: (ms: number) => void;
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
  /** The same warnings, each with its code. */
  warningDetails: Warning[];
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
  /** Gives the error to end with in place of this one. The engine calls it while the host is still as it failed. */
  explain?(error: unknown): Promise<unknown>;
  /** Makes something once for each key. A client is closed when the run ends. */
  keep<T extends object>(key: string, open: () => T): T;
}

interface Closable {
  close?(): void;
}

/** The run's client for these credentials. `opened` is one whose connection it is to go on using. */
export const clientOf = (run: Run, access: Access, opened?: Api): Api =>
  run.keep(JSON.stringify(access), () => opened ?? run.connect(access));

/** The key that this run asks the cluster to certify. Whoever knows first that it will be needed begins it. */
export const nodeKeyOf = (run: Run, name: string): Promise<NodeKey> =>
  run.keep(`key of ${name}`, async () => (await import('../pki/keys.ts')).createNodeKey(name));

export function emptyResult(): Result {
  return { changed: false, facts: {}, flags: {}, changes: [], warnings: [], warningDetails: [], timings: {} };
}

const resultsOfFailures = new WeakMap<object, Result>();

/** What a command had found out before it threw this error. */
export const resultOfFailure = (error: unknown): Result | undefined => resultsOfFailures.get(error as object);

/** Runs a command under one deadline. What `work` returns is added to the result. */
export function runCommand<Extra extends object | void>(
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
  const { keep, close } = createKeeper();
  if (Number.isFinite(timeoutMs)) context.onDeadline?.(timeoutMs);
  return withDeadline(context.signal, timeoutMs - (context.spentMs ?? 0), async (signal) => {
    try {
      const host = hostUntil(context.host, signal);
      const reporter = collectWarnings(context, result);
      const connect = withOtherCredentials(withPlugins(context.connect, context.host.exec, signal));
      const extra = await timed('total', () =>
        work({ ...context, host, connect, reporter, signal, result, timed, keep }),
      );
      return Object.assign(result, extra) as never;
    } catch (error) {
      // Ctrl-C also ends child processes, and their failure is not the cause.
      const interrupted = signal.aborted && !timedOut(signal) && !hasCode(error, 'UNDO_FAILED');
      const cause: unknown = interrupted ? signal.reason : error;
      if (cause instanceof Object) resultsOfFailures.set(cause, result);
      throw cause;
    }
    // After the signal has ended all work, which would otherwise report its connection as lost.
  }).finally(close);
}

/** A path that the user gives may be a pipe, whose read must end with the run. */
export const hostUntil = (host: Host, signal: AbortSignal): Host => ({
  ...host,
  files: readingUntil(host.files, signal),
  target: readingUntil(host.target, signal),
});

/** `close` does not wait for what is still being opened, since that may hang. */
export function createKeeper(): { keep: Run['keep']; close: () => void } {
  const kept = new Map<string, Closable | Promise<Closable>>();
  return {
    keep(key, open) {
      if (!kept.has(key)) Promise.resolve(kept.set(key, open()).get(key)).catch(() => kept.delete(key));
      return kept.get(key) as never;
    },
    close: () => void Promise.allSettled([...kept.values()].map(async (client) => (await client).close?.())),
  };
}

function collectWarnings({ reporter, shownWarnings }: Context, { warnings, warningDetails }: Result): Reporter {
  return {
    step: (message) => reporter.step(maskSecrets(message)),
    debug: (message) => reporter.debug(maskSecrets(message)),
    phase: (name) => reporter.phase?.(name),
    progress: (what, done, total) => reporter.progress?.(what, done, total),
    warn(text, code) {
      const message = abridge(maskSecrets(text));
      if (warnings.includes(message)) return;
      warnings.push(message);
      warningDetails.push({ code, message });
      if (!shownWarnings?.includes(message)) reporter.warn(message, code);
    },
  };
}

export function recordChanges({ result }: Run, changes: Result['changes']): void {
  result.changes.push(...changes.map(({ action, target }) => ({ action, target })));
  result.changed = result.changes.length > 0;
}
