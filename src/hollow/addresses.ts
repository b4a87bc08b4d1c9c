import { familyOf, nthAddress } from '../support/address.ts';

/** A range's addresses in order, from number `first` to the one before its last, and then from the start again. */
export function addressOf(cidr: string, index: number, first = 1): string {
  const size = 2 ** ((familyOf(cidr) === 4 ? 32 : 128) - Number(cidr.split('/')[1]));
  const usable = size - first - 1;
  return nthAddress(cidr, usable > 0 ? first + (index % usable) : 0) ?? '';
}
