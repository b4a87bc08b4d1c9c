// Revisions, and going back to one, on fake machines.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { haCluster } from '../helpers/fake-ha.js';
import * as fake from '../helpers/fake-rollout.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig } from '../helpers/fake-secrets.js';
import * as upgrade from '../helpers/fake-upgrade.js';

const { installedCluster, maxPodsOf, rolloutCluster, rolloutOf } = fake;
const { assertRefused, clusterVersions, during, editSettings, resultOf, settingsIn, succeed, tagOf } = upgrade;
const UNDO = 'rollout undo --yes';

const historyOf = async (machine) =>
  (await succeed(machine, 'rollout history')).revisions.map(({ number, author, changed }) =>
    [number, author?.command ?? 'outside', ...changed].join(' '),
  );

const kubeletsOf = ({ machines }) => machines.map(({ kubeletVersion }) => kubeletVersion);

test.serial('each change of the settings is a revision, and an undo takes every node back to one', async (t) => {
  const { world, cp1, w1, api } = await rolloutCluster(t, 'w1');
  await assertRefused(t, cp1, UNDO, /no earlier revision/);
  const Cluster = { apiServer: { extraArgs: argList({ 'event-ttl': '2h' }) } };
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 }, Cluster }));
  await editSettings(cp1, { maxPods: 160 }, 'kubelet-config');
  t.deepEqual(await historyOf(cp1), ['1 init', '2 rollout apiServer.extraArgs maxPods', '3 outside maxPods']);
  t.regex(
    (await cp1.cli('nodeboot rollout history')).stdout,
    /^2 +v1\.34\.3 .* rollout on cp1 .* \/srv\/settings\.yaml$/m,
  );
  await succeed(cp1, 'rollout --yes');

  t.regex((await succeed(cp1, 'rollout undo --dry-run')).diff, /^-maxPods: 160\n\+maxPods: 150$/m);
  t.like(await succeed(cp1, UNDO), { rollout: { phase: 'done', undoTo: 2 } });
  t.deepEqual(maxPodsOf(world), [150, 150]);
  t.false((await succeed(cp1, UNDO)).changed, 'it is safe to repeat');

  await succeed(cp1, `${UNDO} --to 1`);
  t.deepEqual([...maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods], Array(3).fill(undefined));
  t.notRegex(cp1.read(upgrade.API_SERVER) + JSON.stringify(settingsIn(api)), /event-ttl/);
  t.deepEqual((await historyOf(cp1)).slice(3), [
    '4 rollout undo maxPods',
    '5 rollout undo apiServer.extraArgs maxPods',
  ]);
  for (const machine of [cp1, w1]) t.deepEqual((await succeed(machine, 'status')).warnings, []);
  t.is((await resultOf(cp1, `${UNDO} --to 9`)).error.code, 'NO_REVISION');
});

test.serial('an undo of a rollout that failed, or was for some nodes, does not take an earlier one back', async (t) => {
  const { world, cp1, w1, api } = await rolloutCluster(t, 'w1');
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
  w1.kubeletError = () => fake.kubeletConfigOf(w1).maxPods === 160 && 'Error: too many';
  t.regex((await resultOf(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 160 } }))).error.hint, /'nodeboot rollout undo'/);
  t.deepEqual(maxPodsOf(world), [160, 150]);
  for (const changed of [true, false]) t.like(await succeed(cp1, UNDO), { changed });
  t.deepEqual(maxPodsOf(world), [150, 150]);

  fake.editNode(api, 'w1', { metadata: { labels: { pool: 'gpu' } } });
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 170 } }, '--yes -l pool=gpu'));
  await assertRefused(t, cp1, UNDO, /was for pool=gpu alone/);
});

test.serial("a node's rollback says that the cluster still has the setting, and names the undo", async (t) => {
  const { cp1, w1 } = await rolloutCluster(t, 'w1');
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }));
  for (const machine of [cp1, w1])
    t.regex(
      (await succeed(machine, 'rollback --yes')).warnings.join(),
      /still has the newer .*'nodeboot rollout undo'/,
    );
});

