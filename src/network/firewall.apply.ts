// Pods reach the outside with their node's address, and pass a host whose policy is to drop what it forwards.
import type { Exec } from '../host/exec.ts';
import { familyOf } from '../support/address.ts';
import { runTool } from './kernel.observe.ts';

const TABLE = 'inet nodeboot';

/** Makes the rules that are missing, or removes them all. iptables comes first, since only it can outrank its own policy. */
export async function setFirewall(exec: Exec, subnets: string[], isWanted: boolean): Promise<void> {
  if (await exec.which('iptables')) for (const subnet of subnets) await setIptables(exec, subnet, isWanted);
  else await setNftables(exec, subnets, isWanted);
}

async function setIptables(exec: Exec, subnet: string, isWanted: boolean): Promise<void> {
  const program = familyOf(subnet) === 4 ? 'iptables' : 'ip6tables';
  const rules = [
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
async function setNftables(exec: Exec, subnets: string[], isWanted: boolean): Promise<void> {
  const rules = subnets.map((subnet) => {
    const family = familyOf(subnet) === 4 ? 'ip' : 'ip6';
    return `add rule ${TABLE} postrouting ${family} saddr ${subnet} ${family} daddr != ${subnet} masquerade fully-random`;
  });
  const chain = `add chain ${TABLE} postrouting { type nat hook postrouting priority 100; }`;
  const lines = [
    `add table ${TABLE}`,
    `delete table ${TABLE}`,
    ...(isWanted ? [`add table ${TABLE}`, chain, ...rules] : []),
  ];
  await runTool(exec, 'nft', ['-f', '-'], `${lines.join('\n')}\n`);
}
