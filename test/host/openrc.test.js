import { chmodSync, utimesSync } from 'node:fs';
import test from 'ava';
import { createExec } from '../../src/host/exec.ts';
import { createFiles } from '../../src/host/files.ts';
import { linesSince } from '../../src/host/log-file.ts';
import { createOpenRc } from '../../src/host/openrc.ts';
import { makeTree } from '../helpers/tree.js';

const LOG = '/var/log/kubelet/kubelet.log';

const RC_SERVICE = `#!/bin/sh
cd "$(dirname "$0")/.."
for verb; do :; done
case $verb in stop | restart) cat last-words >> .${LOG} ;; esac
case $verb in start | restart) cat output >> .${LOG} ;; esac
`;

/** An OpenRC whose kubelet has logged `old` long ago, logs an error as it stops, and prints `output` as it starts. */
function pretendOpenRc(t, old, output) {
  const files = { '/bin/rc-service': RC_SERVICE, '/last-words': 'Error: too late, and cut o', '/output': output };
  const root = makeTree(t, { ...files, [LOG]: old });
  chmodSync(`${root}/bin/rc-service`, 0o755);
  utimesSync(root + LOG, 1e9, 1e9);
  const real = createExec({ PATH: `${root}/bin` });
  const run = (program, args, options) =>
    real.run(
      program,
      args.map((word) => (word === LOG ? root + LOG : word)),
      options,
    );
  return () => createOpenRc({ run }, createFiles(root), {});
}

for (const [title, output, lines] of [
  ['nothing', '', []],
  ['a line with no time', 'Error: unknown flag: --new\n', ['Error: unknown flag: --new']],
]) {
  test(`the log of a kubelet that prints ${title} has no line of an earlier one`, async (t) => {
    const openRc = pretendOpenRc(t, 'F0101 10:00:00.000000 7 server.go:1] old\npanic: old, and cut o', output);
    const since = Date.now();
    t.deepEqual(await openRc().log('kubelet', since), []);
    await openRc().restart('kubelet');
    t.deepEqual(await openRc().log('kubelet', since), lines);
  });
}

const at = (text) => Date.parse(text);
const klog = (stamp) => `E${stamp}.000000 7 server.go:1] text`;
const json = (time) => JSON.stringify({ ts: at(time), msg: 'text' });

for (const [title, old, recent, since] of [
  ['klog', [klog('0304 09:59:59'), 'old trace'], [klog('0304 10:00:01'), 'new trace'], '2025-03-04T10:00'],
  [
    'klog, over New Year',
    [klog('1231 23:59:00')],
    [klog('1231 23:59:59'), klog('0101 00:00:01')],
    '2025-12-31T23:59:30',
  ],
  ['JSON', [json('2025-03-04T09:59')], [json('2025-03-04T10:00:01')], '2025-03-04T10:00'],
  ['the file alone', [], ['Error: unknown flag'], '2025-03-04T10:00'],
]) {
  test(`a start that nodeboot did not ask for is found by the times of ${title}`, (t) => {
    t.deepEqual(linesSince([...old, ...recent], at(since), at(since) + 60_000), recent);
  });
}
