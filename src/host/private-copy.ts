import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { NodebootError, messageOf } from '../support/errors.ts';

/** Lets a stream be read again. The copy is a file that has no name, so the kernel removes it even after a kill. */
export interface PrivateCopy {
  /** Passes the stream on, and copies it meanwhile. */
  record(parts: AsyncIterable<Buffer>): AsyncIterable<Buffer>;
  replay(): AsyncIterable<Buffer>;
  close(): Promise<void>;
}

const PART_BYTES = 2 ** 18;

export function privateCopy(folder: string): PrivateCopy {
  let file: FileHandle | undefined;
  const fail = (error: unknown): never => {
    const message = `Cannot keep a copy of the input in ${folder}: ${messageOf(error)}`;
    throw new NodebootError('FILE_ERROR', message, 'Free some space there, or set TMPDIR to another folder.');
  };
  return {
    async *record(parts) {
      const path = `${folder}/.nodeboot-${randomUUID()}`;
      file = await open(path, 'wx+', 0o600).catch(fail);
      await unlink(path).catch(fail);
      for await (const part of parts) yield (await file.writeFile(part).catch(fail), part);
    },
    async *replay() {
      for (let position = 0; ;) {
        const part = Buffer.allocUnsafe(PART_BYTES);
        const { bytesRead } = await file!.read(part, 0, PART_BYTES, position).catch(fail);
        if (bytesRead === 0) return;
        position += bytesRead;
        yield part.subarray(0, bytesRead);
      }
    },
    close: async () => file?.close(),
  };
}