test.serial(
  'a version is backed up before, and goes back with drains and with no program ahead of an API server',
  async (t) => {
    const { world, cp1, cp2, w1, api } = await installedCluster(t, 'cp2', 'w1');
    const { nodes } = await succeed(cp1, 'rollout 1.34.3 --yes');
    const [file] = /\/var\/lib\/nodeboot\/backups\/\S+/.exec(nodes[0].detail);
    t.like(await succeed(cp1, `backup verify ${file}`), { kubernetesVersion: 'v1.33.4', sound: true });
    t.deepEqual(await historyOf(cp1), ['1 init', '2 rollout kubernetesVersion']);

    fake.addPod(api, 'web', 'w1');
    t.like(await succeed(cp1, 'rollout undo --dry-run'), {
      rollout: { kubeletVersion: 'v1.33.4' },
      next: { rollout: { kubernetesVersion: 'v1.33.4' } },
    });
    const updates = fake.noteUpdates(api);
    await during(
      () => succeed(cp2, UNDO),
      () => {
        if (w1.kubeletVersion === '1.33.4') t.deepEqual(fake.podsIn(api), []);
        if ([cp1, cp2].some((machine) => tagOf(machine, 'kube-apiserver') === 'v1.33.4'))
          t.deepEqual([...kubeletsOf(world), clusterVersions(api)[1]], ['1.33.4', '1.33.4', '1.33.4', 'v1.33.4']);
      },
    );
    t.deepEqual(updates(), ['w1', 'cp1', 'cp2', 'cp2', 'cp1', 'cp2']);
    t.deepEqual(
      [tagOf(cp1, 'kube-scheduler'), tagOf(cp2, 'kube-apiserver'), clusterVersions(api)[0]],
      Array(3).fill('v1.33.4'),
    );
    t.deepEqual([fake.marksIn(api), (await historyOf(cp1)).slice(2)], [[], ['3 rollout undo kubernetesVersion']]);
    for (const machine of world.machines) t.deepEqual((await succeed(machine, 'status')).warnings, []);
    t.false((await succeed(cp1, UNDO)).changed);
  },
);

test.serial('an undo that is killed is finished by a bare rollout, through both of its halves', async (t) => {
  const { world, cp1, w1 } = await installedCluster(t, 'w1');
  await succeed(cp1, 'rollout 1.34.3 --yes');
  await killWhen(
    cp1,
    () => w1.kubeletVersion === '1.33.4',
    () => resultOf(cp1, UNDO),
  );
  await succeed(cp1, 'rollout --yes');
  t.deepEqual([...kubeletsOf(world), tagOf(cp1, 'kube-apiserver')], ['1.33.4', '1.33.4', 'v1.33.4']);
});

test.serial('three control planes are each rolled back, and a kubelet goes down only on a drained node', async (t) => {
  const { world, cp1, cp2, cp3, api } = await installedCluster(t, 'cp2', 'cp3');
  await succeed(cp1, 'rollout 1.34.3 --yes');
  fake.addPod(api, 'web', 'cp3');
  await assertRefused(t, cp3, 'rollback --yes', /^\[NodeDrained\] .* default\/web$/);
  api.delete('/api/v1/namespaces/default/pods/web');
  for (const machine of [cp3, cp2, cp1]) await succeed(machine, 'rollback --yes');
  t.deepEqual(kubeletsOf(world), Array(3).fill('1.33.4'));
  t.deepEqual(clusterVersions(api).slice(0, 2), ['v1.33.4', 'v1.33.4']);
  t.deepEqual((await historyOf(cp1)).slice(2), ['3 rollback kubernetesVersion']);
});

test.serial(
  "an undo is refused before any change by a package's kubelet that is ahead, and by stored data",
  async (t) => {
    const { cp1, w1, world } = await haCluster(t, { workers: ['w1'] });
    await succeed(cp1, 'rollout 1.34.3 --yes');
    w1.kubeletVersion = '1.34.3';
    await succeed(w1, 'upgrade node');
    await world.settle();
    await assertRefused(t, cp1, UNDO, /newer than v1\.33\.4: w1 .*cannot replace their kubelet/);

    await succeed(cp1, 'rollout 1.35.0 --yes');
    await assertRefused(t, cp1, `${UNDO} --to 1 --ignore-preflight-errors all`, /\[StoredData\] v1\.35\.0 has stored/);
  },
);

test.serial('an undo does not take encryption out', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  cp1.write({ [ENCRYPTION_FILE]: encryptionConfig('first') });
  await succeed(cp1, rolloutOf(cp1, { Cluster: { apiServer: ENCRYPTING } }));
  await assertRefused(t, cp1, `${UNDO} --ignore-preflight-errors all`, /encrypt/);
});

test.serial(
  'an upgrade that is killed between its settings and their revision records that when it is run again',
  async (t) => {
    const { cp1 } = await upgrade.oldCluster(t);
    const api = await cp1.api();
    const isAtRevision = (change) =>
      change.endsWith('POST /api/v1/namespaces/kube-system/configmaps') &&
      settingsIn(api).kubernetesVersion === 'v1.34.3';
    await killWhen(cp1, isAtRevision, () => resultOf(cp1, upgrade.APPLY));
    await succeed(cp1, upgrade.APPLY);
    const revision = JSON.parse(api.get(upgrade.configMap('nodeboot-revision-2')).data['revision.json']);
    t.is(revision.settings.clusterConfig.kubernetesVersion, 'v1.34.3');
  },
);
