// Whether the next pod can get its network. containerd calls the network ready as soon as it has read a config.
import { isDeepStrictEqual } from 'node:util';
import { type Observation, type Probing, ask, failing, healthy, warning } from '../health/probe.ts';
import type { Sandbox } from '../host/cri/cri.ts';
import { effectiveSetting } from '../kubelet/configuration.render.ts';
import { isAddress } from '../support/address.ts';
import { type Fields, dig, digString, parseJson } from '../support/data.ts';
import {
  type Network,
  describeWrongFolder,
  findElsewhere,
  programsOf,
  readNetwork,
  placesOfPlugin,
} from './cni.observe.ts';
import { withRuntime } from './connection.ts';
import type { ContainerdSettings } from './containerd.observe.ts';
import { restartCommand } from './hints.ts';
import { findFullRange } from './host-local.ts';
import { type RunningContainerd, askContainerd, findAmong, placesOf, tryProgram } from './programs.observe.ts';
import { socketOf } from './runtime.probe.ts';

export async function probeNetwork(probing: Probing): Promise<Observation[]> {
  const containerd = await askContainerd(probing);
  const folder = containerd?.settings.networkFolder;
  if (!folder) return [];
  const { settings } = containerd;
  const network = await readNetwork(probing.host.files, folder);
  const places = programsOf(settings, network).flatMap((name) => placesOfPlugin(settings, name));
  const watch = [folder, ...places];
  if (!network) {
    // A standalone kubelet may have only pods on the host's network.
    if (probing.subject.role === 'standalone') return [];
    const hint = 'Install a network plugin, or look at its pod on this node.';
    return [
      failing(`No pod can get a network: ${folder} holds no CNI config`, hint, { watch, breaks: ['node', 'pods'] }),
    ];
  }
  const { path, fault } = network;
  if (fault) {
    const hint = "Repair or remove that file. If the network plugin's pod wrote it, restart that pod.";
    return [failing(`No pod can get a network: ${path} ${fault}`, hint, { watch, breaks: ['node', 'pods'] })];
  }
  const found = await Promise.all([
    ...programsOf(settings, network).map((name) => checkPlugin(probing, settings, network, name)),
    ...network.plugins.flatMap((plugin) => [checkAddresses(probing, network, plugin), checkBridge(probing, plugin)]),
    checkFirewallProgram(probing, containerd, network),
    checkForwarding(probing),
    checkLoaded(probing, containerd, network),
  ]);
  // A wrong folder makes every plugin fail.
  return [{ ...(found.find(Boolean) ?? healthy(path)), watch }];
}

const listSandboxes = (probing: Probing): Promise<Sandbox[]> =>
  withRuntime(probing, socketOf(probing), (cri) => cri.listSandboxes());

async function checkPlugin(
  probing: Probing,
  settings: ContainerdSettings,
  network: Network,
  name: string,
): Promise<Observation | undefined> {
  const { host } = probing;
  const reinstall = "Install the CNI plugins again, or restart the network plugin's pod if that brings them";
  const path = await findAmong(host.files, placesOfPlugin(settings, name));
  if (!path) {
    const folder = await findElsewhere(host.files, settings, name);
    const wrong = folder && (await describeWrongFolder(host, settings, name, folder));
    if (wrong) return failing(wrong.message, wrong.hint);
    const missing = `the CNI plugin ${name} is not in ${settings.pluginFolders.join(', ')}`;
    return failing(
      `No pod can get a network: ${missing}`,
      `${reinstall}. If the name is wrong, correct ${network.path}.`,
    );
  }
  const { output = '', fault } = await tryProgram(probing, path, [], { CNI_COMMAND: 'VERSION' });
  if (fault) return failing(`No pod can get a network, since ${path} does not work: ${fault}`, `${reinstall}.`);
  const versions = dig(parseJson(output), 'supportedVersions');
  const { cniVersion } = network;
  // containerd has a config of its own for loopback.
  if (name === 'loopback' || !cniVersion || !Array.isArray(versions) || versions.includes(cniVersion)) return undefined;
  return failing(
    `No pod can get a network: ${network.path} has cniVersion ${cniVersion}, and ${path} knows only up to ${String(versions.at(-1))}`,
    'Lower cniVersion there, or install newer CNI plugins.',
  );
}

