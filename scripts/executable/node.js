import { existsSync, realpathSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { installLts } from '../lts.js';
import { condaLicences } from './conda-licences.js';
import { execaSync } from '../run.js';

/** The options, for parseArgs, that choose the Node.js to embed. */
export const NODE_OPTIONS = { node: { type: 'string' }, 'node-license': { type: 'string' }, lts: { type: 'boolean' } };

// Where Node.js's own archives and Debian packages keep it, below their prefix.
const LICENCE_FILES = ['LICENSE', 'share/doc/nodejs/LICENSE', 'share/doc/nodejs/copyright'];

/**
 * Describes the chosen Node.js, which --lts installs in `work`. It brings the files in `carried`, and a host must have
 * the libraries named in `needed`. Each of its `licences` has a title and files, and the first is Node.js's own.
 */
export function chooseNode({ node, 'node-license': licence, lts }, work) {
  if (lts && (node || licence))
    throw new Error('--lts brings its own Node.js and licence: drop --node and --node-license');
  const path = realpathSync(lts ? installLts(join(work, 'lts'), 'patchelf') : (node ?? process.execPath));
  const prefix = resolve(path, '../..');
  const linked = linkedLibraries(path);
  if (!lts && linked.some(({ name }) => name === 'libnode')) {
    throw new Error(`${path} is only a launcher of libnode. Use --lts, or name a self-contained Node.js with --node`);
  }
  const isCarried = ({ file }) => lts && file.startsWith(`${prefix}/`);
  const carried = linked.filter(isCarried).map(({ file }) => file);
  const needed = linked.filter((library) => !isCarried(library)).map(({ name }) => name);

  const facts = '[process.versions.node, process.arch, process.report.getReport().header.glibcVersionCompiler]';
  const [version, arch, glibc] = JSON.parse(output(path, '-p', `JSON.stringify(${facts})`));
  const files = licence ? [resolve(licence)] : LICENCE_FILES.map((name) => join(prefix, name)).filter(existsSync);
  const licences = lts
    ? condaLicences(prefix, carried)
    : [{ title: `Node.js ${version} (MIT)`, files: files.slice(0, 1) }];
  return { path, version, arch, glibc, carried, needed, licences };
}

export const missingLicence = ({ path, licences: [{ files }] }) =>
  files.length === 0 && `No licence text is installed with ${path}. Name it with --node-license`;

// LD_LIBRARY_PATH must not decide which libraries are shipped.
const output = (program, ...args) =>
  execaSync(program, args, { env: { PATH: process.env.PATH }, extendEnv: false }).stdout;

const linkedLibraries = (path) =>
  [...output('ldd', path).matchAll(/^\s*(lib[\w+-]+)\.so\S* => (.+) \(0x/gm)].map(([, name, file]) => ({
    name,
    file: resolve(file),
  }));
