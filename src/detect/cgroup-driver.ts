import { basename, dirname, resolve } from 'node:path';
import { complaintOf } from '../host/exec.ts';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { type Fields, dig, digString, isFields, mergeFields, parseJson } from '../support/data.ts';
import type { Fact } from '../support/findings.ts';

export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';

/** The driver in the settings that containerd reports to be in effect. */
export function driverFromStatus(config: string | undefined): 'systemd' | 'cgroupfs' | undefined {
  const containerd = dig(parseJson(config ?? ''), 'containerd');
  const runtime = dig(containerd, 'runtimes', digString(containerd, 'defaultRuntimeName') ?? 'runc');
  if (!isFields(runtime)) return undefined;
  return dig(runtime, 'options', 'SystemdCgroup') === true ? 'systemd' : 'cgroupfs';
}

export async function detectDockerDriver({ exec }: Host): Promise<Fact | { complaint: string }> {
  const result = await exec.run('docker', ['info', '-f', '{{.CgroupDriver}}'], { timeoutMs: 10_000 });
  const value = result.stdout.trim();
  const known = result.exitCode === 0 && ['systemd', 'cgroupfs'].includes(value);
  return known ? { value, source: 'docker info' } : { complaint: complaintOf(result) };
}

/** The last resort, for a runtime that is down or does not say. `runtime` is its name or socket. */
export async function driverFromFiles(host: Host, runtime: string): Promise<Fact | undefined> {
  if (/cri-?o/.test(runtime)) return crioDriver(host.files);
  if (!runtime.includes('docker')) return runtime.includes('containerd') ? containerdDriver(host.files) : undefined;
  const found = await detectDockerDriver(host);
  return 'value' in found ? found : undefined;
}

// containerd reads only the table that belongs to its config's version, and says nothing of the others.
const CRI_PLUGIN_BY_VERSION = ['cri', 'cri', 'io.containerd.grpc.v1.cri'];

async function containerdDriver(files: Files): Promise<Fact | undefined> {
  const main = await readToml(files, [CONTAINERD_CONFIG]);
  if (!main) return undefined;
  const patterns = Array.isArray(main.imports)
    ? main.imports.map((path) => resolve('/etc/containerd', String(path)))
    : [];
  const imported = await readToml(files, (await Promise.all(patterns.map((pattern) => expand(files, pattern)))).flat());
  const plugin = CRI_PLUGIN_BY_VERSION[Number(main.version ?? 1)] ?? 'io.containerd.cri.v1.runtime';
  const settings = dig(mergeFields(main, imported ?? {}), 'plugins', plugin, 'containerd');
  const options = dig(settings, 'runtimes', digString(settings, 'default_runtime_name') ?? 'runc', 'options');
  return { value: dig(options, 'SystemdCgroup') === true ? 'systemd' : 'cgroupfs', source: CONTAINERD_CONFIG };
}

async function crioDriver(files: Files): Promise<Fact | undefined> {
  const config = await readToml(files, ['/etc/crio/crio.conf', ...(await expand(files, '/etc/crio/crio.conf.d/*'))]);
  return config && { value: digString(config, 'crio', 'runtime', 'cgroup_manager') ?? 'systemd', source: '/etc/crio' };
}

/** The files that match a path with one `*` in its last part. */
async function expand(files: Files, pattern: string): Promise<string[]> {
  const [start = '', end] = basename(pattern).split('*');
  if (end === undefined) return [pattern];
  const names = (await files.list(dirname(pattern))).filter((name) => name.startsWith(start) && name.endsWith(end));
  return names.map((name) => resolve(dirname(pattern), name));
}

/** Those of the files that exist, merged in order; undefined when none does, or one cannot be read. */
async function readToml(files: Files, paths: string[]): Promise<Fields | undefined> {
  try {
    const texts = (await Promise.all(paths.map((path) => files.read(path)))).filter((text) => text !== undefined);
    if (texts.length === 0) return undefined;
    const { parse } = await import('smol-toml');
    return texts.map((text): Fields => parse(text)).reduce(mergeFields);
  } catch {
    return undefined;
  }
}
