import { fileURLToPath } from 'node:url';
import { execa } from 'execa';

export const BUNDLE = fileURLToPath(new URL('../../dist/nodeboot.cjs', import.meta.url));

/** Runs the built command with a bare environment. Only for commands that cannot change this machine. */
export const nodeboot = (args, { env, ...options } = {}) =>
  execa(process.execPath, [BUNDLE, ...args], {
    reject: false,
    extendEnv: false,
    env: { PATH: process.env.PATH, ...env },
    ...options,
  });

export async function nodebootJson(args, options) {
  const result = await nodeboot([...args, '-o', 'json'], options);
  return Object.assign(result, { json: JSON.parse(result.stdout) });
}
