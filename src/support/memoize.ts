const MAX_TEXTS = 64;
const MAX_LENGTH = 65_536;

/** A parser that keeps its last results. Probes and resources each read a file for themselves, and parsing is the slow part. */
export function memoize<T>(parse: (text: string) => T): (text: string) => T {
  const known = new Map<string, T>();
  return (text) => {
    if (text.length > MAX_LENGTH) return parse(text);
    if (!known.has(text)) known.set(text, parse(text));
    if (known.size > MAX_TEXTS) known.delete(known.keys().next().value!);
    return known.get(text) as T;
  };
}
