// The first code that the executable runs. If V8 will not take a chunk's bytecode, it compiles the source instead.
const { startupSnapshot } = require('node:v8');

// Most commands load these, and Node.js supports them in a snapshot.
const USUAL = ['crypto', 'fs/promises', 'net', 'os', 'stream/promises', 'timers/promises', 'util'];

if (startupSnapshot.isBuildingSnapshot()) {
  for (const name of USUAL) require(`node:${name}`);
  startupSnapshot.setDeserializeMainFunction(main);
} else {
  main();
}

function main() {
  const { getAsset, getRawAsset } = require('node:sea');
  const { Script } = require('node:vm');
  const packed = Buffer.from(getRawAsset('chunks'));
  const index = JSON.parse(getAsset('index', 'utf8'));
  const chunks = new Map();

  function load(name) {
    if (!name.startsWith('./')) return require(name);
    if (!chunks.has(name)) {
      const filename = name.slice(2);
      const [start, middle, end] = index[filename];
      const source = packed.toString('utf8', start, middle);
      const script = new Script(source, { filename, cachedData: packed.subarray(middle, end) });
      chunks.set(name, { exports: {} });
      script.runInThisContext()(load, chunks.get(name));
    }
    return chunks.get(name).exports;
  }

  load('./main.js');
}
