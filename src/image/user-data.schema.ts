import { duration, lazyMapping, list, text } from '../config/schemas/basics.ts';
import { readAbsolutePath, readFilePair } from '../config/values.ts';

export const USER_DATA_CONFIG_FIELDS = {
  userData: lazyMapping(() => ({ files: list(text(readFilePair)), inImage: list(text(readAbsolutePath)), ca: text() })),
  initWithin: duration,
};
