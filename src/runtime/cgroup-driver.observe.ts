import { dirname, join, resolve } from 'node:path';
import { lastErrorLine } from '../host/exec.ts';
import { filesBelow } from '../host/files-below.ts';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { type Fields, dig, digString, isFields, mergeFields, parseJson } from '../support/data.ts';
import type { Fact } from '../support/findings.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';
import { identifyRuntime } from './hints.ts';

const CRIO_CONFIG = '/etc/crio/crio.conf';

/** The driver in the settings that containerd reports to be in effect. */
export function driverFromStatus(config: string | undefined): 'systemd' | 'cgroupfs' | undefined {
  const containerd = dig(parseJson(config ?? ''), 'containerd');
  const runtime = dig(containerd, 'runtimes', digString(containerd, 'defaultRuntimeName') ?? 'runc');
  if (!isFields(runtime)) return undefined;
  return dig(runtime, 'options', 'SystemdCgroup') === true ? 'systemd' : 'cgroupfs';
}

export async function detectDockerDriver({ exec }: Host): Promise<Fact | { error: string }> {
  const result = await exec.run('docker', ['info', '-f', '{{.CgroupDriver}}'], { timeoutMs: 10_000 });
  const value = result.stdout.trim();
  const known = result.exitCode === 0 && ['systemd', 'cgroupfs'].includes(value);
  return known ? { value, source: 'docker info' } : { error: lastErrorLine(result) };
}

/** The last resort, for a runtime that is down or does not say. `runtime` is its name and version, if it answers. */
export async function driverFromFiles(host: Host, endpoint: string, runtime = ''): Promise<Fact | undefined> {
  const program = identifyRuntime(runtime, endpoint)?.program;
  if (program === 'crio') return crioDriver(host.files);
  if (program === 'containerd') return containerdDriver(host, runtime);
  if (!program) return undefined;
  const found = await detectDockerDriver(host);
  return 'value' in found ? found : undefined;
}

async function containerdDriver({ files, exec }: Host, runtime: string): Promise<Fact | undefined> {
  const release = runtime || (await exec.run('containerd', ['--version'])).stdout;
  // A folder that only root may list hides the answer.
  const configs = await readWithImports(files).catch(() => undefined);
  if (!configs) return undefined;
  const settings = criTable([...configs.values()], release, 'containerd');
  const options = dig(settings, 'runtimes', digString(settings, 'default_runtime_name') ?? 'runc', 'options');
  return { value: dig(options, 'SystemdCgroup') === true ? 'systemd' : 'cgroupfs', source: CONTAINERD_CONFIG };
}

async function crioDriver(files: Files): Promise<Fact | undefined> {
  const stated = await readCrioSetting(files, 'runtime', 'cgroup_manager');
  return stated === undefined ? undefined : { value: stated || 'systemd', source: '/etc/crio' };
}

/** Empty when no file states it, and undefined when there is no config or it cannot be read. */
export async function readCrioSetting(files: Files, table: string, key: string): Promise<string | undefined> {
  const main = (await files.stat(CRIO_CONFIG)) ? [CRIO_CONFIG] : [];
  const paths = [...main, ...(await filesBelow(files, `${CRIO_CONFIG}.d`, { withHidden: true }))];
  const configs = await Promise.all(paths.map((path) => readToml(files, path)));
  if (configs.length === 0 || configs.includes(undefined)) return undefined;
  return configs.map((config) => digString(config, 'crio', table, key)).findLast((value) => value !== undefined) ?? '';
}

// containerd's releases differ in how they combine a config with its imports. Each reads only the table that belongs
// to the config's version, and says nothing of the others.
const PLUGIN_V1 = 'cri';
const PLUGIN_V2 = 'io.containerd.grpc.v1.cri';
const PLUGIN_V3 = { containerd: 'io.containerd.cri.v1.runtime', registry: 'io.containerd.cri.v1.images' };

type Table = keyof typeof PLUGIN_V3;

/** The plugins that may hold the table `registry`, by the version of a config. */
export const IMAGE_PLUGINS = [[], [PLUGIN_V1, PLUGIN_V3.registry], [PLUGIN_V2], [PLUGIN_V3.registry]];

/**
 * A table of the CRI plugin, from a config and its imports. `release` is any text with containerd's version in it.
 * Without one, it is taken to be the oldest that accepts these files.
 */
export function criTable(configs: Fields[], release: string, name: Table): Fields {
  const newest = Math.max(...configs.map(versionOf));
  const [major = newest < 3 ? 1 : 2, minor = newest < 4 ? 0 : 3] =
    /\bv?(\d+)\.(\d+)\.\d/.exec(release)?.slice(1).map(Number) ?? [];
  if (major < 2 && newest < 3) return replaceTables(configs, name);
  return major === 2 && minor < 3 ? mergeThenMigrate(configs, name) : migrateThenMerge(configs, name);
}

/** containerd's config and then its imports, breadth first, by path. */
export async function readWithImports(
  files: Files,
  main = CONTAINERD_CONFIG,
): Promise<Map<string, Fields> | undefined> {
  const configs = new Map<string, Fields>();
  const paths = new Set([main]);
  for (const path of paths) {
    const config = await readToml(files, path);
    if (!config) return undefined;
    configs.set(path, config);
    for (const entry of Array.isArray(config.imports) ? config.imports : []) {
      const pattern = resolve(dirname(path), String(entry));
      for (const match of pattern.includes('*') ? await glob(files, pattern) : [pattern]) paths.add(match);
    }
  }
  return configs;
}

/** 1.x: the last file that has the plugin's table gives all of it, and the last version that is stated counts. */
function replaceTables(configs: Fields[], name: Table): Fields {
  const plugin = (configs.map(versionOf).findLast(Boolean) ?? 1) < 2 ? PLUGIN_V1 : PLUGIN_V2;
  return tableOf(configs.findLast((config) => dig(config, 'plugins', plugin)) ?? {}, plugin, name);
}

/** 2.0 to 2.2: the old table counts only if the last file to state a version above 1 says 2, even an import. */
function mergeThenMigrate(configs: Fields[], name: Table): Fields {
  const version = configs.map(versionOf).findLast((stated) => stated > 1) ?? 3;
  const current = configs.map((config) => tableOf(config, PLUGIN_V3[name], name)).reduce(mergeFields);
  return version > 2
    ? current
    : { ...configs.map((config) => oldTableOf(config, name)).reduce(mergeFields), ...current };
}

/** From 2.3: each file is read by its own version. */
const migrateThenMerge = (configs: Fields[], name: Table): Fields =>
  configs
    .map((config) => ({
      ...(versionOf(config) < 3 && oldTableOf(config, name)),
      ...tableOf(config, PLUGIN_V3[name], name),
    }))
    .reduce(mergeFields);

const versionOf = ({ version }: Fields): number => Number(version ?? 0);

const oldTableOf = (config: Fields, name: Table): Fields =>
  mergeFields(versionOf(config) < 2 ? tableOf(config, PLUGIN_V1, name) : {}, tableOf(config, PLUGIN_V2, name));

function tableOf(config: Fields, plugin: string, name: Table): Fields {
  const table = dig(config, 'plugins', plugin, name);
  return isFields(table) ? table : {};
}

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
async function glob(files: Files, pattern: string): Promise<string[]> {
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
