// A host's address, replaced by another wherever it stands as a whole.
import { familyOf } from '../support/address.ts';

export interface AddressChange {
  from: string[];
  to: string;
}

export function moveText(text: string, { from, to }: AddressChange): string {
  return from.reduce((moved, address) => {
    const [before, after] = familyOf(address) === 4 ? ['[\\w.-]', '[\\w-]|/\\d|\\.\\w'] : ['[\\w:]', '[\\w:/]'];
    return moved.replaceAll(new RegExp(`(?<!${before})${address.replaceAll('.', '\\.')}(?!${after})`, 'g'), to);
  }, text);
}

/** The same in every string of some data. */
export const moveValues = <T>(value: T, change: AddressChange): T =>
  JSON.parse(JSON.stringify(value), (_, inner: unknown) =>
    typeof inner === 'string' ? moveText(inner, change) : inner,
  ) as T;
