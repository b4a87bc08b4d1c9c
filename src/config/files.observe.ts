import { dirname, resolve } from 'node:path';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { hasCode } from '../support/errors.ts';
import { CONFIG_FOLDER, DEFAULT_CONFIG } from '../support/paths.ts';
import { MAX_CONFIG_BYTES } from './decode.ts';
import type { ConfigFile } from './layers.ts';
import { invalidConfig } from './problems.ts';

/** The file that --config names, or else the default file and its drop-ins, low to high. */
export async function readConfigFiles({ files, target }: Host, named: string | undefined): Promise<ConfigFile[]> {
  if (named !== undefined) {
    const found = await readOne(files, named);
    if (found.length === 0) throw invalidConfig([`${named}: no such file`], 'Check the path given to --config.');
    const isDefault = resolve(named) === DEFAULT_CONFIG || dirname(resolve(named)) === CONFIG_FOLDER;
    return found.map((file) => ({ ...file, isDefault }));
  }
  const dropIns = (await target.list(CONFIG_FOLDER)).filter((name) => /^[^.].*\.ya?ml$/.test(name));
  const paths = [DEFAULT_CONFIG, ...dropIns.map((name) => `${CONFIG_FOLDER}/${name}`)];
  const found = await Promise.all(paths.map((path) => readOne(target, path)));
  return found.flat().map((file) => ({ ...file, isDefault: true }));
}

async function readOne(files: Files, path: string): Promise<ConfigFile[]> {
  try {
    const bytes = await files.readBytes(path, MAX_CONFIG_BYTES + 1);
    return bytes ? [{ name: files.root === '/' ? path : files.root + path, bytes }] : [];
  } catch (error) {
    if (!hasCode(error, 'FILE_ERROR')) throw error;
    throw invalidConfig([error.message], 'The config must be a file that this user can read.');
  }
}
