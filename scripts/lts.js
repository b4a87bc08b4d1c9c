import { join } from 'node:path';
import { execaSync, requireProgram } from './run.js';

const LTS = 26;

/** Where the packages put a Node.js that comes with libraries. */
export const PRIVATE_FOLDER = '/usr/lib/nodeboot';

/** Installs conda-forge's newest long-term release of Node.js and any `tools` in a new folder. Gives its `node`. */
export function installLts(prefix, ...tools) {
  // Its OpenSSL reads a config, which can load code, from the prefix. On a host only root may be able to write there.
  const places = ['--prefix', prefix, '--relocate-prefix', PRIVATE_FOLDER];
  const source = ['--override-channels', '--channel', 'conda-forge', `nodejs=${LTS}`, ...tools];
  requireProgram('micromamba', 'micromamba fetches the long-term Node.js. Install it, or name a Node.js with --node');
  execaSync('micromamba', ['create', '--yes', '--quiet', ...places, ...source], { stdio: ['ignore', 2, 2] });
  return join(prefix, 'bin/node');
}
