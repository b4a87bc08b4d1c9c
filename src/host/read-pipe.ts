import { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import { ReadStream, isatty } from 'node:tty';
import fs from 'fs-extra';
import { NodebootError } from '../support/errors.ts';
import { timedOut } from '../support/waiting.ts';

/** Opens a pipe or a device. A blocking read of one that stays silent could not be ended, and would even hold up the exit. */
export function openPipe(file: string, isFifo: boolean): Readable {
  const fd = fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK | fs.constants.O_NOCTTY);
  if (isFifo) return new Socket({ fd, readable: true, writable: false });
  return isatty(fd) ? new ReadStream(fd) : fs.createReadStream('', { fd });
}

/** What a pipe gives, until it ends or the signal aborts. */
export async function* readPipe(pipe: Readable, name: string, signal?: AbortSignal): AsyncIterable<Buffer> {
  const hint = 'Check the program that writes to it, or allow more time with --timeout.';
  const late = (): Error => new NodebootError('INPUT_TIMEOUT', `The deadline passed before ${name} ended`, hint);
  const abort = (): void => void pipe.destroy(timedOut(signal!) ? late() : (signal!.reason as Error));
  if (signal?.aborted) abort();
  signal?.addEventListener('abort', abort);
  try {
    yield* pipe;
  } finally {
    signal?.removeEventListener('abort', abort);
  }
}
