// Compiles every function of each file now, where V8 would wait for its first call. Usage: compile.cjs FILE...
const { readFileSync, writeFileSync } = require('node:fs');
const { setFlagsFromString } = require('node:v8');
const { Script } = require('node:vm');

setFlagsFromString('--no-lazy');
const scripts = process.argv
  .slice(2)
  .map((filename) => [filename, new Script(readFileSync(filename, 'utf8'), { filename })]);
// V8 takes bytecode only under the flags that it was saved with.
setFlagsFromString('--lazy');
for (const [filename, script] of scripts) writeFileSync(`${filename}.bytecode`, script.createCachedData());
