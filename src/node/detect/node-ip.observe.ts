import type { Host } from '../../host/host.ts';
import type { NetworkAddress } from '../../host/system.ts';
import type { Detected } from '../../kubelet/facts.ts';
import { type Family, familyOf, inCidr, isAddress, isCidr, isLoopback, sameAddress } from '../../support/address.ts';
import { type Fact, fail } from '../../support/findings.ts';

const CHECK = 'NodeIP';

/** Turns what --node-ip names into this host's addresses. Without it, the kubelet chooses. */
export function detectNodeIp({ system }: Host, given: Fact | undefined): Detected<'nodeIp'> {
  if (!given) return { facts: {}, findings: [] };
  const usable = system.addresses().filter(({ address }) => !isLoopback(address) && !inCidr(address, 'fe80::/10'));
  const hint = `This host has ${usable.map((item) => `${item.address} on ${item.interface}`).join(', ') || 'no usable address'}.`;

  const items = given.value.split(',');
  const taken = items.filter((item) => isAddress(item) || isCidr(item)).map(familyOf);
  const picked: string[] = [];
  for (const item of items) {
    const address = isAddress(item) ? item : pick(item, usable, [...taken, ...picked.map(familyOf)]);
    if (!address) {
      const message = `No address of this host matches ${item} (from ${given.source})`;
      return { facts: {}, findings: [{ ...fail(CHECK, message, hint), assumed: "the kubelet's own choice" }] };
    }
    picked.push(address);
  }
  // An unspecified address tells the kubelet which family to prefer.
  const own = [...usable.map(({ address }) => address), '0.0.0.0', '::'];
  const foreign = picked.filter((address) => !own.some((other) => sameAddress(address, other)));
  const value = picked.join(',');
  return {
    facts: { nodeIp: { value, source: value === given.value ? given.source : `${given.source} ${given.value}` } },
    findings: foreign.map((address) =>
      fail(CHECK, `${address} (from ${given.source}) is not an address of this host`, hint),
    ),
  };
}

/** An interface gives its IPv4 address, or its IPv6 one when it has none or that family is taken. */
function pick(item: string, usable: NetworkAddress[], taken: Family[]): string | undefined {
  if (isCidr(item)) return usable.find(({ address }) => inCidr(address, item))?.address;
  return usable
    .filter((candidate) => candidate.interface === item && !taken.includes(familyOf(candidate.address)))
    .sort((a, b) => familyOf(a.address) - familyOf(b.address))[0]?.address;
}
