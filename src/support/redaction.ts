// For text that leaves the host. It errs on the side of hiding too much, where `maskSecrets` must leave messages whole.
import { unescape } from 'node:querystring';
import { maskSecrets } from './secrets.ts';

const MASK = '<redacted>';

const SECRET_WORD =
  'pass(?:word|wd|phrase)?|pwd|secret|token|credentials?|auth|authorization|bearer|(?:api|access|private|certificate|encryption|secret|client)[-_]?key(?:[-_]?data)?|bgppeers|[a-z\\d]_key';
const NAME = `[\\w.-]{0,64}(?:${SECRET_WORD})`;
// A variable's name may have the word anywhere.
const ENTRY_NAME = `(?:${NAME}|\\w{0,64}(?:pass|secret|token|credential|key|dsn)\\w{0,64})`;
const QUOTE = `\\\\*["']`;
// In quotes, which JSON in a log may have escaped, or else to the next space.
const VALUE = `(?:(?<quote>${QUOTE})(?<quoted>(?:(?!(?<!\\\\)\\k<quote>)[^\\n]){1,4096})\\k<quote>|(?<bare>[^\\s"'{[][^\\s"]{0,4096}))`;

/** A pod's variable or an extra arg as block YAML, whose value may go on over several lines, and a flag in a pod's command. */
const SETTINGS = [
  `^[ \\t]*- name: ["']?${ENTRY_NAME}["']?\\r?\\n(?<indent>[ \\t]+)value: (?<bare>[^\\n]*(?:\\n+\\k<indent>[ \\t][^\\n]*){0,2000})`,
  `^[ \\t]*- ["']?--${NAME}=(?<bare>[^\\n]+)`,
].map((source) => new RegExp(source, 'dgim'));

/** In each, the group `quoted` or `bare` is the secret. */
const PATTERNS = [
  `\\b(?:Bearer|Basic) +(?<bare>[\\w.~+/=-]{8,8192})`,
  // A password may hold anything, so this goes on to the last @.
  `://[^\\s:/@]{0,256}:(?<bare>[^\\s"]{1,1024})@`,
  `://(?<bare>[^\\s:/@"]{1,1024})@`,
  `_proxy(?:${QUOTE})?[ \\t]*[=:][ \\t]*(?:${QUOTE})?[^\\s:/@"']{1,256}:(?!//)(?<bare>[^\\s"]{1,1024})@`,
  `\\bhttps?://[^\\s?"']{1,1024}\\?(?:[^\\s"']{0,1024}&)?[\\w-]{0,32}(?:sig|signature|key)=(?<bare>[^\\s&"']{1,4096})`,
  `^[ \\t-]*${NAME}:[ \\t]+(?<bare>[^\\s"'{[|>][^\\n]{0,8192})`,
  `(?<![\\w.-])${NAME}:[ \\t]*[|>][-+]?\\r?\\n(?<indent>[ \\t]+)(?<bare>[^\\n]*(?:\\n\\k<indent>[^\\n]*){0,200})`,
  `(?<![\\w.-])${NAME}(?:${QUOTE})?[ \\t]*[=:][ \\t]*${VALUE}`,
  `(?<![\\w.-])--${NAME}(?:[ \\t]+|\\r?\\n[ \\t]*- |${QUOTE},\\s*)(?!-)${VALUE}`,
  // An environment variable of a pod, or an extra arg.
  `\\bname(?:${QUOTE})?:\\s*(?:${QUOTE})?${ENTRY_NAME}(?:${QUOTE})?,?\\s+(?:${QUOTE})?value(?:${QUOTE})?:[ \\t]*${VALUE}`,
  `\\bvalue:[ \\t]*${VALUE},?\\r?\\n?[ \\t]+name:[ \\t]*(?:${QUOTE})?${ENTRY_NAME}\\b`,
  // A JSON Web Token, PEM in base64, and a line of PEM, which a log may hold by itself.
  `(?<![\\w-])(?<bare>eyJ[\\w-]{8,}\\.[\\w-]{8,}\\.[\\w-]*)`,
  `(?<![\\w+/])(?<bare>LS0tLS1CRUdJTi[\\w+/=]+)`,
  `(?<![\\w+/.-])(?=[a-z\\d+/]{0,63}[g-z+/])(?<bare>[a-z\\d+/]{64})(?=\\r?$|\\\\n)`,
].map((source) => new RegExp(source, 'dgim'));

// Words that follow such a name and are no secret.
const HARMLESS = /^(["']?(?:true|false)["']?|null|none|webhook|basic|bearer|<redacted>.*|\/[\w./-]+)$/i;
// Shorter ones are hidden where they are found, and not sought elsewhere.
const MIN_LENGTH = 6;

function* spansIn(text: string, pattern: RegExp): Generator<[number, number]> {
  for (const { indices } of text.matchAll(pattern)) {
    const span = indices?.groups?.quoted ?? indices?.groups?.bare;
    if (span && !HARMLESS.test(text.slice(...span))) yield span;
  }
}

/** The values that have the shape or the name of a secret. */
export function findSecrets(text: string): string[] {
  const keys = [...text.matchAll(/-----BEGIN [A-Z ]*PRIVATE KEY-----([^-]*)/g)].flatMap(([, body = '']) =>
    body.split(/\s+/),
  );
  const tokens = text.match(/(?<=\b[a-z0-9]{6}\.)[a-z0-9]{16}\b/g) ?? [];
  return [
    ...keys,
    ...tokens,
    ...PATTERNS.flatMap((pattern) => [...spansIn(text, pattern)].map((span) => text.slice(...span))),
  ];
}

/** For a manifest or a ClusterConfiguration that is shown: hides the variables and flags that are named like a secret. */
export const maskSettings = (yaml: string): string =>
  SETTINGS.reduce((text, pattern) => hide(text, spansIn(text, pattern)), yaml);

/** The same, for a variable or an extra arg as data. */
export const isSecretSetting = (name: string, value: string): boolean =>
  new RegExp(`^${ENTRY_NAME}$`, 'i').test(name) && !HARMLESS.test(value);

/** Gives a function that hides all of these wherever they stand, and whatever else looks like a secret. */
export function redactor(known: string[]): (text: string) => string {
  const forms = known.flatMap((secret) => [secret, unescape(secret), JSON.stringify(secret).slice(1, -1)]);
  const sought = [...new Set(forms)]
    .filter((secret) => secret.length >= MIN_LENGTH)
    .sort((a, b) => b.length - a.length);
  return (original) => {
    let text = maskSettings(maskKeys(original));
    for (const pattern of PATTERNS) text = hide(text, spansIn(text, pattern));
    for (const secret of sought) text = text.replaceAll(secret, MASK);
    // A certificate key looks like a container's ID, whose beginning is enough to tell it by.
    return maskSecrets(text).replaceAll(/(?<!sha256:)\b([\da-f]{12})[\da-f]{52}\b/g, '$1…');
  };
}

// A key whose end is missing, as in a line that was cut, must not take the rest of the log with it.
const maskKeys = (text: string): string =>
  text.replaceAll(
    /-----BEGIN ([A-Z ]*PRIVATE KEY)-----(?:[^]{0,16384}?-----END \1-----|[^\n]*(?:\n[^\n]*[\w+/=]{16}\r?(?=\n|$))*)/g,
    MASK,
  );

function hide(text: string, spans: Iterable<[number, number]>): string {
  let hidden = '';
  let at = 0;
  for (const [start, end] of spans) [hidden, at] = [hidden + text.slice(at, start) + MASK, end];
  return hidden + text.slice(at);
}
