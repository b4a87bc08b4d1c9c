// `npm start`: builds, then runs the given command, or else renders this machine's files into out/ and shows them.
import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import './build.js';
import { projectRoot } from './install.js';
import { execaSync } from './run.js';

const nodeboot = (args, stdout) =>
  execaSync(process.execPath, [join(projectRoot, 'dist/nodeboot.cjs'), ...args], {
    cwd: process.env.INIT_CWD,
    stdio: ['inherit', stdout, 'inherit'],
    reject: false,
  });

function demonstrate() {
  const root = join(projectRoot, 'out/root');
  rmSync(root, { recursive: true, force: true });
  const { exitCode, stdout } = nodeboot(['join', '--root', root, '--output', 'json'], 'pipe');
  if (exitCode !== 0) return exitCode;

  const { facts, changes } = JSON.parse(stdout);
  console.log('\nFacts');
  for (const [name, { value, source }] of Object.entries(facts)) console.log(`  ${name}: ${value} (${source})`);
  for (const { target } of changes.filter(({ action }) => action === 'write')) {
    console.log(`\n── out/root${target}\n${readFileSync(join(root, target), 'utf8').trimEnd()}`);
  }
  console.log('\nNothing outside out/ was changed. For the other commands: npm start -- --help');
  return 0;
}

const args = process.argv.slice(2);
process.exitCode = (args.length > 0 ? nodeboot(args, 'inherit').exitCode : demonstrate()) ?? 1;
