import type { Writable } from 'node:stream';
import fs from 'fs-extra';
import { messageOf } from '../support/errors.ts';
import { untilAborted } from '../support/waiting.ts';

/** The reader is at fault, and not the source. `cause` is the system's error, or the signal's reason. */
export class NotWritten extends Error {}

/** Resolves when the system has taken every byte, and leaves the pipe open. A failure of `parts` is thrown as it is. */
export async function writePipe(pipe: Writable, parts: AsyncIterable<Buffer>, signal: AbortSignal): Promise<void> {
  // The write's callback gets the same error.
  pipe.on('error', () => {});
  for await (const part of parts) {
    const writing = new Promise<void>((resolve, reject) =>
      pipe.write(part, (error) => (error ? reject(error) : resolve())),
    );
    await untilAborted(writing, signal).catch(notWritten);
  }
}

/** As `writePipe`, for secrets on a stream that a shell may have sent to a file. That file is made private, and synced. */
export async function writePrivately(
  stream: Writable & { fd?: number },
  parts: AsyncIterable<Buffer>,
  signal: AbortSignal,
): Promise<void> {
  const file = stream.fd !== undefined && fs.fstatSync(stream.fd).isFile() ? stream.fd : undefined;
  // Some file systems have no modes.
  if (file !== undefined) await fs.fchmod(file, 0o600).catch(() => {});
  await writePipe(stream, parts, signal);
  if (file !== undefined) await fs.fsync(file).catch(notWritten);
}

function notWritten(cause: unknown): never {
  throw new NotWritten(messageOf(cause), { cause });
}
