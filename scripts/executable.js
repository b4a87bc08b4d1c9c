// Makes release/nodeboot: Node.js with a V8 start-up snapshot of nodeboot in it. Usage: executable.js [--node PATH]
import { execFileSync } from 'node:child_process';
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { bundle } from './bundle.js';
import { projectRoot } from './install.js';

const require = createRequire(import.meta.url);
const { values } = parseArgs({ options: { node: { type: 'string', default: process.execPath } } });
const node = resolve(values.node);

// Node.js cannot put these modules into a snapshot. Each gets a stand-in that loads it when an export is first read.
const LATE_BUILTINS = /^(node:)?(child_process|dgram|http|http2|https|readline|tls|tty)$/;
const lateBuiltins = {
  name: 'late-builtins',
  setup(build) {
    build.onResolve({ filter: LATE_BUILTINS }, ({ path, namespace }) =>
      namespace === 'late' ? { path, external: true } : { path: path.replace('node:', ''), namespace: 'late' },
    );
    build.onLoad({ filter: /./, namespace: 'late' }, ({ path }) => ({
      contents: `let loaded;
        for (const name of ${JSON.stringify(Object.keys(require(path)))}) {
          Object.defineProperty(exports, name, { enumerable: true, get: () => (loaded ??= require('node:${path}'))[name] });
        }`,
    }));
  },
};

// V8 aborts on machine code in a snapshot, which any hot function or pattern could bring. The flags are put back before
// the snapshot is taken, since the code cache of Node.js's own modules holds only for the flags that it was made with.
const INTERPRET_ONLY = `{
  const v8 = require('node:v8');
  v8.setFlagsFromString('--no-sparkplug --no-turbofan --regexp-interpret-all --no-regexp-tier-up');
  v8.startupSnapshot.addSerializeCallback(() => v8.setFlagsFromString('--sparkplug --turbofan --no-regexp-interpret-all --regexp-tier-up'));
}`;

mkdirSync(join(projectRoot, 'release'), { recursive: true });
const work = mkdtempSync(join(projectRoot, 'release/.build-'));
try {
  await bundle('src/cli/snapshot.ts', join(work, 'nodeboot.cjs'), {
    plugins: [lateBuiltins],
    minify: true,
    inject: ['scripts/light-headers.js'],
    banner: { js: INTERPRET_ONLY },
    legalComments: 'none',
  });
  const config = { main: 'nodeboot.cjs', output: 'blob', useSnapshot: true, disableExperimentalSEAWarning: true };
  writeFileSync(join(work, 'sea.json'), JSON.stringify(config));
  // An empty environment keeps the builder's settings out of the snapshot.
  execFileSync(node, ['--no-warnings', '--experimental-sea-config', 'sea.json'], {
    cwd: work,
    env: {},
    stdio: 'pipe',
    encoding: 'utf8',
  });

  const executable = join(work, 'nodeboot');
  copyFileSync(node, executable);
  chmodSync(executable, 0o755);
  const inject = [
    executable,
    'NODE_SEA_BLOB',
    'blob',
    '--sentinel-fuse',
    'NODE_SEA_FUSE_fce680ab2cc467b6e072b8b5df1996b2',
  ];
  execFileSync(process.execPath, [require.resolve('postject/dist/cli.js'), ...inject], { cwd: work, stdio: 'pipe' });
  rmSync(join(projectRoot, 'release/nodeboot'), { force: true });
  copyFileSync(executable, join(projectRoot, 'release/nodeboot'));
} finally {
  rmSync(work, { recursive: true });
}
