// Nothing is written by a name in an archive: a reader picks the entries that it knows, and names their files itself.
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { createGunzip } from 'node:zlib';
import { type Header, extract, pack } from 'tar-stream';
import { NodebootError, messageOf } from './errors.ts';
import { excerpt, formatSize, quoted } from './text.ts';
import { Malformed } from './verified-stream.ts';

export interface TarEntry {
  name: string;
  size: number;
  /** For writing. By default 0644. */
  mode?: number;
  content: AsyncIterable<Buffer>;
}

export interface Archive {
  /** For a message. */
  name: string;
  isGzipped?: boolean;
  /** For all that it holds, unpacked. */
  maxBytes: number;
  maxEntries: number;
}

// With room to run ahead, zlib's thread need not wait for each part to be written. More room costs memory.
const GUNZIP = { chunkSize: 2 ** 18, highWaterMark: 2 ** 19 };

const HINT = 'Nothing of it was installed. Check that the right file is there.';

/** The regular files of an archive. An entry's content must be read, or left alone, before the next is asked for. */
export async function* readTar(parts: AsyncIterable<Buffer>, archive: Archive): AsyncGenerator<TarEntry> {
  const { name, maxBytes, maxEntries } = archive;
  const refuse = (what: string): Error => new NodebootError('DOWNLOAD_INVALID', `${name} ${what}`, HINT);
  const explain = (error: unknown): Error =>
    error instanceof NodebootError
      ? error
      : new Malformed(
          'DOWNLOAD_INVALID',
          `${name} is cut off, damaged or no archive: ${excerpt(messageOf(error))}`,
          HINT,
        );
  const tooLarge = `holds more than ${formatSize(maxBytes)}`;
  async function* limited(unpacked: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let size = 0;
    for await (const part of unpacked) {
      if ((size += part.length) > maxBytes) throw refuse(tooLarge);
      yield part;
    }
  }

  const tar = extract();
  const sink = tar as unknown as NodeJS.WritableStream;
  const feeding = archive.isGzipped
    ? pipeline(parts, createGunzip(GUNZIP), limited, sink)
    : pipeline(parts, limited, sink);
  feeding.catch((error: Error) => tar.destroy(error));
  let count = 0;
  try {
    for await (const entry of tar) {
      const { name: path, size, type } = entry.header;
      const objection = objectionTo(entry.header);
      if (objection) throw refuse(`holds ${quoted(path)}, ${objection}`);
      if (size > maxBytes) throw refuse(tooLarge);
      if (++count > maxEntries) throw refuse(`holds more than ${maxEntries} files`);
      let isRead = false;
      const content = async function* (): AsyncGenerator<Buffer> {
        isRead = true;
        try {
          yield* entry as AsyncIterable<Buffer>;
        } catch (error) {
          throw explain(error);
        }
      };
      if (type === 'file') yield { name: path.replace(/^(\.\/)+/, ''), size, content: content() };
      if (!isRead) entry.resume();
    }
    await feeding;
  } catch (error) {
    throw explain(error);
  }
}

function objectionTo({ name, type }: Header): string | undefined {
  if (name.startsWith('/') || name.split('/').includes('..')) return 'which leads outside its folder';
  return type === 'file' || type === 'directory' ? undefined : 'which is a link or a device';
}

export const textEntry = (name: string, text: string, mode?: number): TarEntry => ({
  name,
  mode,
  size: Buffer.byteLength(text),
  content: Readable.from([Buffer.from(text)]),
});

/** The same entries always give the same bytes. */
export async function* writeTar(entries: AsyncIterable<TarEntry> | Iterable<TarEntry>): AsyncGenerator<Buffer> {
  const tar = pack();
  const fill = async (): Promise<void> => {
    for await (const { name, size, mode = 0o644, content } of entries) {
      const sink = tar.entry({ name, size, mode, mtime: new Date(0) });
      await pipeline(content, sink as unknown as NodeJS.WritableStream);
    }
    tar.finalize();
  };
  const filling = fill();
  filling.catch((error: Error) => tar.destroy(error));
  try {
    yield* tar as AsyncIterable<Buffer>;
  } catch (error) {
    // The archive knows only that an entry has failed.
    await filling;
    throw error;
  }
}
