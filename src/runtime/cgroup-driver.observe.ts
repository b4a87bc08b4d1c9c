import { lastErrorLine } from '../host/exec.ts';
import { filesBelow } from '../host/files-below.ts';
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { dig, digString, isFields, parseJson } from '../support/data.ts';
import type { Fact } from '../support/findings.ts';
import { readToml } from './config-files.observe.ts';
import { readContainerdSettings } from './containerd-config.observe.ts';
import { identifyRuntime } from './hints.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';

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
  const settings = await readContainerdSettings(files, release).catch(() => undefined);
  if (!settings) return undefined;
  const options = dig(settings, 'runtimes', digString(settings, 'default_runtime_name') ?? 'runc', 'options');
  return { value: dig(options, 'SystemdCgroup') === true ? 'systemd' : 'cgroupfs', source: CONTAINERD_CONFIG };
}

async function crioDriver(files: Files): Promise<Fact | undefined> {
  const main = (await files.stat(CRIO_CONFIG)) ? [CRIO_CONFIG] : [];
  const paths = [...main, ...(await filesBelow(files, `${CRIO_CONFIG}.d`, { withHidden: true }))];
  const configs = await Promise.all(paths.map((path) => readToml(files, path)));
  if (configs.length === 0 || configs.includes(undefined)) return undefined;
  const stated = configs.map((config) => digString(config, 'crio', 'runtime', 'cgroup_manager')).findLast(Boolean);
  return { value: stated ?? 'systemd', source: '/etc/crio' };
}
