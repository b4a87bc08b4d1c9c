import { isIPv4, isIPv6 } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 4 | 6;

export const familyOf = (addressOrCidr: string): Family => (addressOrCidr.includes(':') ? 6 : 4);

// ipaddr.js alone would also take forms that Kubernetes refuses, such as `10.1` and `0x7f.0.0.1`.
// isIP() would compile its long pattern for IPv6 for every host name.
export const isAddress = (text: string): boolean =>
  (familyOf(text) === 6 ? isIPv6(text) : isIPv4(text)) && ipaddr.isValid(text);

export const isCidr = (text: string): boolean => isAddress(text.split('/')[0] ?? '') && ipaddr.isValidCIDR(text);

export const isLoopback = (address: string): boolean =>
  isAddress(address) && ipaddr.process(address).range() === 'loopback';

/** `0.0.0.0` or `::`, which a server binds in order to listen everywhere. */
export const isUnspecified = (address: string): boolean =>
  isAddress(address) && ipaddr.process(address).range() === 'unspecified';

export const sameAddress = (a: string, b: string): boolean =>
  isAddress(a) && isAddress(b) && ipaddr.process(a).toString() === ipaddr.process(b).toString();

export const inCidr = (address: string, cidr: string): boolean =>
  isAddress(address) &&
  isCidr(cidr) &&
  familyOf(address) === familyOf(cidr) &&
  ipaddr.parse(address).match(ipaddr.parseCIDR(cidr));

/** The address at `index` in a range, counted from its network address; undefined when the range is too small. */
export function nthAddress(cidr: string, index: number): string | undefined {
  const [address, prefix] = ipaddr.parseCIDR(cidr);
  const bytes = address.toByteArray();
  const hostBits = BigInt(bytes.length * 8 - prefix);
  if (BigInt(index) >> hostBits !== 0n) return undefined;
  const network = (BigInt(`0x${Buffer.from(bytes).toString('hex')}`) >> hostBits) << hostBits;
  const hex = (network + BigInt(index)).toString(16).padStart(bytes.length * 2, '0');
  return ipaddr.fromByteArray([...Buffer.from(hex, 'hex')]).toString();
}

export const prefixOf = (cidr: string): number => Number(cidr.split('/')[1]);

/** One spelling for each range. With `prefix`, the range of that size around it. */
export function networkOf(cidr: string, prefix = prefixOf(cidr)): string {
  return `${nthAddress(`${cidr.split('/')[0]}/${prefix}`, 0)}/${prefix}`;
}

export const overlaps = (a: string, b: string): boolean => inCidr(a.split('/')[0]!, b) || inCidr(b.split('/')[0]!, a);

export const joinHostPort = (host: string, port: number | string): string =>
  host.includes(':') ? `[${host}]:${port}` : `${host}:${port}`;

/** A URL's host without its port, and without the brackets of an IPv6 address. */
export const hostOf = (url: string | URL): string => new URL(url).hostname.replace(/^\[|\]$/g, '');

/** One spelling for each address. */
export const normalAddress = (address: string): string => ipaddr.process(address).toString();

/** The URLs for HOST:PORT, or for several with commas between. */
export const serversAt = (endpoints: string | undefined): string[] =>
  endpoints ? endpoints.split(',').map((endpoint) => `https://${endpoint}`) : [];
