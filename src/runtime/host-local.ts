// The ranges of addresses from which the CNI plugin host-local serves pods.
import { inCidr, isAddress, isCidr } from '../support/address.ts';
import { dig, digString } from '../support/data.ts';

/** The subnets of a set of ranges that has no address left, given its `ipam` config. A pod needs one from each set. */
export function findFullRange(ipam: unknown, taken: string[]): string | undefined {
  const sets = dig(ipam, 'ranges');
  const all: unknown[] = [
    ...(dig(ipam, 'subnet') ? [[ipam]] : []),
    ...(Array.isArray(sets) ? (sets as unknown[]) : []),
  ];
  const full = all.filter(Array.isArray).find((set) => set.length > 0 && set.every((range) => isFull(range, taken)));
  return full?.map((range) => digString(range, 'subnet')).join(', ');
}

/** A range of IPv6 is taken to be large enough. */
function isFull(range: unknown, taken: string[]): boolean {
  const subnet = digString(range, 'subnet') ?? '';
  if (!isCidr(subnet) || subnet.includes(':')) return false;
  const [base = '', prefix] = subnet.split('/');
  const given = (field: string, otherwise: number): number => {
    const address = digString(range, field) ?? '';
    return isAddress(address) ? numberOf(address) : otherwise;
  };
  const first = given('rangeStart', numberOf(base) + 1);
  const last = given('rangeEnd', numberOf(base) + 2 ** (32 - Number(prefix)) - 2);
  const used = new Set([
    given('gateway', numberOf(base) + 1),
    ...taken.filter((address) => inCidr(address, subnet)).map(numberOf),
  ]);
  return [...used].filter((address) => address >= first && address <= last).length > last - first;
}

const numberOf = (address: string): number => address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
