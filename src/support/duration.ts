const UNIT_MS: Record<string, number> = { ns: 1e-6, us: 1e-3, µs: 1e-3, ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

/** Milliseconds in a Go duration such as `1h30m`, or undefined when the text is not one. */
export function parseDuration(text: string): number | undefined {
  if (text === '0') return 0;
  const parts = text.length > 64 ? [] : [...text.matchAll(/(\d+(?:\.\d*)?|\.\d+)(ns|us|\u00B5s|ms|s|m|h)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join('') !== text) return undefined;
  return parts.reduce((total, [, amount, unit = '']) => total + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
}

const SPANS = [
  ['day', 86_400_000],
  ['hour', 3_600_000],
  ['minute', 60_000],
] as const;

/** A length of time in words, rounded, and in the largest unit of which it has about two. */
export function formatSpan(ms: number): string {
  const [unit, size] = SPANS.find(([, length]) => ms >= 1.5 * length) ?? ['second', 1000];
  const count = Math.round(ms / size);
  return `${count} ${unit}${count === 1 ? '' : 's'}`;
}

/** A time in RFC 3339, to the second. */
export const formatTime = (time: Date | number): string => new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
