// A start-up snapshot would spare more work, but Node.js 20 refuses one on a CPU with other features than the builder's.
import { chmodSync, copyFileSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, dirname, join } from 'node:path';
import { projectRoot } from '../install.js';
import { collectLicences } from '../licences.js';
import { PRIVATE_FOLDER } from '../lts.js';
import { packChunks, writeChunks } from './chunks.js';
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
  const built = await inject(node.path, isAlone, work);
  mkdirSync(dirname(executable), { recursive: true });
  renameSync(built, executable);
  if (!isAlone) copyLibraries(node.carried, join(folder, 'lib'));
  writeFileSync(join(folder, 'LICENSES'), licences);
  // This shows that it starts, and has it warn of a Node.js that is past its end of life.
  execaSync(executable, ['version'], { stdio: ['ignore', 2, 2] });
  return { folder, executable };
}

async function inject(node, isAlone, work) {
  // An empty environment keeps the builder's V8 flags out of the bytecode.
  const run = (program, ...args) => execaSync(program, args, { cwd: work, env: {}, extendEnv: false });
  const chunks = await writeChunks(work);
  run(node, part('compile.cjs'), ...chunks);
  const assets = packChunks(work, chunks);
  const config = {
    main: 'load.cjs',
    output: 'blob',
    assets,
    useSnapshot: !isAlone,
    disableExperimentalSEAWarning: true,
  };
  // postject insists on a fuse in the file that it changes, and a launcher has none.
  writeFileSync(join(work, 'load.cjs'), readFileSync(part('load.cjs'), 'utf8') + (isAlone ? '' : `// ${FUSE}:0\n`));
  writeFileSync(join(work, 'sea.json'), JSON.stringify(config));
  run(node, '--experimental-sea-config', 'sea.json');

  const executable = join(work, 'nodeboot');
  copyFileSync(node, executable);
  chmodSync(executable, 0o755);
  // $ORIGIN means nothing in a chroot without /proc, where an image may be baked.
  const searchPath = `$ORIGIN/../lib:${PRIVATE_FOLDER}/lib`;
  if (!isAlone) run(join(dirname(node), 'patchelf'), '--force-rpath', '--set-rpath', searchPath, executable);
  const postject = createRequire(import.meta.url).resolve('postject/dist/cli.js');
  run(process.execPath, postject, executable, 'NODE_SEA_BLOB', 'blob', '--sentinel-fuse', FUSE);
  return executable;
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
