import { parseEnvFile, splitWords } from './env-file.render.ts';

export interface TextFile {
  path: string;
  content: string;
}

/** One argument, and the file that it came from. */
export interface Word {
  text: string;
  origin: string;
}

/** What a unit and its drop-ins say about the command that they start. */
export interface UnitSettings {
  environment: Map<string, Word>;
  environmentFiles: string[];
  execStart: Word[];
}

/** Reads a unit and its drop-ins, given in the order in which systemd applies them. */
export function parseUnit(files: TextFile[]): UnitSettings {
  const unit: UnitSettings = { environment: new Map(), environmentFiles: [], execStart: [] };
  for (const { path: origin, content } of files) {
    for (const [key, value] of serviceSettings(content)) {
      if (key === 'ExecStart') {
        unit.execStart = splitWords(value.replace(/^[-+!:]+/, '')).map((text) => ({ text, origin }));
      } else if (key === 'EnvironmentFile') {
        unit.environmentFiles = value === '' ? [] : [...unit.environmentFiles, value.replace(/^-/, '')];
      } else if (key === 'Environment') {
        if (value === '') unit.environment.clear();
        for (const word of splitWords(value).filter((assignment) => assignment.includes('='))) {
          const equals = word.indexOf('=');
          unit.environment.set(word.slice(0, equals), { text: word.slice(equals + 1), origin });
        }
      }
    }
  }
  return unit;
}

function* serviceSettings(content: string): Iterable<[key: string, value: string]> {
  const lines = content.split(/\r?\n/).filter((line) => !/^\s*[#;]/.test(line));
  let section = '';
  for (const line of lines.join('\n').replaceAll('\\\n', ' ').split('\n')) {
    const equals = line.indexOf('=');
    if (line.trim().startsWith('[')) section = line.trim();
    else if (section === '[Service]' && equals > 0) {
      const value = line.slice(equals + 1).trim();
      yield [line.slice(0, equals).trim(), value.replaceAll('%%', '%')];
    }
  }
}

/** The program and its arguments as systemd would start them, given the unit's environment files that exist. */
export function expandCommandLine({ environment, execStart }: UnitSettings, environmentFiles: TextFile[]): Word[] {
  const variables = new Map(environment);
  for (const { path: origin, content } of environmentFiles) {
    for (const [name, text] of parseEnvFile(content)) variables.set(name, { text, origin });
  }
  return execStart.flatMap((word): Word[] => {
    if (/^\$\w+$/.test(word.text)) {
      const { text, origin } = variables.get(word.text.slice(1)) ?? { ...word, text: '' };
      return splitWords(text).map((part) => ({ text: part, origin }));
    }
    const expand = (_: string, name?: string): string => (name ? (variables.get(name)?.text ?? '') : '$');
    return [{ ...word, text: word.text.replaceAll(/\$\$|\$\{(\w+)\}/g, expand) }];
  });
}

export const textsOf = (words: Word[]): string[] => words.map(({ text }) => text);
