import { projectRoot } from './install.js';

const { build } = await import('esbuild');

/** Bundles an entry point into one CommonJS file. A module behind a dynamic import() runs only when it is asked for. */
export const bundle = (entry, outfile, options = {}) =>
  build({
    absWorkingDir: projectRoot,
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    format: 'cjs',
    mainFields: ['module', 'main'],
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    logLevel: 'warning',
    ...options,
  });
