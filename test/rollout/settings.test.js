// Rollouts of settings that go well, on fake machines.
import test from 'ava';
import { argList, configText } from '../helpers/config-text.js';
import * as fake from '../helpers/fake-rollout.js';
import { assertRefused, during, editSettings, resultOf, settingsIn, succeed } from '../helpers/fake-upgrade.js';

const { kubeletConfigOf, marksIn, maxPodsOf, rolloutCluster, rolloutOf, statesOf } = fake;

test.serial('control planes go one at a time, then a canary, then the rest within the limit', async (t) => {
  const { world, cp1, api } = await rolloutCluster(t, 'cp2', 'w1', 'w2', 'w3', 'w10');
  const line = rolloutOf(cp1, { Kubelet: { maxPods: 150 } }, '--max-unavailable 50%');
  const objects = [...api.objects.keys()];

  const { stdout } = await cp1.cli(`nodeboot ${line} --dry-run`);
  t.regex(stdout, /^\+maxPods: 150$/m);
  t.regex(
    stdout,
    /NODE +CHANGES +RESTARTS +DRAINED\n +cp1 +kubelet settings +kubelet +no\n +cp2 .*\n +w1 .*\n +w2 .*\n +w3 .*\n +w10 /,
  );
  t.deepEqual([...api.objects.keys()], objects);

  const updates = fake.noteUpdates(api);
  const result = await during(
    () => succeed(cp1, `${line} --yes`),
    () => t.true(maxPodsOf(world).every(Boolean) || !settingsIn(api, 'kubelet-config').maxPods, 'it is stored last'),
  );
  t.deepEqual(updates().slice(0, 3), ['cp1', 'cp2', 'w1']);
  t.is(Math.max(...updates().map((names) => names.split('+').length)), 2);
  t.deepEqual([maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods], [Array(6).fill(150), 150]);
  t.like(result, { changed: true, rollout: { phase: 'done', settings: ['maxPods'] } });
  t.deepEqual(marksIn(api), []);

  t.like(await succeed(cp1, `${line} --yes`), { changed: false, rollout: undefined });
  t.regex(
    (await cp1.cli('nodeboot rollout status')).stdout,
    /^Rollout \w{8} of maxPods, .* is done\.\n[^]*^6 done\.$/m,
  );
  for (const machine of world.machines) t.deepEqual((await succeed(machine, 'status')).warnings, []);
  t.deepEqual(
    (await cp1.init()).changes.filter(({ target }) => !target.startsWith('Secret')),
    [],
  );
});

test.serial("a component's flags are merged by name, and --replace takes out what a file leaves out", async (t) => {
  const { cp1, cp2, w1, api } = await rolloutCluster(t, 'cp2', 'w1');
  const withArgs = (args, more) => rolloutOf(cp1, { Cluster: { apiServer: { extraArgs: argList(args) } } }, more);
  const flags = () =>
    [cp1, cp2].map((cp) => ['event-ttl', 'feature-gates'].map(cp.pods.running('kube-apiserver').flag));
  const starts = w1.kubelet.starts;

  await succeed(cp1, withArgs({ 'event-ttl': '2h', 'feature-gates': 'WatchList=true' }));
  const second = withArgs({ 'feature-gates': 'MutatingAdmissionPolicy=false' });
  t.deepEqual(statesOf(await succeed(cp1, second)), ['cp1 done', 'cp2 done', 'w1 current']);
  t.deepEqual(flags(), Array(2).fill(['2h', 'WatchList=true,MutatingAdmissionPolicy=false']));
  t.false((await succeed(cp1, second)).changed);

  const whole = {
    Cluster: { encryptionAlgorithm: 'ECDSA-P256', apiServer: { extraArgs: argList({ 'event-ttl': '3h' }) } },
  };
  await succeed(cp1, rolloutOf(cp1, whole, '--replace --yes'));
  t.deepEqual(flags(), Array(2).fill(['3h', undefined]));
  t.deepEqual([settingsIn(api).apiServer, w1.kubelet.starts], [whole.Cluster.apiServer, starts]);
});

