import { isDeepStrictEqual } from 'node:util';
import { parse } from 'smol-toml';
import { type Fields, mergeFields } from '../../support/data.ts';

export const EDIT_MARK = '# Set by nodeboot for its field `registries`.';

export const configPathLine = (folder: string): string => `config_path = ${JSON.stringify(folder)}`;
export const registryTable = (plugin: string): string => `[plugins."${plugin}".registry]`;

/**
 * containerd's config with one line changed or added, so that this plugin has that `config_path`. Its comments and its
 * layout stay. Undefined unless the result means just what the text did, but for that setting.
 */
export function withConfigPath(text: string, plugin: string, folder: string): string | undefined {
  const setting = `${configPathLine(folder)} ${EDIT_MARK}`;
  const lines = text.split('\n');
  const edits = lines.flatMap((line, index) => {
    const indent = /^\s*/.exec(line)?.[0];
    if (/^\s*config_path\s*=/.test(line)) return lines.with(index, indent + setting).join('\n');
    return /^\s*\[.*registry["']?\s*\]/.test(line) ? lines.with(index, `${line}\n${indent}${setting}`).join('\n') : [];
  });
  const patch = { plugins: { [plugin]: { registry: { config_path: folder } } } };
  const wanted = meaningOf(text) && structuredClone(mergeFields(meaningOf(text)!, patch));
  const appended = `${text.trimEnd()}\n\n${registryTable(plugin)}\n${setting}\n`;
  return wanted && [...edits, appended].find((edit) => isDeepStrictEqual(meaningOf(edit), wanted));
}

export function meaningOf(text: string): Fields | undefined {
  try {
    return structuredClone(parse(text));
  } catch {
    return undefined;
  }
}
