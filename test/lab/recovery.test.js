import { readFile } from 'node:fs/promises';
import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { processesOf, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { removeHosts, runPod } from '../helpers/lab.js';
import { namedHost, startDaemon, startFirst, untilWritten } from '../helpers/recovery-lab.js';

test.after.always(removeHosts);

const revisionOf = async (host) =>
  Number(JSON.parse(await host.kubectl('get --raw /api/v1/namespaces')).metadata.resourceVersion);

test('the only control plane is lost with its disk, and a new host restores it', async (t) => {
  const { cp1, addWorker } = await startFirst('--skip-phases addon/coredns');
  const w1 = await addWorker();
  await cp1.kubectl('create secret generic vault --from-literal=word=open-sesame');
  await succeed(cp1, 'backup /root/cluster.tar');
  t.is(await cp1.sh('stat -c %a /root/cluster.tar'), '600');
  t.regex(await cp1.sh('ls /var/backups/nodeboot'), /^cp1-\d{8}T\d{6}Z\.tar$/, "the daemon's own");
  t.like(await succeed(cp1, 'backup verify /root/cluster.tar'), { sound: true, nodeName: 'cp1' });
  const backup = await readFile(await cp1.path('/root/cluster.tar'));
  t.false(backup.includes('open-sesame'));
  await untilWritten(cp1, 'later');
  const [revision, processes] = [await revisionOf(cp1), await processesOf(w1)];
  await cp1.remove();

  const cp2 = await namedHost('cp2');
  const altered = Buffer.from(backup);
  altered[altered.length - 50_000] ^= 1;
  const changedFiles = await watchFiles(cp2);
  for (const bytes of [backup.subarray(0, -1), backup.subarray(0, backup.length / 2), altered]) {
    await cp2.write('/srv/cluster.tar', bytes);
    const { exitCode, json } = await cp2.nodeboot('restore /srv/cluster.tar --yes');
    t.deepEqual([exitCode, json.error.code, await changedFiles()], [5, 'BACKUP_INVALID', []]);
  }

  await cp2.write('/srv/cluster.tar', backup);
  t.like(await succeed(cp2, 'restore /srv/cluster.tar --yes'), { changed: true, formerMembers: ['cp1'] });
  await startDaemon(cp2);
  await untilHealthy(cp2);
  t.is(atob(await cp2.kubectl('get secret vault -o jsonpath={.data.word}')), 'open-sesame');
  t.is(await cp2.kubectl('get configmap later --ignore-not-found'), '');
  t.true((await revisionOf(cp2)) > revision + 1e8);
  t.is(await runPod(cp2, 'w1', 'echo again'), 'again');
  t.is(await processesOf(w1), processes, "the worker's kubelet has followed by itself");

  t.false((await succeed(cp2, 'restore /srv/cluster.tar --yes')).changed);
  await succeed(cp2, 'remove cp1 --yes');
  t.is(await cp2.kubectl('get node -o name'), 'node/cp2\nnode/w1');
  await untilHealthy(w1);
});
