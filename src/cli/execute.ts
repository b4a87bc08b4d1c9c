import { constants } from 'node:os';
import { SUPERVISED } from '../daemon/report.ts';
import { writeResultFile } from '../engine/result-file.ts';
import { type Context, emptyResult, resultOfFailure } from '../engine/run.ts';
import { ownCommand } from '../host/own-command.ts';
import { NodebootError, messageOf } from '../support/errors.ts';
import { maskSecrets } from '../support/secrets.ts';
import { abridge } from '../support/text.ts';
import { createContext } from './context.ts';
import type { Invocation } from './invocation.ts';
import { createJsonTerminal } from './json-terminal.ts';
import { type Terminal, createTerminal } from './terminal.ts';

/** What a command does once its line has been parsed. */
export interface Job<R extends object> {
  run(context: Context, terminal: Terminal): Promise<R>;
  /** The result as text, for stdout. */
  text(result: R): string;
  /** What a failed run has to show besides its error. */
  textOnFailure?(partial: Partial<R>): string;
  /** Whether the result goes into result.json. Asked when the run has ended. */
  recorded?(): boolean;
  /** Its text is JSON already, which takes the place of nodeboot's. */
  isJson?: boolean;
  /** Whether stdout is for its data alone, so that its result goes to stderr. Asked when the run has ended. */
  takesStdout?(): boolean;
}

export interface Presentation {
  json: boolean;
  verbose: boolean;
  root?: string;
  rootfs?: string;
}

/** Runs a job and prints its outcome. This is the one place where errors become messages and exit codes. */
export async function execute<R extends object>(
  job: Job<R>,
  presentation: Presentation,
  invocation: Invocation,
): Promise<number> {
  const { json, verbose, root, rootfs } = presentation;
  const { stdout, stderr } = invocation;
  const { signal, exitCode: signalExitCode } = listenForSignals();
  // People read a terminal, and the daemon's journal.
  const isForProgram = json && !stderr.isTTY && !process.env[SUPERVISED];
  const terminal = isForProgram
    ? createJsonTerminal(stderr, verbose, signal)
    : createTerminal(stderr, process.env, verbose, signal);
  const adapters = (invocation.createContext ?? createContext)({ root, rootfs, reporter: terminal, signal });
  const context = rootfs ? adapters : { ownCommand, ...adapters };
  // As after a chroot, a relative path starts at that root.
  if (rootfs) process.chdir('/');

  const print = (text: string): unknown => (job.takesStdout?.() ? stderr : stdout).write(text);
  let output: Record<string, unknown>;
  let exitCode = 0;
  try {
    const result = await job.run(context, terminal);
    terminal.settle();
    output = { schemaVersion: 1, ok: true, ...result };
    if (!json) print(job.text(result));
  } catch (thrown) {
    const error = thrown instanceof NodebootError ? thrown : asBug(thrown);
    const partial = resultOfFailure(thrown);
    terminal.settle();
    if (!json && partial) print(job.textOnFailure?.(partial as object) ?? '');
    terminal.error(error.message, error.hint, error.code);
    if (thrown instanceof Error) terminal.debug(thrown.stack ?? '');
    const described = {
      code: error.code,
      message: abridge(maskSecrets(error.message)),
      hint: abridge(maskSecrets(error.hint)),
    };
    output = { schemaVersion: 1, ok: false, ...(partial ?? emptyResult()), error: described };
    exitCode = error.code === 'INTERRUPTED' ? signalExitCode() : error.exitCode;
  }
  if (job.recorded?.()) await writeResultFile(context, output);
  // Each line of stderr is one object.
  if (json) print(`${JSON.stringify(output, undefined, job.takesStdout?.() ? 0 : 2)}\n`);
  if (job.takesStdout?.()) invocation.onStdoutTaken?.();
  return exitCode;
}

function asBug(error: unknown): NodebootError {
  const hint = 'Please report it, with the output of the same command and --verbose.';
  return new NodebootError('INTERNAL', `A bug in nodeboot: ${messageOf(error)}`, hint);
}

function listenForSignals(): { signal: AbortSignal; exitCode: () => number } {
  const controller = new AbortController();
  let exitCode = 0;
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      exitCode ||= 128 + constants.signals[name];
      controller.abort(new NodebootError('INTERRUPTED', `Interrupted by ${name}`, 'Run the same command to finish.'));
    });
  }
  return { signal: controller.signal, exitCode: () => exitCode };
}
