import type { Host } from '../../host/host.ts';
import { type Family, familyOf, inCidr, isLoopback } from '../../support/address.ts';
import type { Fact } from '../../support/findings.ts';

/** The address of one family on the interface that has the default route, or else this host's only such address. */
export async function detectAdvertiseAddress({ files, system }: Host, family: Family): Promise<Fact | undefined> {
  const usable = system
    .addresses()
    .filter(({ address }) => familyOf(address) === family && !isLoopback(address))
    .filter(({ address }) => !inCidr(address, 'fe80::/10') && !inCidr(address, '169.254.0.0/16'));
  const table = (await files.read(family === 4 ? '/proc/net/route' : '/proc/net/ipv6_route')) ?? '';
  for (const name of defaultInterfaces(table, family)) {
    const found = usable.find((candidate) => candidate.interface === name);
    if (found) return { value: found.address, source: `the default route is on ${name}` };
  }
  const [only, other] = usable;
  return only && !other
    ? { value: only.address, source: `the only IPv${family} address, on ${only.interface}` }
    : undefined;
}

/** The preferred route's interface first. */
function defaultInterfaces(table: string, family: Family): string[] {
  return table
    .split('\n')
    .map((line) => line.trim().split(/\s+/))
    .map((row) =>
      family === 4
        ? { name: row[0], mask: row[7], metric: Number(row[6]) }
        : { name: row[9], mask: row[1], metric: Number.parseInt(row[5] ?? '', 16) },
    )
    .filter(({ mask = '' }) => /^0+$/.test(mask))
    .sort((a, b) => a.metric - b.metric)
    .map(({ name = '' }) => name);
}
