// Release 55f60ca wrote the fixtures on the fake machines. Never write them again. Their keys open no real cluster.
//
// cp1 was made at 1.32.3 from a ClusterConfiguration in /etc/nodeboot that encrypts Secrets, and w1 joined. Then came:
//   done      the object `before`, the backup, the object `after`, a rollout of 1.33.4, and one of maxPods 150 and event-ttl
//   failed    a rollout of maxPods 160, which w1 put back
//   running   a rollout of maxPods 170, whose command was killed, as was w1's daemon in its update
//   restored  a restore of the backup
import test from 'ava';
import { leftoversOf } from '../helpers/disturb.js';
import { ENDPOINT } from '../helpers/fake-control-plane.js';
import { BACKUP, markersOf } from '../helpers/fake-recovery.js';
import { marksIn, maxPodsOf, rolloutOf, statesOf, withDaemons } from '../helpers/fake-rollout.js';
import { assertRefused, settingsIn, succeed, tagOf } from '../helpers/fake-upgrade.js';
import { releaseCluster } from '../helpers/release-cluster.js';

const stored = (t, name) => releaseCluster(t, '55f60ca', name);
const startsOf = ({ machines }) => machines.map(({ kubelet, podStarts }) => [kubelet.starts, [...podStarts]]);
const apiServerFlag = (machine, name) => machine.pods.running('kube-apiserver').flag(name);

for (const name of ['done', 'restored']) {
  test.serial(`${name}: status and the daemon find nothing to do`, async (t) => {
    const { world, cp1 } = await stored(t, name);
    const starts = startsOf(world);
    // The restore has left w1 with settings that the cluster no longer has.
    for (const machine of name === 'done' ? world.machines : [cp1]) {
      t.like(await machine.status(), { drift: [], problems: [] });
      t.like(await machine.daemonPass(), { daemon: { phase: 'member', drift: [], problems: [] } });
    }
    t.deepEqual(startsOf(world), starts);
  });
}

test.serial('restored: init again restarts nothing', async (t) => {
  const { world, cp1 } = await stored(t, 'restored');
  const starts = startsOf(world);
  await succeed(cp1, 'init');
  t.deepEqual([startsOf(world), await markersOf(cp1)], [starts, ['before']]);
});

test.serial("done: init again keeps the rollouts' version and the encryption", async (t) => {
  const { cp1 } = await stored(t, 'done');
  await succeed(cp1, 'init');
  t.is(tagOf(cp1, 'kube-apiserver'), 'v1.33.4');
  t.is(apiServerFlag(cp1, 'encryption-provider-config'), '/enc/config.yaml');
  t.deepEqual(await markersOf(cp1), ['before', 'after']);
});

test.serial("done: each node goes back to the release's generations", async (t) => {
  const { world, cp1, w1 } = await stored(t, 'done');
  for (const machine of [w1, cp1]) await succeed(machine, 'rollback --yes');
  t.deepEqual([maxPodsOf(world), apiServerFlag(cp1, 'event-ttl')], [[undefined, undefined], undefined]);
  await succeed(cp1, 'rollback --to 2 --yes');
  t.deepEqual([tagOf(cp1, 'kube-apiserver'), await markersOf(cp1)], ['v1.32.3', ['before', 'after']]);
});

test.serial("done: the release's backup is restored", async (t) => {
  const { cp1 } = await stored(t, 'done');
  await succeed(cp1, `restore ${BACKUP} --yes`);
  t.deepEqual([tagOf(cp1, 'kube-apiserver'), await markersOf(cp1)], ['v1.32.3', ['before']]);
  t.like(await cp1.status(), { drift: [], problems: [] });
});

test.serial("restored: the release's note keeps the same restore from taking back later writes", async (t) => {
  const { cp1 } = await stored(t, 'restored');
  (await cp1.api()).put('/api/v1/namespaces/default/configmaps/later', { metadata: { name: 'later' } });
  await succeed(cp1, `restore ${BACKUP} --yes`);
  t.deepEqual(await markersOf(cp1), ['before', 'later']);
});

test.serial('done: the record is shown, and another rollout follows it', async (t) => {
  const { world, cp1, api } = await withDaemons(t, await stored(t, 'done'));
  t.like(await succeed(cp1, 'rollout status'), { rollout: { phase: 'done' } });
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 200 } }));
  t.deepEqual([maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods], [[200, 200], 200]);
  t.is(apiServerFlag(cp1, 'event-ttl'), '2h');
});

test.serial("done: the release's backup is verified, though it does not say whether it is sound", async (t) => {
  const { cp1 } = await stored(t, 'done');
  const found = { kind: 'backup', nodeName: 'cp1', kubernetesVersion: 'v1.32.3', endpoint: ENDPOINT, sound: undefined };
  t.like(await succeed(cp1, `backup verify ${BACKUP}`), found);
});

test.serial("done: the history begins with the release's settings, and an undo goes back to those", async (t) => {
  const { world, cp1, api } = await withDaemons(t, await stored(t, 'done'));
  const history = async () => (await succeed(cp1, 'rollout history')).revisions;
  t.like(await history(), [{ number: 1, kubernetesVersion: 'v1.33.4', author: undefined }]);
  await assertRefused(t, cp1, 'rollout undo --yes', /The cluster has no earlier revision/);

  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 200 } }));
  await succeed(cp1, 'rollout undo --yes');
  t.deepEqual([maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods], [[150, 150], 150]);
  t.like(await history(), [{ number: 1 }, { changed: ['maxPods'] }, { author: { undoTo: 1 } }]);
});

test.serial("failed: an undo takes back the node that has the release's change", async (t) => {
  const { world, cp1 } = await withDaemons(t, await stored(t, 'failed'));
  await succeed(cp1, 'rollout undo --yes');
  t.deepEqual(maxPodsOf(world), [150, 150]);
});

test.serial('failed: the record names the failure, and a bare rollout takes the first node back', async (t) => {
  const { world, cp1 } = await withDaemons(t, await stored(t, 'failed'));
  const result = await succeed(cp1, 'rollout status');
  t.like(result, { rollout: { phase: 'failed', failure: { nodeName: 'w1', code: 'KUBELET_EXITED' } } });
  t.deepEqual([...statesOf(result), ...maxPodsOf(world)], ['cp1 done', 'w1 failed', 160, 150]);
  await succeed(cp1, 'rollout --yes');
  t.deepEqual(maxPodsOf(world), [150, 150]);
});

test.serial("running: the daemon finishes the release's update and journal, and the command the rollout", async (t) => {
  const cluster = await stored(t, 'running');
  t.not(leftoversOf(cluster.w1).length, 0);
  const { world, cp1, w1, api } = await withDaemons(t, cluster);
  t.deepEqual([leftoversOf(w1), w1.tree()['/var/lib/nodeboot/turn.json']], [[], undefined]);
  t.like(await succeed(cp1, 'rollout --yes'), { rollout: { phase: 'done' } });
  t.deepEqual([maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods, marksIn(api)], [[170, 170], 170, []]);
});
