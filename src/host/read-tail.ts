import type { Files } from './files.ts';

/** The last whole lines of a file that fit in `limit` bytes. Undefined when there is no such file. */
export async function readTail(files: Files, path: string, limit: number): Promise<string | undefined> {
  const { type, size = 0 } = (await files.stat(path)) ?? {};
  if (type !== 'file') return undefined;
  if (size <= limit) return (await files.readBytes(path, limit))?.toString();
  const parts: Buffer[] = [];
  let held = 0;
  for await (const part of files.readStream(path)) {
    parts.push(part);
    for (held += part.length; held - parts[0]!.length >= limit;) held -= parts.shift()!.length;
  }
  const tail = Buffer.concat(parts).subarray(-limit);
  return tail.subarray(tail.indexOf('\n') + 1 || tail.length).toString();
}
