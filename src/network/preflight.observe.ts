import type { Host } from '../host/host.ts';
import { isCniConfig } from '../runtime/cni.observe.ts';
import { findAmong } from '../runtime/programs.observe.ts';
import { overlaps, prefixOf } from '../support/address.ts';
import { type Finding, fail, pass } from '../support/findings.ts';
import { CNI_PLUGINS } from './cni-config.render.ts';
import { readForeignRoutes } from './kernel.observe.ts';
import { CNI_CONFIG_NAME, type NetworkRecord } from './record.ts';

/** Whether a host can begin to carry this network. `pluginFolders` is undefined if the plugins are yet to be installed. */
export async function checkHostFor(host: Host, record: NetworkRecord, pluginFolders?: string[]): Promise<Finding[]> {
  const tools = await checkTools(host, pluginFolders);
  const findings = [
    ...tools,
    ...(await checkOtherConfigs(host, record)),
    ...(tools.length > 0 ? [] : await checkOverlaps(host, record)),
  ];
  return findings.length > 0 ? findings : [pass('PodNetwork', `This host can route ${record.subnets.join(' and ')}`)];
}

async function checkTools({ exec, files }: Host, pluginFolders: string[] | undefined): Promise<Finding[]> {
  const findings: Finding[] = [];
  const lacks = (what: string, hint: string): unknown =>
    findings.push(fail('PodNetworkTools', `The built-in network needs ${what}`, hint));
  if (!(await exec.which('ip')) || !(await exec.which('bridge'))) lacks('ip and bridge', 'Install iproute2.');
  if (!(await exec.which('iptables')) && !(await exec.which('nft'))) lacks('iptables or nft', 'Install iptables.');
  for (const name of pluginFolders ? CNI_PLUGINS : []) {
    const places = pluginFolders!.map((folder) => `${folder}/${name}`);
    if (!(await findAmong(files, places)))
      lacks(`the CNI plugin ${places.join(' or ')}`, 'Install the CNI plugins there, as --install does.');
  }
  return findings;
}

async function checkOtherConfigs({ files }: Host, { folder }: NetworkRecord): Promise<Finding[]> {
  const others = (await files.list(folder)).filter((name) => isCniConfig(name) && name !== CNI_CONFIG_NAME);
  const hint = 'A node has one pod network. Remove that plugin and its config, or do without the built-in network.';
  return others.map((name) => fail('OtherPodNetwork', `This host has another CNI config, ${folder}/${name}`, hint));
}

async function checkOverlaps({ exec }: Host, { subnets }: NetworkRecord): Promise<Finding[]> {
  // A VPN's two halves of all addresses stand for a default route.
  const routes = (await readForeignRoutes(exec)).filter(({ dst }) => prefixOf(dst) > 1);
  const hint =
    'Make the cluster with another --pod-network-cidr. If an earlier network plugin has left that route, reboot this host.';
  return subnets.flatMap((subnet) => {
    const { dst, dev } = routes.find((route) => overlaps(route.dst, subnet)) ?? {};
    const message = `The pod subnet ${subnet} overlaps this host's ${dst}${dev ? ` on ${dev}` : ''}`;
    return dst ? fail('PodSubnet', message, hint) : [];
  });
}
