// Builds what the npm package carries: the command, and the library with its types.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { undoLinkToClone } from './global-git-install.js';

if (undoLinkToClone()) process.exit();

const { projectRoot } = await import('./install.js');
const { execaSync } = await import('./run.js');
await import('./build.js');

// `npm run lint` checks the types, so an install need not wait for that.
const options = `--ignoreConfig --noCheck --declaration --rewriteRelativeImportExtensions --verbatimModuleSyntax --strict
  --noUncheckedIndexedAccess --module nodenext --target es2023 --types node --rootDir src --outDir dist/lib src/index.ts`;

rmSync(join(projectRoot, 'dist/lib'), { recursive: true, force: true });
execaSync(process.execPath, ['node_modules/typescript/bin/tsc', ...options.split(/\s+/)], {
  cwd: projectRoot,
  stdio: ['ignore', 2, 2],
});
