// Works out the CRI settings that containerd takes from its config and imports. Its releases differ in how.
import { dirname, resolve } from 'node:path';
import type { Files } from '../host/files.ts';
import { type Fields, dig, isFields, mergeFields } from '../support/data.ts';
import { glob, readToml } from './config-files.observe.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';

// containerd reads only the table that belongs to the config's version, and says nothing of the others.
const PLUGIN_V1 = 'cri';
const PLUGIN_V2 = 'io.containerd.grpc.v1.cri';
const PLUGIN_V3 = 'io.containerd.cri.v1.runtime';

/**
 * The `containerd` table of the CRI plugin; undefined when a file cannot be read. `release` is any text with
 * containerd's version in it. Without one, it is taken to be the oldest that accepts these files.
 */
export async function readContainerdSettings(files: Files, release: string): Promise<Fields | undefined> {
  const configs = await readWithImports(files);
  if (!configs) return undefined;
  const newest = Math.max(...configs.map(versionOf));
  const [major = newest < 3 ? 1 : 2, minor = newest < 4 ? 0 : 3] =
    /\bv?(\d+)\.(\d+)\.\d/.exec(release)?.slice(1).map(Number) ?? [];
  if (major < 2 && newest < 3) return replaceTables(configs);
  return major === 2 && minor < 3 ? mergeThenMigrate(configs) : migrateThenMerge(configs);
}

/** The config and then its imports, breadth first. */
async function readWithImports(files: Files): Promise<Fields[] | undefined> {
  const configs: Fields[] = [];
  const paths = new Set([CONTAINERD_CONFIG]);
  for (const path of paths) {
    const config = await readToml(files, path);
    if (!config) return undefined;
    configs.push(config);
    for (const entry of Array.isArray(config.imports) ? config.imports : []) {
      const pattern = resolve(dirname(path), String(entry));
      for (const match of pattern.includes('*') ? await glob(files, pattern) : [pattern]) paths.add(match);
    }
  }
  return configs;
}

/** 1.x: the last file that has the plugin's table gives all of it, and the last version that is stated counts. */
function replaceTables(configs: Fields[]): Fields {
  const plugin = (configs.map(versionOf).findLast(Boolean) ?? 1) < 2 ? PLUGIN_V1 : PLUGIN_V2;
  return tableOf(configs.findLast((config) => dig(config, 'plugins', plugin)) ?? {}, plugin);
}

/** 2.0 to 2.2: the old table counts only if the last file to state a version above 1 says 2, even an import. */
function mergeThenMigrate(configs: Fields[]): Fields {
  const version = configs.map(versionOf).findLast((stated) => stated > 1) ?? 3;
  const current = configs.map((config) => tableOf(config, PLUGIN_V3)).reduce(mergeFields);
  return version > 2 ? current : { ...configs.map(oldTableOf).reduce(mergeFields), ...current };
}

/** From 2.3: each file is read by its own version. */
const migrateThenMerge = (configs: Fields[]): Fields =>
  configs
    .map((config) => ({ ...(versionOf(config) < 3 && oldTableOf(config)), ...tableOf(config, PLUGIN_V3) }))
    .reduce(mergeFields);

const versionOf = ({ version }: Fields): number => Number(version ?? 0);

const oldTableOf = (config: Fields): Fields =>
  mergeFields(versionOf(config) < 2 ? tableOf(config, PLUGIN_V1) : {}, tableOf(config, PLUGIN_V2));

function tableOf(config: Fields, plugin: string): Fields {
  const table = dig(config, 'plugins', plugin, 'containerd');
  return isFields(table) ? table : {};
}
