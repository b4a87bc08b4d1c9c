// Pods reach the outside with their node's address, and pass a host whose policy is to drop what it forwards.
import type { Exec } from '../host/exec.ts';
import { familyOf, overlaps } from '../support/address.ts';
import { runTool } from './kernel.observe.ts';
import type { NetworkRecord } from './record.ts';

const TABLE = 'inet nodeboot';

/** Makes the rules that are missing, or removes them all. iptables comes first, since only it can outrank its own policy. */
export async function setFirewall(exec: Exec, record: NetworkRecord, isWanted: boolean): Promise<void> {
  const families = record.subnets.map((pods) => ({
    pods,
    services: record.serviceSubnets.filter((subnet) => familyOf(subnet) === familyOf(pods) && !overlaps(subnet, pods)),
  }));
  if (await exec.which('iptables')) for (const family of families) await setIptables(exec, family, isWanted);
  else await setNftables(exec, families, isWanted);
}

/**
 * A pod's packet that still has a Service's address as it leaves is dropped. It came before kube-proxy's rules, and its
 * connection would be tracked without them for good. This way the next packet gets them.
 */
interface Subnets {
  pods: string;
  services: string[];
}

async function setIptables(exec: Exec, { pods: subnet, services }: Subnets, isWanted: boolean): Promise<void> {
  const program = familyOf(subnet) === 4 ? 'iptables' : 'ip6tables';
  const rules = [
    ...services.map((range) => `mangle POSTROUTING -s ${subnet} -d ${range} -j DROP`),
    `nat POSTROUTING -s ${subnet} ! -d ${subnet} -j MASQUERADE --random-fully`,
    `filter FORWARD -s ${subnet} -j ACCEPT`,
    `filter FORWARD -d ${subnet} -j ACCEPT`,
  ];
  for (const rule of rules) {
    const [table = '', ...words] = `${rule} -m comment --comment nodeboot`.split(' ');
    const args = (verb: string): string[] => ['-w', '-t', table, verb, ...words];
    const isThere = (await exec.run(program, args('-C'))).exitCode === 0;
    if (isThere !== isWanted) await runTool(exec, program, args(isWanted ? '-A' : '-D'));
  }
}

/** One transaction replaces the table. */
async function setNftables(exec: Exec, families: Subnets[], isWanted: boolean): Promise<void> {
  const rules = families.flatMap(({ pods: subnet, services }) => {
    const family = familyOf(subnet) === 4 ? 'ip' : 'ip6';
    const start = `add rule ${TABLE} postrouting ${family} saddr ${subnet} ${family} daddr`;
    return [...services.map((range) => `${start} ${range} drop`), `${start} != ${subnet} masquerade fully-random`];
  });
  const chain = `add chain ${TABLE} postrouting { type nat hook postrouting priority 100; }`;
  const lines = [
    `add table ${TABLE}`,
    `delete table ${TABLE}`,
    ...(isWanted ? [`add table ${TABLE}`, chain, ...rules] : []),
  ];
  await runTool(exec, 'nft', ['-f', '-'], `${lines.join('\n')}\n`);
}
