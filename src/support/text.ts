/** A user's text for a message: quoted, on one line, and not too long. */
export const quoted = (value: unknown): string => cut(JSON.stringify(value) ?? 'nothing', 100);

/** Another program's words as one line that a person would read, and that cannot steer a terminal. */
export const excerpt = (text: string, length = 500): string =>
  cut(text, length)
    .replaceAll(/\p{Cc}+/gu, ' ')
    .trim();

export const cut = (text: string, length: number): string =>
  text.length > length ? `${text.slice(0, length)}…` : text;

/** The first few of a list that may be long. */
export const someOf = (names: string[], most = 5): string =>
  names.slice(0, most).join(', ') + (names.length > most ? ` and ${names.length - most} more` : '');

const MAX_LINES = 200;
const MAX_LINE_LENGTH = 2500;

/** As much of a message as a person would read, whatever a file or a server has put into it. */
export function abridge(message: string): string {
  const lines = message.split('\n');
  const more = lines.length > MAX_LINES ? [`and ${lines.length - MAX_LINES} more lines`] : [];
  return [...lines.slice(0, MAX_LINES).map((line) => cut(line, MAX_LINE_LENGTH)), ...more].join('\n');
}

const MIB = 2 ** 20;

export function formatSize(bytes: number): string {
  if (bytes < MIB) return bytes < 10 * 1024 ? `${bytes} bytes` : `${Math.round(bytes / 1024)} KiB`;
  const [unit, name] = bytes < 1024 * MIB ? [MIB, 'MiB'] : [1024 * MIB, 'GiB'];
  return `${Number((bytes / unit).toFixed(1))} ${name}`;
}
