import { boolean, lazyMapping, text } from '../config/schemas/basics.ts';
import { readAbsolutePath } from '../config/values.ts';

export const STATUS_CONFIG_FIELDS = {
  status: lazyMapping(() => ({ cluster: boolean, dryRun: boolean })),
  supportBundle: lazyMapping(() => ({ file: text(readAbsolutePath), dryRun: boolean })),
};