async function checkAddresses(
  probing: Probing,
  { name, path }: Network,
  plugin: Fields,
): Promise<Observation | undefined> {
  const { host, subject } = probing;
  if (digString(plugin, 'ipam', 'type') !== 'host-local') return undefined;
  const folder = `${digString(plugin, 'ipam', 'dataDir') || '/var/lib/cni/networks'}/${name}`;
  const taken = (await host.files.list(folder)).filter(isAddress);
  const full = findFullRange(plugin.ipam, taken);
  if (!full) return undefined;
  // A node that has all the pods that it may have needs no further address.
  const { value: sandboxes = [] } = await ask(probing, listSandboxes, 0.9);
  const maxPods = Number(effectiveSetting('max-pods', subject.flags, subject.config)) || 110;
  if (sandboxes.filter(({ isStopped }) => !isStopped).length >= maxPods) return undefined;
  return failing(
    `No further pod can get a network: every address of ${full} is taken in ${folder}`,
    `Delete the files there that are named for an address that no pod has. If pods have them all, widen the range in ${path} or lower maxPods.`,
  );
}

/** containerd does not notice a file that is moved into the folder. */
async function checkLoaded(
  { host }: Probing,
  containerd: RunningContainerd,
  { path, plugins }: Network,
): Promise<Observation | undefined> {
  const { loaded = '', outcome = 'OK' } = containerd.network ?? {};
  const networks = dig(parseJson(loaded), 'Networks');
  if (!Array.isArray(networks)) return undefined;
  const source = networks.find((network) => dig(network, 'IFName') !== 'lo') as unknown;
  const restart = await restartCommand(host, 'containerd');
  if (!source) {
    const why = outcome === 'OK' || outcome.includes('no network config found') ? '' : `: ${outcome.split(/\{|\n/)[0]}`;
    const hint = why ? `Correct that file, and run ${restart}.` : `Run ${restart}.`;
    return failing(`No pod can get a network: containerd has not loaded ${path}${why}`, hint, {
      breaks: ['node', 'pods'],
    });
  }
  const inUse = dig(parseJson(digString(source, 'Config', 'Source') ?? ''), 'plugins');
  if (!path.endsWith('.conflist') || !inUse || isDeepStrictEqual(inUse, plugins)) return undefined;
  return warning(`containerd still uses an earlier version of ${path}`, `Run ${restart}.`);
}

const IFF_UP = 1;

async function checkBridge({ host }: Probing, plugin: Fields): Promise<Observation | undefined> {
  const bridge = plugin.type === 'bridge' && (digString(plugin, 'bridge') ?? 'cni0');
  const flags = bridge && (await host.files.read(`/sys/class/net/${bridge}/flags`));
  if (!flags || Number(flags) & IFF_UP) return undefined;
  return failing(`The pods are cut off: their bridge ${bridge} is down`, `Run 'ip link set ${bridge} up'.`);
}

async function checkFirewallProgram(
  probing: Probing,
  containerd: RunningContainerd,
  network: Network,
): Promise<Observation | undefined> {
  const user = network.plugins.find(
    ({ type, ipMasq, ipMasqBackend }) =>
      ['bridge', 'ptp'].includes(String(type)) && ipMasq === true && ipMasqBackend !== 'nftables',
  );
  if (!user || containerd.path.length === 0) return undefined;
  const { files } = probing.host;
  const path = await findAmong(files, placesOf(containerd, 'iptables'));
  const fault = path ? (await tryProgram(probing, path, ['--version'])).fault : "it is not on containerd's PATH";
  if (!fault || (await mayUseNftables(probing, containerd, String(user.type)))) return undefined;
  return failing(
    `No pod can get a network: ipMasq in ${network.path} needs iptables, and ${fault}`,
    "Install the distribution's iptables package.",
  );
}

/** The reference plugins fall back to nftables from 1.6. Run without a command, each says what it is. */
async function mayUseNftables(probing: Probing, containerd: RunningContainerd, name: string): Promise<boolean> {
  const { files } = probing.host;
  const plugin = await findAmong(files, placesOfPlugin(containerd.settings, name));
  if (!plugin || !(await findAmong(files, placesOf(containerd, 'nft')))) return false;
  const { value } = await ask(probing, ({ host, signal }) => host.exec.run(plugin, [], { signal }), 0.95);
  // A distribution's build may not know its own version, and CNI 1.1 came with 1.6.
  return value?.stderr.includes('1.1.0') ?? true;
}

/** On a node that nodeboot made, this is drift. */
async function checkForwarding({ host, subject }: Probing): Promise<Observation | undefined> {
  if (subject.state || (await host.files.read('/proc/sys/net/ipv4/ip_forward'))?.trim() !== '0') return undefined;
  if ((await host.files.read('/proc/sys/net/ipv6/conf/all/forwarding'))?.trim() === '1') return undefined;
  const hint = "Run 'sysctl -w net.ipv4.ip_forward=1', and set it in /etc/sysctl.d.";
  return failing('The pods are cut off: the sysctl net.ipv4.ip_forward is 0', hint);
}
