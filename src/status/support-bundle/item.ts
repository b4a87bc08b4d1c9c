import type { Run } from '../../engine/run.ts';

/** One file of a support bundle. */
export interface Item {
  name: string;
  /** A secret that it holds is sought in all others too. */
  isConfig?: boolean;
  /** Text, or else what is written as JSON. Undefined for nothing. */
  read(run: Run): Promise<string | object | undefined>;
}

/** Of a longer one, the end is kept. */
export const MAX_ITEM_BYTES = 2 ** 20;
