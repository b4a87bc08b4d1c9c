// Makes release/nodeboot: Node.js with nodeboot's bundle and its bytecode in it. Usage: executable.js [--node PATH]
//
// A start-up snapshot would spare more work, but Node.js 20 refuses one on a CPU with other features than the builder's.
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { bundle } from './bundle.js';
import { projectRoot } from './install.js';

const { transform } = await import('esbuild');

const { values } = parseArgs({ options: { node: { type: 'string', default: process.execPath } } });
const node = resolve(values.node);
const part = (name) => join(projectRoot, 'scripts/executable', name);
const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';

mkdirSync(join(projectRoot, 'release'), { recursive: true });
const work = mkdtempSync(join(projectRoot, 'release/.build-'));
// An empty environment keeps the builder's V8 flags out of the bytecode.
const run = (program, ...args) => execFileSync(program, args, { cwd: work, env: {}, stdio: 'pipe', encoding: 'utf8' });
try {
  const chunks = await writeChunks(work);
  run(node, part('compile.cjs'), ...chunks);
  const assets = Object.fromEntries(chunks.flatMap((name) => [name, `${name}.bytecode`]).map((name) => [name, name]));
  const config = { main: 'load.cjs', output: 'blob', assets, disableExperimentalSEAWarning: true };
  copyFileSync(part('load.cjs'), join(work, 'load.cjs'));
  writeFileSync(join(work, 'sea.json'), JSON.stringify(config));
  run(node, '--experimental-sea-config', 'sea.json');

  const executable = join(work, 'nodeboot');
  copyFileSync(node, executable);
  chmodSync(executable, 0o755);
  const postject = createRequire(import.meta.url).resolve('postject/dist/cli.js');
  run(process.execPath, postject, executable, 'NODE_SEA_BLOB', 'blob', '--sentinel-fuse', FUSE);
  rmSync(join(projectRoot, 'release/nodeboot'), { force: true });
  copyFileSync(executable, join(projectRoot, 'release/nodeboot'));
} finally {
  rmSync(work, { recursive: true });
}

/** Splits the program at its dynamic imports, so that a command reads only its own bytecode. Gives the files' names. */
async function writeChunks(folder) {
  // esbuild splits only ES modules, and an executable runs only scripts, so each chunk is then made a function.
  const { outputFiles, metafile } = await bundle('src/cli/main.ts', undefined, {
    outdir: folder,
    format: 'esm',
    splitting: true,
    legalComments: 'none',
    inject: [part('headers.js')],
    write: false,
    metafile: true,
  });
  const opaque = Object.values(metafile.outputs).find(({ exports }) => exports.join() === 'default');
  if (opaque)
    throw new Error(
      `import() gets no named exports from ${opaque.entryPoint}: import it statically, in a module of its own`,
    );
  for (const { path, text } of outputFiles) {
    const { code } = await transform(text, { format: 'cjs', minify: true, supported: { 'dynamic-import': false } });
    writeFileSync(path, `(function (require, module) {${code}})`);
  }
  return outputFiles.map(({ path }) => basename(path));
}
