import { readFileSync } from 'node:fs';
import test from 'ava';
import { execa } from 'execa';
import { untilHealthy } from '../helpers/breakages.js';
import { succeed } from '../helpers/control-plane-lab.js';
import { configText } from '../helpers/config-text.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';
import { startDaemon, writeDaemonUnit } from '../helpers/recovery-lab.js';

const { stdout: IDENTITY } = await execa('age-keygen');
const KEY = /age1\w+/.exec(IDENTITY)[0];
const age = async (input) =>
  (await execa('age', ['-d', '-i', '-', input], { input: IDENTITY, encoding: 'latin1' })).stdout;

test.afterEach.always(removeHosts);

test('a backup leaves through real pipes and the daemon, and comes back on a new host', async (t) => {
  const cp = await startHost('cp', 10);
  const command = ['sh', '-c', 'cat >"/srv/store/$NODEBOOT_BACKUP_NAME"'];
  const daemon = { backup: { command, encryptTo: [KEY] } };
  await cp.write('/etc/nodeboot/config.yaml', configText({ NodebootConfiguration: { daemon } }));
  await writeDaemonUnit(cp);
  await succeed(cp, 'init --skip-phases addon');
  await eventually('a Secret', () => cp.kubectl('create secret generic vault --from-literal=word=open-sesame'));

  const failure = async (line) => {
    const { exitCode, stderr } = await cp.attempt(`bash -o pipefail -c '${line}'`);
    return `${exitCode} ${stderr}`;
  };
  t.regex(await failure('nodeboot backup - | head -c 1'), /^3 [^]*its reader has gone/);
  t.regex(await failure('nodeboot backup - >/dev/full'), /^3 [^]*ENOSPC/);
  t.regex(
    await failure('mkfifo /srv/stuck; nodeboot backup - --timeout 5s 1<>/srv/stuck'),
    /^3 [^]*the deadline passed/,
  );
  t.regex((await cp.attempt("script -qec 'nodeboot backup -' /dev/null")).stdout, /not written to a terminal/);
  t.is((await cp.attempt('test -e /var/lib/nodeboot/last-backup')).exitCode, 1);
  t.is(await cp.sh('umask 022; nodeboot backup - -o json >/srv/plain.tar; stat -c %a /srv/plain.tar'), '600');
  await succeed(cp, 'backup verify /srv/plain.tar');

  await startDaemon(cp);
  const problems = async () => (await cp.nodeboot('status')).json.problems.join();
  await eventually('the failure', async () => /command, sh, failed: .*\/srv\/store/.test(await problems()));
  await cp.sh('mkdir /srv/store');
  await untilHealthy(cp);
  const stored = await cp.path(await cp.sh('ls /srv/store/cp-*.tar.age'));
  const input = readFileSync(stored);
  t.deepEqual([input.includes('open-sesame'), (await age(stored)).includes('open-sesame')], [false, true]);

  await cp.remove();
  const next = await startHost('cp', 10);
  await next.write('/root/key.txt', IDENTITY, 0o600);
  const RESTORE = 'restore - --identity /root/key.txt --yes';
  t.like((await next.nodeboot(RESTORE, { input: input.subarray(0, -1) })).json, { error: { code: 'BACKUP_INVALID' } });
  t.like((await next.nodeboot(RESTORE, { input })).json, { ok: true });
  t.is(atob(await next.kubectl('get secret vault -o jsonpath={.data.word}')), 'open-sesame');
  t.is(await next.sh("find /var/tmp -name '.nodeboot*'"), '');
});
