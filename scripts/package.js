// Fills release/, or release/lts: the executable, a .deb and an .rpm of it, bash completion, licences and checksums.
// Usage: package.js [--lts | [--node PATH] [--node-license FILE]] [--revision NUMBER]
import { createHash } from 'node:crypto';
import { readFileSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { RELEASE, buildExecutable } from './executable/build.js';
import { NODE_OPTIONS, chooseNode } from './executable/node.js';
import { checkPackageable, checkTools } from './package/check.js';
import { contentsOf, copyOf } from './package/contents.js';
import { buildDeb } from './package/deb.js';
import { buildRpm } from './package/rpm.js';
import { inScratch } from './scratch.js';
import { execaSync } from './run.js';

const { tsImport } = await import('tsx/esm/api');
const { nodeRelease } = await tsImport('../src/support/node-releases.ts', import.meta.url);
const { values } = parseArgs({ options: { ...NODE_OPTIONS, revision: { type: 'string' } } });
const { revision } = values;
if (!/^[1-9]\d*$/.test(revision ?? '1')) throw new Error(`--revision is a number from 1 up, not "${revision}"`);
checkTools();

process.umask(0o022);
const build = (options) =>
  inScratch(RELEASE, async (work) => {
    const node = chooseNode(options, work);
    checkPackageable(node);
    return { node, ...(await buildExecutable(node, work)) };
  });

// The packages get a Node.js that still gets security fixes, unless another is asked for by name.
const needsLts = !values.lts && !values.node && nodeRelease(process.versions.node, Date.now()).pastEndOfLife;
if (needsLts)
  console.warn(
    `Node.js ${process.versions.node} is past its end of life, so the packages embed the newest long-term release.`,
  );
const lts = needsLts && (await build({ lts: true }));
const chosen = await build(values);
const { folder, executable } = chosen;
const { node, folder: source } = lts || chosen;
for (const name of readdirSync(folder).filter((file) => /\.(deb|rpm)$/.test(file))) rmSync(join(folder, name));
writeFileSync(
  join(folder, 'nodeboot.bash'),
  execaSync(executable, ['completion', 'bash'], { stripFinalNewline: false }).stdout,
);

const licences = copyOf(source, 'LICENSES');
const release = { node, folder, revision, licences, contents: contentsOf(node, source, folder) };
const packages = [];
for (const pack of [buildDeb, buildRpm]) packages.push(await inScratch(tmpdir(), (work) => pack(release, work)));

const names = [...(values.lts ? [] : ['nodeboot']), ...packages, 'nodeboot.bash', 'LICENSES'];
const digest = (name) =>
  createHash('sha256')
    .update(readFileSync(join(folder, name)))
    .digest('hex');
const sums = names.map((name) => `${digest(name)}  ${name}\n`).join('');
writeFileSync(join(folder, 'SHA256SUMS'), sums);
process.stdout.write(sums);
