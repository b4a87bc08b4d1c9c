import { sameAddress } from '../support/address.ts';
import type { SystemInfo } from './system.ts';

export const hasAddress = (system: SystemInfo, address: string): boolean =>
  system.addresses().some((own) => sameAddress(own.address, address));
