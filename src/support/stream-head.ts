/** Gives `use` the first `size` bytes of a stream that can be read only once, and the stream from its beginning. */
export async function withHead<T>(
  parts: AsyncIterable<Buffer>,
  size: number,
  use: (head: Buffer, whole: AsyncIterable<Buffer>) => Promise<T>,
): Promise<T> {
  const items = parts[Symbol.asyncIterator]();
  const first: Buffer[] = [];
  async function* whole(): AsyncIterable<Buffer> {
    yield* first;
    yield* { [Symbol.asyncIterator]: () => items };
  }
  try {
    let length = 0;
    for (let item; length < size && !(item = await items.next()).done; length += item.value.length)
      first.push(item.value);
    return await use(Buffer.concat(first, Math.min(size, length)), whole());
  } finally {
    // A silent pipe would hold this up.
    items.return?.().catch(() => {});
  }
}
