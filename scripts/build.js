// Bundles the command into dist/nodeboot.cjs. A module behind a dynamic import() is run only when it is asked for.
import { projectRoot } from './install.js';

const { build } = await import('esbuild');

await build({
  absWorkingDir: projectRoot,
  entryPoints: ['src/cli/main.ts'],
  outfile: 'dist/nodeboot.cjs',
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  format: 'cjs',
  mainFields: ['module', 'main'],
  minifyWhitespace: true,
  minifySyntax: true,
  lineLimit: 200,
  banner: { js: '#!/usr/bin/env node' },
  logLevel: 'warning',
});
