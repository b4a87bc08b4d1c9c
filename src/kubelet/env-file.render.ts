import { type Flag, formatFlag } from './flag.ts';

export const FLAGS_VARIABLE = 'KUBELET_KUBEADM_ARGS';

/**
 * The env file. Its value is unquoted twice: as the file is read, and as the variable is split into arguments. systemd
 * does the second by whitespace, quotes and backslashes; OpenRC gives it to a shell, where much more has a meaning.
 */
export function renderEnvFile(flags: Flag[], initSystem: 'systemd' | 'openrc' = 'systemd'): string {
  const special = initSystem === 'systemd' ? /[ \t"'\\]/g : /[ \t"'\\`$&|;<>()*?[\]{}~#!]/g;
  const words = flags.map((flag) => formatFlag(flag).replaceAll(special, '\\$&'));
  return `${FLAGS_VARIABLE}="${words.join(' ').replaceAll(/["\\`$]/g, '\\$&')}"\n`;
}

/** Why no env file can carry this value, if none can. systemd drops a whole assignment that holds such a character. */
export function valueProblem(value: string): string | undefined {
  const [character] = /(?!\t)[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u.exec(value) ?? [];
  if (character === undefined) return undefined;
  const code = `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, '0')}`;
  return `the value holds ${'\n\r'.includes(character) ? 'a newline' : `the character ${code}`}, which cannot reach the kubelet`;
}

/** The variables of an EnvironmentFile, as systemd reads them. */
export function parseEnvFile(text: string): Map<string, string> {
  const variables = new Map<string, string>();
  const assignment = /([^=\n]+)=/y;
  for (let at = 0; at < text.length;) {
    assignment.lastIndex = at;
    const [matched, name] = assignment.exec(text) ?? [];
    if (matched === undefined || name === undefined || /^\s*[#;]/.test(name)) {
      at = text.indexOf('\n', at) + 1 || text.length;
      continue;
    }
    const [value, end] = readValue(text, at + matched.length);
    if (/^[A-Za-z_]\w*$/.test(name.trim())) variables.set(name.trim(), value);
    at = end + 1;
  }
  return variables;
}

// Quotes count only at the start of a value, or straight after other quotes.
function readValue(text: string, start: number): [value: string, end: number] {
  let value = '';
  let at = start;
  for (;;) {
    while (text[at] === ' ' || text[at] === '\t') at++;
    const quote = text[at];
    if (quote !== '"' && quote !== "'") break;
    for (at++; at < text.length && text[at] !== quote; at++) {
      const escaped = quote === '"' && text[at] === '\\' && '"\\`$\n'.includes(text[at + 1] ?? ' ');
      if (escaped) at++;
      if (!escaped || text[at] !== '\n') value += text[at];
    }
    at++;
  }
  let spaces = '';
  for (; at < text.length && text[at] !== '\n' && text[at] !== '\r'; at++) {
    if (text[at] === ' ' || text[at] === '\t') {
      spaces += text[at];
      continue;
    }
    const escaped = text[at] === '\\';
    if (escaped) at++;
    value += spaces + (escaped && text[at] === '\n' ? '' : (text[at] ?? ''));
    spaces = '';
  }
  return [value, at];
}

/** Splits text as systemd splits `$VARIABLE` or a command line: by whitespace, minding quotes and backslashes. */
export function splitWords(text: string): string[] {
  const words: string[] = [];
  let word: string | undefined;
  let quote: string | undefined;
  for (let at = 0; at < text.length; at++) {
    const character = text.charAt(at);
    if (character === '\\') {
      word = (word ?? '') + text.charAt(++at);
    } else if (character === quote) {
      quote = undefined;
    } else if (!quote && (character === '"' || character === "'")) {
      quote = character;
      word ??= '';
    } else if (!quote && ' \t\n\r'.includes(character)) {
      if (word !== undefined) words.push(word);
      word = undefined;
    } else {
      word = (word ?? '') + character;
    }
  }
  return word === undefined ? words : [...words, word];
}
