import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { execa } from 'execa';
import { BUNDLE } from '../helpers/cli.js';

const ASK = `nodeboot() { "$NODE" "$BUNDLE" "$@"; }
source <(nodeboot completion bash)
COMP_WORDS=(nodeboot "$@"); COMP_CWORD=$#; _nodeboot nodeboot; echo "\${COMPREPLY[*]}"`;

async function complete(line, cwd) {
  const env = { NODE: process.execPath, BUNDLE };
  return (await execa('bash', ['-c', ASK, 'bash', ...line.split(' ')], { cwd, env })).stdout;
}

for (const [line, expected] of [
  ['jo', 'join'],
  ['comp', 'completion'],
  ['_', ''],
  ['completion ', 'bash'],
  ['user-data ', 'join init help'],
  ['config im', 'images'],
  ['version -', '--output --verbose --help'],
  ['join 10.0.0.1 --node-l', '--node-label'],
  ['join --profile ', 'kubeadm kops'],
  ['join --profile =', 'kubeadm kops'],
  ['join --reserve = e', 'eks'],
  ['bake --role c', 'control-plane'],
  ['status -o ', 'text json'],
  ['join --config ', ''],
]) {
  test(`"nodeboot ${line}" completes to "${expected}"`, async (t) => t.is(await complete(line), expected));
}

test('completing a line does not run its redirections', async (t) => {
  const folder = mkdtempSync(join(tmpdir(), 'nodeboot-'));
  t.teardown(() => rmSync(folder, { recursive: true }));
  await complete('config print > node.yaml', folder);
  t.deepEqual(readdirSync(folder), []);
});
