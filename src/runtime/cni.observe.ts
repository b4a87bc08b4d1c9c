// The pod network, as containerd reads it from the CNI's folders.
import type { Files } from '../host/files.ts';
import type { Host } from '../host/host.ts';
import { type Fields, dig, digString, isFields, parseJson } from '../support/data.ts';
import { CNI_PLUGINS_FOLDER, CONTAINERD_CONFIG } from '../support/paths.ts';
import { type ContainerdSettings, findConfigLine } from './containerd.observe.ts';
import { restartCommand } from './hints.ts';

export interface Network {
  path: string;
  /** Why containerd cannot load the file. It never quotes the file, which may hold a password. */
  fault?: string;
  name?: string;
  cniVersion?: string;
  plugins: Fields[];
}

export const isCniConfig = (name: string): boolean => /\.(conf|conflist|json)$/.test(name);

/** The first config by name, which is the one that pods get. */
export async function readNetwork(files: Files, folder: string): Promise<Network | undefined> {
  const file = (await files.list(folder)).find(isCniConfig);
  if (!file) return undefined;
  const path = `${folder}/${file}`;
  const config = parseJson((await files.read(path)) ?? '');
  if (!isFields(config)) return { path, fault: 'is not a JSON object', plugins: [] };
  const listed = file.endsWith('.conflist') ? config.plugins : [config];
  const plugins = Array.isArray(listed) ? listed.filter(isFields) : [];
  // From CNI 1.1, a list may leave its plugins to the files of a folder that has its name.
  const name = digString(config, 'name');
  if (plugins.length === 0 && !(name && (await files.stat(`${folder}/${name}`))))
    return { path, fault: 'lists no plugins', plugins };
  const fault = plugins.every((plugin) => digString(plugin, 'type')) ? undefined : 'has a plugin without a type';
  return { path, fault, name, cniVersion: digString(config, 'cniVersion'), plugins };
}

// Other plugins, such as Cilium's, take `ipam.type` for a mode of their own.
const RUNS_IPAM = ['bridge', 'ptp', 'macvlan', 'ipvlan', 'vlan', 'host-device', 'calico'];

/** The names of the programs that set up a pod's network. */
export function programsOf({ needsLoopback }: ContainerdSettings, network: Network | undefined): string[] {
  const ofConfig = (network?.plugins ?? []).flatMap((plugin) => [
    plugin.type,
    RUNS_IPAM.includes(String(plugin.type)) && dig(plugin, 'ipam', 'type'),
  ]);
  const names = [...ofConfig, needsLoopback && 'loopback'].filter((name) => typeof name === 'string');
  return [...new Set(names)].filter((name) => /^[\w.-]+$/.test(name));
}

export const placesOfPlugin = ({ pluginFolders }: ContainerdSettings, name: string): string[] =>
  pluginFolders.map((folder) => `${folder}/${name}`);

/** Upstream's folder, and those of Debian and of Red Hat. */
export const USUAL_FOLDERS = [CNI_PLUGINS_FOLDER, '/usr/lib/cni', '/usr/libexec/cni'];

/** A usual folder that has a plugin, and in which containerd does not look. */
export async function findElsewhere(
  files: Files,
  { pluginFolders }: ContainerdSettings,
  plugin: string,
): Promise<string | undefined> {
  for (const folder of USUAL_FOLDERS.filter((usual) => !pluginFolders.includes(usual)))
    if (await files.stat(`${folder}/${plugin}`)) return folder;
  return undefined;
}

/** For plugins that are in `folder`, where containerd does not look. */
export async function describeWrongFolder(
  host: Host,
  { pluginFolders }: ContainerdSettings,
  plugin: string,
  folder: string,
): Promise<{ message: string; hint: string }> {
  const line = await findConfigLine(host.files, /^[^#\n]*\bbin_dirs?\s*=/m);
  const source = line ? `as ${line} says` : `since ${CONTAINERD_CONFIG} sets no bin_dir`;
  const restart = await restartCommand(host, 'containerd');
  return {
    message: `The CNI plugin ${plugin} is in ${folder}, but containerd looks in ${pluginFolders.join(', ')}, ${source}`,
    hint: `Name ${folder} in bin_dir (bin_dirs from containerd 2.1) and run ${restart}; or copy the plugins to ${pluginFolders[0]}.`,
  };
}
