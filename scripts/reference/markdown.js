// The pieces that the reference's pages are written with.

export const code = (text) => `\`${text}\``;

/** A line of help, which is plain text, as Markdown with its options and paths in code spans. */
export const prose = (text) =>
  text
    .split(/((?<![\w-])--[a-z][\w=-]*|(?<![\w/:.-])\/[\w./-]*\w|https:\/\/\S+|\b[A-Z]+_[A-Z_]+\b)/)
    .map((part, index) => (index % 2 ? code(part) : part.replaceAll(/[\\*_<[]/g, '\\$&')))
    .join('');

export const table = (titles, rows) =>
  [titles, titles.map(() => '---'), ...rows]
    .map((row) => `| ${row.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`)
    .join('\n');

export const block = (language, lines) => ['```' + language, ...lines, '```'].join('\n');

export const page = (title, source, ...blocks) =>
  [`# ${title}`, `<!-- Made by 'npm run docs' from ${source}. -->`, ...blocks.flat(Infinity).filter(Boolean)].join(
    '\n\n',
  );