test.serial('selected nodes keep their settings, until a rollout to all names the same field', async (t) => {
  const { world, cp1, w2, api } = await rolloutCluster(t, 'w1', 'w2');
  fake.editNode(api, 'w2', { metadata: { labels: { pool: 'big' } } });
  t.deepEqual(
    statesOf(await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 250, podPidsLimit: 9 } }, '-y -l pool=big'))),
    ['w2 done'],
  );
  t.is(settingsIn(api, 'kubelet-config').maxPods, undefined);

  await succeed(cp1, rolloutOf(cp1, { Kubelet: { eventBurst: 7 } }));
  for (const line of ['upgrade node', 'daemon pass']) t.false((await succeed(w2, line)).changed, line);
  t.deepEqual([maxPodsOf(world), (await succeed(w2, 'status')).warnings], [[undefined, undefined, 250], []]);

  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 120 } }));
  t.deepEqual([maxPodsOf(world), kubeletConfigOf(w2).podPidsLimit], [[120, 120, 120], 9]);
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 120 } }, '--replace --yes'));
  t.like(kubeletConfigOf(w2), {
    maxPods: 120,
    podPidsLimit: undefined,
    eventBurst: undefined,
    clusterDomain: 'cluster.local',
  });
});

test.serial("by itself it takes edited settings to the nodes, and says where a node's own outrank them", async (t) => {
  const { world, cp1, w1 } = await rolloutCluster(t, 'w1');
  await editSettings(cp1, { maxPods: 99 }, 'kubelet-config');
  await succeed(cp1, 'rollout --yes');
  t.deepEqual(maxPodsOf(world), [99, 99]);

  w1.write({ '/etc/nodeboot/config.yaml': configText({ Kubelet: { maxPods: 30 } }) });
  await w1.daemonPass();
  const { stdout } = await cp1.cli(`nodeboot ${rolloutOf(cp1, { Kubelet: { maxPods: 150 } })}`);
  t.regex(stdout, /^Notes\n +w1 +it keeps a setting of its own for maxPods$/m);
  t.deepEqual(maxPodsOf(world), [150, 30]);
});

test.serial('what is wrong with a request is said before anything changes', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  fake.editNode(api, 'w1', { metadata: { labels: { pool: 'a' } } });
  const flag = (name) => ({ Cluster: { apiServer: { extraArgs: argList({ [name]: 'x' }) } } });
  for (const [documents, more, message] of [
    [{ Kubelet: { maxPod: 1 } }, '', /settings.yaml:\d: unknown key "maxPod"/],
    [{ Kubelet: { staticPodURL: 'https://pods.example' } }, '', /programs come from.*staticPodURL/],
    [{ Cluster: { imageRepository: 'other.example' } }, '', /programs come from.*imageRepository/],
    [
      { Cluster: { networking: { serviceSubnet: '10.1.0.0/16' } } },
      '',
      /:\d: a rollout cannot change networking.serviceSubnet/,
    ],
    [{ Cluster: { kubernetesVersion: 'v1.33.4' } }, '', /kubernetesVersion is v1.33.4, and not v1.34.3/],
    [flag('cloud-config'), '', /--cloud-config was removed in 1.33/],
    [flag('event-ttl'), '-l pool=a', /leaves out control planes that must go first: cp1/],
    [{ Kubelet: { maxPods: 1 } }, '-l pool=b', /No node matches pool=b/],
    [{ Kubelet: { maxPods: 1 } }, '--selector=', /--selector: expected a label selector/],
    [{ Kubelet: { maxPods: 1 } }, '--max-unavailable 0', /--max-unavailable: expected a number of nodes from 1/],
    [{ Kubelet: { maxPods: 1 } }, '1.36.0', /more than one minor version/],
    [{ Kubelet: { maxPods: 1 } }, 'stable', /expected a whole version/],
    [{ Kubelet: { maxPods: 1 } }, '1.35.0-rc.1', /is not a release/],
  ])
    await assertRefused(t, cp1, rolloutOf(cp1, documents, `--yes ${more}`), message);

  cp1.kubeletRefusal = () => 'invalid configuration: maxPods (--max-pods) -1 must not be a negative number';
  await assertRefused(t, cp1, rolloutOf(cp1, { Kubelet: { maxPods: -1 } }), /refuses its settings: .*negative number/);
  t.like(await resultOf(w1, 'rollout --yes'), { error: { code: 'CREDENTIALS_INVALID' } });
  t.is(api.get(fake.RECORD), undefined);
  t.is((await cp1.cli('nodeboot rollout status')).stdout, 'This cluster has had no rollout.\n');
  t.false((await succeed(cp1, 'rollout abort')).changed);
});
