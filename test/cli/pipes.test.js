// The built command, with input that never ends and output that cannot be written.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { execa } from 'execa';
import { BUNDLE, nodeboot } from '../helpers/cli.js';
import { makeTree } from '../helpers/tree.js';

/** Runs a script in a folder of its own, where `nodeboot` is the built command and `silent` a pipe that nobody writes to. */
async function shell(t, script, options) {
  const root = makeTree(t);
  const text = `mkfifo silent; nodeboot() { "${process.execPath}" "${BUNDLE}" "$@"; }; ${script}`;
  return { root, ...(await execa('bash', ['-c', text], { cwd: root, reject: false, ...options })) };
}

for (const line of ['config print init-defaults', 'certs certificate-key -o json', 'join --help', '--version']) {
  test(`${line} fails when its result cannot be written`, async (t) => {
    const { exitCode, stderr } = await shell(t, `nodeboot ${line} >/dev/full`);
    t.regex(`${exitCode} ${stderr}`, /^3 error: Cannot write the result to standard output: ENOSPC/);
  });
}

test('a result of which only a part is written is a failure', async (t) => {
  const { exitCode, root } = await shell(t, 'ulimit -f 1; nodeboot join --help >out');
  t.deepEqual([exitCode, readFileSync(`${root}/out`).length], [3, 1024]);
});

test('a result reaches a file whole, and a failed command keeps its own exit code', async (t) => {
  const { exitCode, root } = await shell(t, 'nodeboot join --help >out');
  t.deepEqual([exitCode, readFileSync(`${root}/out`, 'utf8')], [0, `${(await nodeboot(['join', '--help'])).stdout}\n`]);
  t.like(await shell(t, 'nodeboot no-such -o json >/dev/full'), { exitCode: 2 });
});

test('a reader that has gone is no failure', async (t) => {
  t.like(await shell(t, 'exec 3<>silent 4>silent 3<&-; nodeboot join --help >&4'), { exitCode: 0, stderr: '' });
});

const SILENT = {
  'a config in a pipe without a writer': 'join --root . --config silent',
  'a config whose writer says nothing': 'join --root . --config /dev/fd/3 3<>silent',
  'a config on standard input': 'join --root . --config - <>silent',
  'a token file': 'init --root . --token-file silent',
};

for (const [title, line] of Object.entries(SILENT)) {
  test(`the deadline covers ${title}`, async (t) => {
    const { exitCode, stdout } = await shell(t, `nodeboot ${line} --timeout 1s -o json`);
    t.deepEqual([exitCode, JSON.parse(stdout).error.code], [4, 'INPUT_TIMEOUT']);
  });
}

test('a config is read from a pipe, whether its writer is early or late', async (t) => {
  const config = `printf 'apiVersion: kubelet.config.k8s.io/v1beta1\\nkind: KubeletConfiguration\\nmaxPods: 77\\n'`;
  const print = 'nodeboot config print --config';
  for (const script of [
    `${print} <(${config})`,
    `${config} >silent & ${print} silent`,
    `${config} | ${print} /dev/stdin`,
  ])
    t.regex((await shell(t, script)).stdout, /maxPods: 77/);
});
