// `npm run test:cluster [-- FILE...]`: the lab tests, two files at a time, since they spend much of their time waiting.
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { projectRoot } from './install.js';

const LANES = ['a', 'b'];
const folder = join(projectRoot, 'test/lab');

// The short files last, so that the lanes end at about the same time.
const SHORT = ['join', 'surroundings', 'openrc', 'profiles', 'alerts'].map((name) => `${name}.test.js`);
const all = readdirSync(folder)
  .filter((name) => name.endsWith('.test.js'))
  .sort((a, b) => SHORT.indexOf(a) - SHORT.indexOf(b))
  .map((name) => join(folder, name));
const waiting = process.argv.length > 2 ? process.argv.slice(2) : all;
const failures = [];

async function runLane(lane) {
  const env = { LAB_NAME: `${process.env.LAB_NAME ?? 'labtest'}${lane}` };
  for (let file = waiting.shift(); file; file = waiting.shift()) {
    const options = { cwd: projectRoot, env, preferLocal: true, all: true, reject: false };
    const {
      all: output,
      failed,
      durationMs,
    } = await execa('ava', ['--config', join(folder, 'ava.config.js'), file], options);
    const report = `\n${file.replace(projectRoot, '')} (${Math.round(durationMs / 1000)} s)\n${output}`;
    if (failed) failures.push(report);
    else console.log(report);
  }
}

await Promise.all(LANES.map(runLane));
// Last, where a log that is cut short still has them.
for (const report of failures) console.log(report);
if (failures.length > 0) process.exitCode = 1;
