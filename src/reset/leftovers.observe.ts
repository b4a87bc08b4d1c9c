import type { Run } from '../engine/run.ts';
import { readInstalledLinks, readReplacedPrograms } from '../install/footprint.observe.ts';
import { flagValue } from '../kubelet/flag.ts';
import { removalCommand } from '../node/inherited.ts';
import { readExistingNode, readWrittenFlags } from '../state/existing-node.observe.ts';
import { readRecord } from '../state/record.ts';
import { CONFIG_FOLDER, DEFAULT_CONFIG, KUBELET_FOLDER, PKI_FOLDER } from '../support/paths.ts';

type Spec = { certificatesDir?: string; uninstalls: boolean };

/** What a reset leaves, since nodeboot did not make it or may not remove it. Asked before the reset begins. */
export async function findLeftovers(
  { host: { target }, result }: Run,
  { certificatesDir, uninstalls }: Spec,
): Promise<string[]> {
  const { nodeName, role } = (await readExistingNode(target).catch(() => undefined)) ?? {};
  const rootDir = flagValue(await readWrittenFlags(target), 'root-dir') ?? KUBELET_FOLDER;
  result.nodeName = nodeName;

  const left = nodeName ? [`The Node object: ${removalCommand(nodeName, role === 'control-plane')}`] : [];
  if (rootDir !== KUBELET_FOLDER) left.push(`${rootDir}: the kubelet's --root-dir, where volumes may still be mounted`);
  const pki = (await readRecord(target).catch(() => undefined))?.cluster.certificatesDir ?? PKI_FOLDER;
  if (![PKI_FOLDER, certificatesDir].includes(pki)) left.push(`${pki}: the cluster's keys, unless --cert-dir names it`);
  const others: [path: string, what: string][] = [
    ['/etc/cni/net.d', "the network plugin's config"],
    ['/var/log/pods', "the pods' logs"],
    ['/root/.kube/config', "kubectl's config"],
    [DEFAULT_CONFIG, "nodeboot's config"],
    [CONFIG_FOLDER, "nodeboot's config"],
  ];
  for (const [path, what] of others) if (await target.lstat(path).catch(() => undefined)) left.push(`${path}: ${what}`);
  if (!uninstalls && (await readInstalledLinks(target)).length > 0)
    left.push("The software that nodeboot installed: 'nodeboot reset --uninstall' removes it");
  for (const path of uninstalls ? await readReplacedPrograms(target) : [])
    left.push(`${path}, and the releases around it: somebody has written over that program`);
  const untilBoot = 'iptables, nftables and IPVS rules, network interfaces, sysctls and modules';
  return [...left, "The runtime's images", `Until the next boot: ${untilBoot}`];
}
