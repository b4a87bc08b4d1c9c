import { CriError } from '../../host/cri/cri.ts';
import type { Host } from '../../host/host.ts';
import {
  describeWrongFolder,
  findElsewhere,
  programsOf,
  readNetwork,
  placesOfPlugin,
} from '../../runtime/cni.observe.ts';
import { type ContainerdSettings, parseSettings } from '../../runtime/containerd.observe.ts';
import { findAmong } from '../../runtime/programs.observe.ts';
import { allow } from '../../support/errors.ts';
import { type Finding, fail } from '../../support/findings.ts';
import { CNI_PLUGINS_FOLDER } from '../../support/paths.ts';
import type { CheckContext } from '../inputs.ts';

/** Fails if the CNI plugins are in a folder where containerd does not look. Those that are nowhere may come with an add-on. */
export async function checkCniFolder({ host, node }: CheckContext): Promise<Finding[]> {
  // On a node, this is for `status` to say, and must not stop a repair.
  if (node.role === 'standalone' || node.existing.identity) return [];
  const settings = await askSettings(host, node.kubelet.facts.criSocket.value);
  if (!settings?.networkFolder) return [];
  const isInstalling = node.installing && !settings.pluginFolders.includes(CNI_PLUGINS_FOLDER);
  for (const plugin of programsOf(settings, await readNetwork(host.files, settings.networkFolder))) {
    if (await findAmong(host.files, placesOfPlugin(settings, plugin))) continue;
    const folder =
      isInstalling && plugin === 'loopback' ? CNI_PLUGINS_FOLDER : await findElsewhere(host.files, settings, plugin);
    // An add-on puts its plugins into upstream's folder, whatever a distribution has in its own.
    if (folder !== CNI_PLUGINS_FOLDER) continue;
    const { message, hint } = await describeWrongFolder(host, settings, plugin, folder);
    return [fail('CNIPlugins', message, hint)];
  }
  return [];
}

/** The check of the CRI says why there is no answer. */
export async function askSettings(host: Host, socket: string): Promise<ContainerdSettings | undefined> {
  if (!socket.includes('containerd')) return undefined;
  const cri = await host.cri(socket);
  const status = await cri
    .status()
    .catch(allow((error) => error instanceof CriError))
    .finally(() => cri.close());
  return parseSettings(status?.config);
}
