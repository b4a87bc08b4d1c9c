import { parse, stringify } from 'yaml';
import { type Fields, isFields } from './data.ts';

/** YAML for Kubernetes to read. Its parser follows YAML 1.1, where a bare `on` or `1:30` is not a string. */
export function toYaml(value: unknown): string {
  const style = { sortMapEntries: true, indentSeq: false, lineWidth: 0, aliasDuplicateObjects: false };
  return stringify(value, { version: '1.1', ...style });
}

/** The mapping in a document that a program wrote, or undefined when the text holds none. */
export function parseYamlFields(text: string): Fields | undefined {
  try {
    const value: unknown = parse(text, { logLevel: 'error', prettyErrors: false, uniqueKeys: false });
    return isFields(value) ? value : undefined;
  } catch {
    return undefined;
  }
}
