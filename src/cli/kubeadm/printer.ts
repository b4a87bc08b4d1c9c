import type { JsonValue } from 'jsonpath-rfc9535';
import type { Files } from '../../host/files.ts';
import { compareText, isFields } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { toYaml } from '../../support/yaml.ts';

const indented = (value: unknown): string => `${JSON.stringify(value, undefined, 4)}\n`;

/** The printer for an `-o` format. A template is checked here, before the command does anything. */
export async function loadPrinter(
  format: string,
  allowsMissing: boolean,
  files: Files,
): Promise<(objects: object[]) => string> {
  if (format === 'json') return (objects) => objects.map(indented).join('');
  if (format === 'yaml') return (objects) => objects.map(toYaml).join('---\n');

  const [, name, argument = ''] = /^([^=]*)=(.*)$/s.exec(format) ?? [];
  const text = name === 'jsonpath-file' ? await files.read(argument) : argument;
  if (!text)
    throw new NodebootError('USAGE', `-o ${name}: the template is empty or missing`, 'Give one, such as {.kind}.');
  const { parseTemplate } = await import('./jsonpath.ts');
  const render = parseTemplate(text, { allowsMissing, format: name === 'jsonpath-as-json' ? indented : spaced });
  return (objects) =>
    objects.map((object) => render(JSON.parse(JSON.stringify(object, sortKeys)) as JsonValue)).join('');
}

const spaced = (values: unknown[]): string =>
  values.map((value) => (typeof value === 'string' ? value : JSON.stringify(value))).join(' ');

// A template sees an object as a Go map.
const sortKeys = (_: string, value: unknown): unknown =>
  isFields(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => compareText(a, b))) : value;
