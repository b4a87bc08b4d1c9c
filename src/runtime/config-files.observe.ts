// Reads the files in which container runtimes keep their settings.
import { join } from 'node:path';
import type { Files } from '../host/files.ts';
import type { Fields } from '../support/data.ts';

/** Undefined when the file is absent, cannot be read or is not TOML. */
export async function readToml(files: Files, path: string): Promise<Fields | undefined> {
  try {
    const text = await files.read(path);
    return text === undefined ? undefined : (await import('smol-toml')).parse(text);
  } catch {
    return undefined;
  }
}

/** The paths that match an absolute pattern with `*`, `?` and `[…]` in any of its parts, in order. */
export async function glob(files: Files, pattern: string): Promise<string[]> {
  let paths = ['/'];
  for (const part of pattern.split('/').filter(Boolean)) {
    const source = part.replace(/\[\^?[\w.-]+\]|\W/g, (token) =>
      token.length > 1 ? token : token === '*' ? '.*' : token === '?' ? '.' : `\\${token}`,
    );
    const matcher = new RegExp(`^${source}$`);
    const matchesIn = async (folder: string): Promise<string[]> =>
      (await files.list(folder)).filter((name) => matcher.test(name)).map((name) => join(folder, name));
    paths = (await Promise.all(paths.map(matchesIn))).flat();
  }
  return paths;
}
