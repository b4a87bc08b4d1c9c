// `npm run test:lts [-- FILE...]`: the tests of `npm test`, on the newest long-term release of Node.js.
import { mkdirSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { projectRoot } from './install.js';
import { installLts } from './lts.js';
import { inScratch } from './scratch.js';
import { execaSync } from './run.js';

await inScratch(tmpdir(), (work) => {
  // Only node goes on the PATH: the openssl beside it would hide the machine's.
  const bin = join(work, 'bin');
  mkdirSync(bin);
  symlinkSync(installLts(join(work, 'lts')), join(bin, 'node'));
  const options = {
    cwd: projectRoot,
    env: { PATH: bin + delimiter + process.env.PATH },
    stdio: 'inherit',
    reject: false,
  };
  execaSync('node', ['--version'], options);
  process.exitCode = execaSync('node', ['node_modules/.bin/ava', ...process.argv.slice(2)], options).exitCode ?? 1;
});
