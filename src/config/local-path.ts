import { dirname, resolve } from 'node:path';
import { type Config, originOf } from './config.ts';

/** For a field of the NodebootConfiguration. A relative path starts at its file's folder, or for an option at the working folder. */
export function localPathOf(config: Config, path: string, ...field: string[]): string {
  const file = /^(.*):\d+$/s.exec(originOf(config, 'NodebootConfiguration', ...field))?.[1];
  return resolve(file ? dirname(file) : '', path);
}
