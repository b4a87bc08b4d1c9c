import { readFile } from 'node:fs/promises';
import test from 'ava';
import { assertNamed, untilHealthy } from '../helpers/breakages.js';
import { etcdMembers, processesOf, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, runPod } from '../helpers/lab.js';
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

let three;

test('one of three dies, and is removed and replaced', async (t) => {
  await removeHosts();
  const { cp1, addControlPlane } = await startFirst('--skip-phases addon');
  const cp2 = await addControlPlane('cp2');
  await (await addControlPlane('cp3')).remove();
  await eventually('the warning', async () => /members is down: cp3/.test((await succeed(cp1, 'status')).warnings));
  const refused = await cp1.nodeboot('remove cp2 --yes');
  t.deepEqual([refused.json.error.code, await etcdMembers(cp1)], ['QUORUM_AT_RISK', ['cp1', 'cp2', 'cp3']]);

  await succeed(cp1, 'remove cp3 --yes');
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2']);
  t.false((await succeed(cp1, 'remove cp3 --yes')).changed);
  const cp3 = await addControlPlane('cp3');
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);
  three = { cp1, cp2, cp3 };
});

test('one of two dies, and the survivor recovers', async (t) => {
  const { cp1, cp2, cp3 } = three;
  await succeed(cp3, 'reset --force');
  await cp3.remove();
  await untilWritten(cp1, 'last');
  const lost = { probes: ['etcd'], says: /no quorum: 1 of its 2 members is down: cp1/, hint: /restore --keep-data/ };
  await assertNamed(t, cp2, { by: () => cp1.remove(), ...lost });
  t.is((await cp2.nodeboot('remove cp1 --yes')).json.error.code, 'QUORUM_AT_RISK');
  const { keptAt, formerMembers } = await succeed(cp2, 'restore --keep-data --yes');
  t.deepEqual([formerMembers, await etcdMembers(cp2), await cp2.sh(`ls ${keptAt}`)], [['cp1'], ['cp2'], 'snap\nwal']);
  await untilWritten(cp2, 'next');
  t.is(await cp2.kubectl('get configmap last -o name'), 'configmap/last');
  t.false((await succeed(cp2, 'restore --keep-data --yes')).changed);
  await untilHealthy(cp2);
});
