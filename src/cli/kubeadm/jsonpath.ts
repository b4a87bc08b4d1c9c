// kubectl's templates: text, with a JSONPath, a quoted string, `range PATH` or `end` in each pair of braces.
import { type JsonValue, query } from 'jsonpath-rfc9535';
import { parseJson } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { quoted } from '../../support/text.ts';

interface Style {
  allowsMissing: boolean;
  /** The text for all that one path finds. */
  format(values: unknown[]): string;
}

type Render = (current: JsonValue) => string;

const PART = /\{((?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^{}"'])*)\}|[^{]+|\{/gs;

export function parseTemplate(template: string, style: Style): Render {
  const parts = template.matchAll(PART);
  const parseBlock = (isInRange: boolean): Render => {
    const renders: Render[] = [];
    for (let part = parts.next().value; part; part = parts.next().value) {
      const [text] = part;
      const action = part[1]?.trim() ?? '';
      if (text === '{') refuse('a brace is not closed');
      if (action === 'end' && !isInRange) refuse('an {end} has no {range}');
      if (action === 'end') break;
      if (!text.startsWith('{')) {
        renders.push(() => text);
      } else if (/^["']/.test(action)) {
        const literal = readLiteral(action);
        renders.push(() => literal);
      } else if (action.startsWith('range ')) {
        const find = parsePath(action.slice(6).trim(), style);
        const body = parseBlock(true);
        renders.push((current) => find(current).map(body).join(''));
      } else {
        const find = parsePath(action, style);
        renders.push((current) => style.format(find(current)));
      }
    }
    return (current) => renders.map((render) => render(current)).join('');
  };
  return parseBlock(false);
}

function readLiteral(action: string): string {
  const escaped = action
    .slice(1, -1)
    .replaceAll(/\\.|["\n\t]/gs, (part) => (part.length > 1 ? part : JSON.stringify(part).slice(1, -1)));
  const literal = parseJson(`"${escaped}"`);
  return typeof literal === 'string' ? literal : refuse(`${quoted(action)} is not a string`);
}

function parsePath(action: string, { allowsMissing }: Style): (current: JsonValue) => JsonValue[] {
  // kubectl leaves out the root, takes a dot alone for it, and allows one before a bracket.
  const path = `$${action
    .replace(/^[$@]|^\.$/, '')
    .replace(/^(?=\w)/, '.')
    .replaceAll(/(?<!\.)\.\[/g, '[')}`;
  try {
    query({}, path);
  } catch {
    refuse(`${quoted(action)} is not a JSONPath`);
  }
  return (current) => {
    const found = query(current, path);
    return found.length > 0 || allowsMissing || path.includes('[?') ? found : refuse(`${quoted(action)} is not found`);
  };
}

function refuse(cause: string): never {
  throw new NodebootError('USAGE', `-o jsonpath: ${cause}`, 'Write it as for kubectl. -o yaml shows the fields.');
}
