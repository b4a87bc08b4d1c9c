// The places that a backup goes to besides a file.
import type { Run } from '../engine/run.ts';
import { lastErrorLine } from '../host/exec.ts';
import { NotWritten, writePrivately } from '../host/write-pipe.ts';
import { NodebootError, errnoOf } from '../support/errors.ts';
import { redactor } from '../support/redaction.ts';
import { TimedOut } from '../support/waiting.ts';

const NAME_VARIABLE = 'NODEBOOT_BACKUP_NAME';

/** A program that stores what it reads, and the file name that it is told. */
export interface Upload {
  command: string[];
  name: string;
}

export async function sendToCommand(run: Run, { command, name }: Upload, input: AsyncIterable<Buffer>): Promise<void> {
  // As in a container's args.
  const [program = '', ...args] = command.map((word) => word.replaceAll(`$(${NAME_VARIABLE})`, () => name));
  const { signal } = run;
  const result = await run.host.exec.run(program, args, {
    input,
    env: { [NAME_VARIABLE]: name },
    timeoutMs: 0,
    signal,
  });
  if (result.exitCode === 0) return;
  if (result.timedOut)
    throw new NodebootError(
      'BACKUP_NOT_SENT',
      `The backup's command, ${program}, had not ended at the deadline`,
      'Check its storage, or allow more time with daemon.backup.timeout.',
    );
  signal.throwIfAborted();
  // This ends up on the Node, and a storage tool's error may quote its login.
  const cause = redactor([])(lastErrorLine(result));
  const hint = 'Fix what it names, or daemon.backup.command. The daemon tries again.';
  throw new NodebootError('BACKUP_NOT_SENT', `The backup's command, ${program}, failed: ${cause}`, hint);
}

export async function sendToStdout({ stdio, signal }: Run, parts: AsyncIterable<Buffer>): Promise<void> {
  if (!stdio || stdio.stdout.isTTY)
    throw new NodebootError('USAGE', 'A backup is not written to a terminal', 'Pipe it to a program, or name a file.');
  await writePrivately(stdio.stdout, parts, signal).catch((error: unknown) => {
    if (!(error instanceof NotWritten)) throw error;
    const hasGone = ['EPIPE', 'ECONNRESET'].includes(errnoOf(error.cause) ?? '');
    const isLate = error.cause instanceof TimedOut;
    const cause = isLate ? 'the deadline passed' : hasGone ? 'its reader has gone' : error.message;
    const fix = isLate ? 'Check its reader, or allow more time with --timeout.' : 'Fix that, and take it again.';
    const message = `Standard output did not take the whole backup: ${cause}`;
    throw new NodebootError('BACKUP_NOT_SENT', message, `What was written is no backup. ${fix}`);
  });
}
