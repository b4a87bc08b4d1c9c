// The first code that the executable runs. If V8 will not take a chunk's bytecode, it compiles the source instead.
const { existsSync, openSync, readSync } = require('node:fs');
const { startupSnapshot } = require('node:v8');

// Most commands load these, and Node.js supports them in a snapshot.
const USUAL = ['crypto', 'fs/promises', 'net', 'os', 'stream/promises', 'timers/promises', 'util'];

if (startupSnapshot.isBuildingSnapshot()) {
  for (const name of USUAL) require(`node:${name}`);
  startupSnapshot.setDeserializeMainFunction(() => run(readerOfFile()));
} else {
  const packed = Buffer.from(require('node:sea').getRawAsset('chunks'));
  run((start, length) => packed.subarray(start, start + length));
}

/** The file stays open, so an upgrade of the package does not reach a process that runs. */
function readerOfFile() {
  // In a chroot without /proc, a process does not know its own path, and must not look below its working folder.
  const folder = existsSync('/proc/self/exe')
    ? require('node:path').resolve(process.execPath, '../..')
    : '/usr/lib/nodeboot';
  const descriptor = openSync(`${folder}/lib/chunks`);
  return (start, length) => {
    const bytes = Buffer.allocUnsafeSlow(length);
    return bytes.subarray(0, readSync(descriptor, bytes, 0, length, start));
  };
}

/** `read` gives a part of what packChunks has made. */
function run(read) {
  const { Script } = require('node:vm');
  const indexBytes = read(0, 4).readUInt32LE();
  const index = JSON.parse(read(4, indexBytes));
  const chunks = new Map();

  function load(name) {
    if (!name.startsWith('./')) return require(name);
    if (!chunks.has(name)) {
      const filename = name.slice(2);
      const [source, cachedData] = index[filename].map(([start, length]) => read(4 + indexBytes + start, length));
      const script = new Script(source.toString(), { filename, cachedData });
      chunks.set(name, { exports: {} });
      script.runInThisContext()(load, chunks.get(name));
    }
    return chunks.get(name).exports;
  }

  load('./main.js');
}
