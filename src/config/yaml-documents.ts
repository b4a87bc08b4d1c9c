import {
  type CST,
  Composer,
  type Document,
  Lexer,
  LineCounter,
  Parser,
  isMap,
  isNode,
  isScalar,
  isSeq,
  visit,
} from 'yaml';
import { messageOf } from '../support/errors.ts';
import { quoted } from '../support/text.ts';
import { AS_KUBERNETES } from '../support/yaml.ts';
import { invalidConfig } from './problems.ts';

export interface YamlDocument {
  /** For a schema, which knows each value's type: a word such as `1.30` or `on` is the user's text. */
  data: unknown;
  /** For what has no schema: each word has the type that Kubernetes gives it. */
  typed: unknown;
  /** `FILE:LINE` of the value at a path, or of the nearest thing around it. */
  locate(path: PropertyKey[]): string;
  /** Whether the value at a path is written as `null` or `~`, which an empty one is not. */
  isNull(path: PropertyKey[]): boolean;
}

interface Limits {
  tokens: number;
  depth: number;
  /** Of one document, with its aliases expanded. */
  bytes: number;
  /** No schema reads it, so `data` is `typed`. */
  isTypedOnly?: boolean;
}

const OF_CONFIGS: Limits = { tokens: 100_000, depth: 32, bytes: 2 * 2 ** 20 };
const MAX_ALIASES = 100;

type Refuse = (offset: number, cause: string) => never;

/** The documents of a user's YAML or JSON file, without the empty ones. No message quotes a line: it may hold a token. */
export function parseYamlDocuments(name: string, text: string, limits = OF_CONFIGS): YamlDocument[] {
  const lines = new LineCounter();
  const place = (offset: number): string => `${name}:${lines.linePos(offset).line}`;
  const refuse: Refuse = (offset, cause) => {
    throw invalidConfig([`${name}:${text.slice(0, offset).split('\n').length}: ${cause}`]);
  };

  const oddSpace = /^[ \t-]*[\u00A0\u2000-\u200B\u202F\u3000]|^ *\w+:[\u00A0\u202F]/m.exec(text);
  if (oddSpace)
    refuse(oddSpace.index, 'a no-break space stands where a plain space must; retype the spaces of this line');

  const composer = new Composer({ ...AS_KUBERNETES, uniqueKeys: false, prettyErrors: false, logLevel: 'error' });
  return [...composer.compose(tokenize(text, lines, limits, refuse))].flatMap((document) => {
    const [error] = [...document.errors, ...document.warnings];
    if (error) refuse(...explainSyntax(text, error.pos[0], error.message));
    validate(document, refuse);
    keepText(document, 'key');
    const typed = expand(document, limits, refuse);
    const data = !limits.isTypedOnly && keepText(document) ? expand(document, limits, refuse) : typed;
    const isNull = (path: PropertyKey[]): boolean =>
      [document.getIn(path, true)].some((node) => isScalar(node) && node.value === null && !!node.source);
    return data === null
      ? []
      : [{ data, typed, isNull, locate: (path: PropertyKey[]) => place(offsetOf(document, path)) }];
  });
}

// The limits are applied while the text is read, before a hostile file can use up the stack or the memory.
function tokenize(text: string, lines: LineCounter, { depth, tokens: most }: Limits, refuse: Refuse): CST.Token[] {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  const tokens: CST.Token[] = [];
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    tokens.push(...parser.next(lexeme));
    if (parser.stack.length > depth) refuse(parser.offset, `nested deeper than the limit of ${depth} levels`);
    if (++count > most) refuse(parser.offset, `more than the limit of ${most} YAML tokens`);
  }
  return [...tokens, ...parser.end()];
}

function explainSyntax(text: string, offset: number, message: string): [offset: number, cause: string] {
  // The parser may blame the line before a tab.
  const lineStart = text.lastIndexOf('\n', offset - 1) + 1;
  const tab = /^([^\n]*\n)?? *\t/.exec(text.slice(lineStart));
  if (tab) return [lineStart + tab[0].length - 1, 'a tab is used as indentation; use spaces'];
  return [offset, `not valid YAML: ${message.replace(/: .*|".*"/s, '').slice(0, 200)}`];
}

/** Turns back into text what would not print as it was written, and says whether there was any. */
function keepText(document: Document, only?: 'key'): boolean {
  let found = false;
  visit(document, {
    Scalar(place, scalar) {
      const { value, source } = scalar;
      if ((only && place !== only) || (typeof value !== 'number' && typeof value !== 'boolean')) return;
      if (String(value) === (typeof value === 'boolean' ? source?.toLowerCase() : source)) return;
      [scalar.value, found] = [source, true];
    },
  });
  return found;
}

function validate(document: Document, refuse: Refuse): void {
  let aliases = 0;
  visit(document, {
    Map(_, map) {
      const seen = new Set<unknown>();
      for (const { key } of map.items) {
        if (!isScalar(key))
          return refuse(map.range?.[0] ?? 0, 'a key must be plain text; is a {{ template }} left unfilled?');
        if (seen.has(key.source)) refuse(key.range?.[0] ?? 0, `duplicate key ${quoted(key.source)}`);
        seen.add(key.source);
      }
    },
    Scalar(_, scalar) {
      if (scalar.source?.includes('\uFFFD'))
        refuse(scalar.range?.[0] ?? 0, 'this is not valid UTF-8; save the file as UTF-8');
    },
    Alias(_, alias) {
      const offset = alias.range?.[0] ?? 0;
      if (++aliases > MAX_ALIASES) refuse(offset, `more than the limit of ${MAX_ALIASES} aliases`);
      if (!alias.resolve(document))
        refuse(offset, 'no anchor stands before this alias in its document; put text that begins with * in quotes');
    },
  });
}

function expand(document: Document, limits: Limits, refuse: Refuse): unknown {
  const start = document.contents?.range?.[0] ?? 0;
  let data: unknown;
  try {
    data = document.toJS({ maxAliasCount: MAX_ALIASES * 10 });
  } catch (error) {
    refuse(start, `its aliases cannot be expanded within the limits: ${messageOf(error)}`);
  }
  let size = 0;
  const measure = (value: unknown, depth: number): void => {
    size += typeof value === 'string' ? value.length + 16 : 16;
    if (size > limits.bytes || depth > limits.depth)
      refuse(start, `its aliases expand past the limit of ${limits.bytes / 2 ** 20} MiB or ${limits.depth} levels`);
    if (typeof value === 'object' && value !== null)
      for (const inner of Object.values(value)) measure(inner, depth + 1);
  };
  measure(data, 0);
  return data;
}

function offsetOf(document: Document, path: PropertyKey[]): number {
  let node: unknown = document.contents;
  let offset = document.contents?.range?.[0] ?? 0;
  for (const step of path) {
    // Extra args are a list once they are read, also where the file has a mapping.
    const pair = isMap(node)
      ? node.items.find(({ key }, index) => index === step || (isScalar(key) && key.source === step))
      : undefined;
    const item = isSeq(node) && typeof step === 'number' ? node.items[step] : undefined;
    const marker = pair?.key ?? item;
    if (!isNode(marker)) break;
    offset = marker.range?.[0] ?? offset;
    node = pair ? pair.value : item;
  }
  return offset;
}
