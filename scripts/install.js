// Installs the locked dependencies unless they are in place, so that each npm script works in a fresh clone.
// It runs before execa is there.
import { execFileSync } from 'node:child_process';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const projectRoot = fileURLToPath(new URL('..', import.meta.url));

const modified = (path) => statSync(join(projectRoot, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (!modified('node_modules/esbuild') || modified('node_modules/.package-lock.json') < modified('package-lock.json')) {
  // As part of `npm install --global` or `npm pack --dry-run`, this npm would inherit those settings.
  execFileSync(
    'npm',
    [
      'ci',
      '--global=false',
      '--dry-run=false',
      '--include=dev',
      '--ignore-scripts',
      '--no-audit',
      '--no-fund',
      '--loglevel=error',
    ],
    {
      cwd: projectRoot,
      stdio: ['ignore', 2, 2],
    },
  );
}
