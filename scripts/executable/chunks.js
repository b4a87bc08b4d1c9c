import { readFileSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { bundle } from '../bundle.js';
import { projectRoot } from '../install.js';

const { transform } = await import('esbuild');

/** Splits the program at its dynamic imports, so that a command reads only its own bytecode. Gives the files' names. */
export async function writeChunks(folder) {
  // esbuild splits only ES modules, and an executable runs only scripts, so each chunk is then made a function.
  const { outputFiles, metafile } = await bundle('src/cli/main.ts', undefined, {
    outdir: folder,
    format: 'esm',
    splitting: true,
    legalComments: 'none',
    inject: [join(projectRoot, 'scripts/executable/headers.js')],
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

/** Joins the chunks and their bytecode into one asset, since Node.js touches every asset as it starts. */
export function packChunks(folder, names) {
  const [index, parts] = [{}, []];
  let end = 0;
  for (const name of names) {
    const pair = [name, `${name}.bytecode`].map((file) => readFileSync(join(folder, file)));
    index[name] = [end, ...pair.map(({ length }) => (end += length))];
    parts.push(...pair);
  }
  writeFileSync(join(folder, 'chunks'), Buffer.concat(parts));
  writeFileSync(join(folder, 'index'), JSON.stringify(index));
  return { index: 'index', chunks: 'chunks' };
}
