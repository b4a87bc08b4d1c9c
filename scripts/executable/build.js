import { chmodSync, copyFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { projectRoot } from '../install.js';
import { collectLicences } from '../licences.js';
import { PRIVATE_FOLDER } from '../lts.js';
import { asChunk, packChunks, readChunks, writeChunks } from './chunks.js';
import { execaSync } from '../run.js';

const FUSE = 'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2';
const part = (name) => join(projectRoot, 'scripts/executable', name);

export const RELEASE = join(projectRoot, 'release');

/**
 * Puts nodeboot's bundle and its bytecode into `node`, with LICENSES beside it. That makes release/nodeboot, or bin/ and
 * lib/ in release/lts for a Node.js that carries libraries. Gives the folder, and the executable's path.
 */
export async function buildExecutable(node, work) {
  const isAlone = node.carried.length === 0;
  const folder = isAlone ? RELEASE : join(RELEASE, 'lts');
  const executable = join(folder, isAlone ? 'nodeboot' : 'bin/nodeboot');
  const licences = collectLicences(node.licences);
  const chunks = await writeChunks(work);
  mkdirSync(dirname(executable), { recursive: true });
  (isAlone ? buildAlone : buildWithLibraries)(node, chunks, work, executable);
  writeFileSync(join(folder, 'LICENSES'), licences);
  // This shows that it starts, and has it warn of a Node.js that is past its end of life.
  execaSync(executable, ['version'], { stdio: ['ignore', 2, 2] });
  return { folder, executable };
}

// An empty environment keeps the builder's V8 flags out of the bytecode.
const run = (work, program, ...args) => execaSync(program, args, { cwd: work, env: {}, extendEnv: false });

/** It has no start-up snapshot of nodeboot's: Node.js 20 refuses one on a CPU with other features than the builder's. */
function buildAlone(node, chunks, work, executable) {
  run(work, node.path, part('compile.cjs'), ...chunks);
  writeFileSync(join(work, 'chunks'), packChunks(readChunks(work, chunks)));
  copyFileSync(node.path, join(work, 'nodeboot'));
  inject(node, work, { assets: { chunks: 'chunks' } }, executable);
}

/**
 * A Node.js of shared libraries has no snapshot or bytecode of its own modules, so it is given a snapshot. V8 then takes
 * only bytecode that was made under that very snapshot. So the chunks lie beside the executable, which compiles them.
 */
function buildWithLibraries(node, chunks, work, executable) {
  const lib = join(executable, '../../lib');
  copyFileSync(node.path, join(work, 'nodeboot'));
  // $ORIGIN means nothing in a chroot without /proc, where an image may be baked.
  const searchPath = `$ORIGIN/../lib:${PRIVATE_FOLDER}/lib`;
  run(work, join(dirname(node.path), 'patchelf'), '--force-rpath', '--set-rpath', searchPath, 'nodeboot');
  // postject insists on a fuse in the file that it changes, and a launcher has none.
  inject(node, work, { useSnapshot: true, assets: { fuse: 'fuse' } }, executable);
  copyLibraries(node.carried, lib);
  const compiler = Buffer.from(asChunk(readFileSync(part('compile.cjs'), 'utf8')));
  writeFileSync(join(lib, 'chunks'), packChunks({ 'main.js': [compiler] }));
  run(work, executable, ...chunks);
  writeFileSync(join(lib, 'chunks'), packChunks(readChunks(work, chunks)));
}

/** Puts load.cjs into the copy of Node.js in `work`, and moves that to `executable`. */
function inject(node, work, settings, executable) {
  const config = { main: 'load.cjs', output: 'blob', disableExperimentalSEAWarning: true, ...settings };
  copyFileSync(part('load.cjs'), join(work, 'load.cjs'));
  writeFileSync(join(work, 'fuse'), `${FUSE}:0`);
  writeFileSync(join(work, 'sea.json'), JSON.stringify(config));
  run(work, node.path, '--experimental-sea-config', 'sea.json');
  const postject = createRequire(import.meta.url).resolve('postject/dist/cli.js');
  chmodSync(join(work, 'nodeboot'), 0o755);
  run(work, process.execPath, postject, 'nodeboot', 'NODE_SEA_BLOB', 'blob', '--sentinel-fuse', FUSE);
  renameSync(join(work, 'nodeboot'), executable);
}

/** Sets the fuse in the copy of libnode, which then looks for the blob in whichever program has loaded it. */
function copyLibraries(paths, folder) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const path of paths) {
    const content = readFileSync(path);
    if (basename(path).startsWith('libnode.')) {
      const offset = content.indexOf(`${FUSE}:0`);
      if (offset < 0) throw new Error(`${path} is built without support for single executables`);
      content.write(`${FUSE}:1`, offset);
    }
    writeFileSync(join(folder, basename(path)), content, { mode: 0o755 });
  }
}
