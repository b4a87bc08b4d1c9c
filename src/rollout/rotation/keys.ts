import type { RotatedKey } from './key.ts';
import type { KeyName } from './steps.ts';

const LOADERS = {
  'encryption-key': () => import('./encryption-key.apply.ts'),
  'service-account-key': () => import('./service-account-key.apply.ts'),
  ca: () => import('./ca.apply.ts'),
};

export const loadKey = async (name: KeyName): Promise<RotatedKey> => (await LOADERS[name]()).key;
