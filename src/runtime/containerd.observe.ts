// The containerd that runs, and the settings that it runs with.
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import type { ProcessInfo } from '../host/system.ts';
import { dig, digString, parseJson } from '../support/data.ts';
import { allowCode } from '../support/errors.ts';
import { CONTAINERD_CONFIG } from '../support/paths.ts';
import { readWithImports } from './cgroup-driver.observe.ts';

export interface ContainerdSettings {
  /** The programs of the default runtime: each a path, or a name on containerd's PATH. */
  shim: string | undefined;
  runc: string | undefined;
  /** Where it keeps images and the state of containers. */
  folders: string[];
  pluginFolders: string[];
  networkFolder: string | undefined;
  /** It runs the CNI plugin `loopback` for each pod. */
  needsLoopback: boolean;
  /** containerd 2 does not say. */
  pauseImage: string | undefined;
}

/** From the `config` of its CRI status. Undefined for another runtime. */
export function parseSettings(text: string | undefined): ContainerdSettings | undefined {
  const config = parseJson(text ?? '');
  if (!dig(config, 'containerd')) return undefined;
  const runtime = dig(
    config,
    'containerd',
    'runtimes',
    digString(config, 'containerd', 'defaultRuntimeName') ?? 'runc',
  );
  const type = digString(runtime, 'runtimeType') ?? '';
  const [, name, version] = /^[^/]*\.([^.]+)\.(v\d+)$/.exec(type) ?? [];
  const pluginFolders = [digString(config, 'cni', 'binDir'), dig(config, 'cni', 'binDirs')].flat();
  const folders = [digString(config, 'containerdRootDir'), digString(config, 'stateDir')?.replace(/\/[^/]+$/, '')];
  return {
    shim: digString(runtime, 'runtimePath') || (name && `containerd-shim-${name}-${version}`),
    runc: name === 'runc' ? digString(runtime, 'options', 'BinaryName') || 'runc' : undefined,
    folders: folders.filter(isText),
    pluginFolders: [...new Set(pluginFolders.filter(isText))],
    networkFolder: digString(runtime, 'cniConfDir') || digString(config, 'cni', 'confDir'),
    needsLoopback: dig(config, 'cni', 'useInternalLoopback') !== true,
    pauseImage: digString(config, 'sandboxImage'),
  };
}

const isText = (value: unknown): value is string => typeof value === 'string' && value !== '';

/** Undefined unless the service `containerd` has one. */
export async function findContainerdProcess(host: Host): Promise<(ProcessInfo & { pid: number }) | undefined> {
  const { pid } = (await (await host.initSystem())?.status('containerd').catch(allowCode('SERVICE_ERROR'))) ?? {};
  const running = pid === undefined ? undefined : await host.system.process(pid);
  return running && { ...running, pid: pid! };
}

/** Where its config or an import has a setting, as FILE:LINE. */
export async function findConfigLine(files: Files, pattern: RegExp): Promise<string | undefined> {
  const paths = (await readWithImports(files).catch(() => undefined))?.keys() ?? [CONTAINERD_CONFIG];
  for (const path of [...paths].reverse()) {
    const text = (await files.read(path)) ?? '';
    const found = pattern.exec(text);
    if (found) return `${path}:${text.slice(0, found.index).split('\n').length}`;
  }
  return undefined;
}
