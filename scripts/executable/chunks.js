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
    writeFileSync(path, asChunk(code));
  }
  return outputFiles.map(({ path }) => basename(path));
}

export const asChunk = (code) => `(function (require, module) {${code}\n})`;

/**
 * Joins chunks into one file, since Node.js touches every asset as it starts. `chunks` has the source and the bytecode
 * of each by its name. The file is the length of an index, the index of those parts, and the parts.
 */
export function packChunks(chunks) {
  let end = 0;
  const places = Object.entries(chunks).map(([name, parts]) => [
    name,
    parts.map(({ length }) => [(end += length) - length, length]),
  ]);
  const index = Buffer.from(JSON.stringify(Object.fromEntries(places)));
  const length = Buffer.alloc(4);
  length.writeUInt32LE(index.length);
  return Buffer.concat([length, index, ...Object.values(chunks).flat()]);
}

/** Once compile.cjs has run on them. */
export const readChunks = (folder, names) =>
  Object.fromEntries(
    names.map((name) => [name, [name, `${name}.bytecode`].map((file) => readFileSync(join(folder, file)))]),
  );
