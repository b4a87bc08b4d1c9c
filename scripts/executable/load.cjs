// The first code that the executable runs. If V8 will not take a chunk's bytecode, it compiles the source instead.
const { getAsset, getRawAsset } = require('node:sea');
const { Script } = require('node:vm');

const packed = Buffer.from(getRawAsset('chunks'));
const index = JSON.parse(getAsset('index', 'utf8'));
const chunks = new Map();

// A join runs most of its code once, so a growing heap and V8's later compilers only cost it memory. An executable
// cannot be started with V8's flags, and their names differ between releases.
let isLean = process.argv[2] === 'join' && process.versions.node.startsWith('20.');
const LEAN_FLAGS = '--semi-space-growth-factor=1 --no-turbofan --no-sparkplug';
const DEFAULT_FLAGS = '--semi-space-growth-factor=2 --turbofan --sparkplug';
/** The chunk of src/install/before-node.ts. Unpacking is work for those compilers. */
const OF_AN_INSTALL = 'before-node-';
/** Node.js's own modules have bytecode too, so the large ones are loaded before the flags change. */
const BUILT_INS = ['child_process', 'crypto', 'fs/promises', 'http2', 'https', 'zlib'];

/** V8 takes bytecode only under the flags that it was saved with. */
function compile(source, options) {
  if (!isLean) return new Script(source, options);
  const { setFlagsFromString } = require('node:v8');
  setFlagsFromString(DEFAULT_FLAGS);
  const script = new Script(source, options);
  isLean = !options.filename.startsWith(OF_AN_INSTALL);
  if (isLean) setFlagsFromString(LEAN_FLAGS);
  return script;
}

function load(name) {
  if (!name.startsWith('./')) return require(name);
  if (!chunks.has(name)) {
    const filename = name.slice(2);
    const [start, middle, end] = index[filename];
    const source = packed.toString('utf8', start, middle);
    const script = compile(source, { filename, cachedData: packed.subarray(middle, end) });
    chunks.set(name, { exports: {} });
    script.runInThisContext()(load, chunks.get(name));
  }
  return chunks.get(name).exports;
}

if (isLean) for (const name of BUILT_INS) require(`node:${name}`);
load('./main.js');
