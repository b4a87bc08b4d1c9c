// The first code that the executable runs. If V8 will not take a chunk's bytecode, it compiles the source instead.
const { getRawAsset } = require('node:sea');
const { Script } = require('node:vm');

const asset = (name) => Buffer.from(getRawAsset(name));
const chunks = new Map();

function load(name) {
  if (!name.startsWith('./')) return require(name);
  if (!chunks.has(name)) {
    const filename = name.slice(2);
    const script = new Script(asset(filename).toString(), { filename, cachedData: asset(`${filename}.bytecode`) });
    chunks.set(name, { exports: {} });
    script.runInThisContext()(load, chunks.get(name));
  }
  return chunks.get(name).exports;
}

load('./main.js');
