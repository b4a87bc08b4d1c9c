import fs from 'fs-extra';
import { collectAfter } from '../support/garbage.ts';
import { inBackground } from '../support/waiting.ts';

const BATCH_BYTES = 2 ** 19;
const FLUSH_BYTES = 8 * 2 ** 20;

/**
 * Writes one batch while the next is gathered, and keeps the disk busy meanwhile, so that the last sync has little left
 * to wait for. When this ends, nothing uses the descriptor any more.
 */
export async function writeStreamTo(descriptor: number, parts: AsyncIterable<Buffer>): Promise<void> {
  let batch: Buffer[] = [];
  let size = 0;
  let unflushed = 0;
  let writing = Promise.resolve();
  let flushing = Promise.resolve();
  let isFlushing = false;
  const write = async (buffers: Buffer[], length: number): Promise<void> => {
    const { bytesWritten } = await fs.writev(descriptor, buffers);
    // A disk that fills up takes a part, and says why only when it is given the rest.
    if (bytesWritten < length) fs.writeFileSync(descriptor, Buffer.concat(buffers).subarray(bytesWritten));
    collectAfter(length);
    if ((unflushed += length) < FLUSH_BYTES || isFlushing) return;
    unflushed = 0;
    isFlushing = true;
    flushing = inBackground(fs.fdatasync(descriptor).then(() => void (isFlushing = false)));
  };
  try {
    for await (const part of parts) {
      batch.push(part);
      if ((size += part.length) < BATCH_BYTES) continue;
      await writing;
      writing = inBackground(write(batch, size));
      batch = [];
      size = 0;
    }
    await writing;
    await write(batch, size);
    await flushing;
  } finally {
    await writing.catch(() => {});
    await flushing.catch(() => {});
  }
}
