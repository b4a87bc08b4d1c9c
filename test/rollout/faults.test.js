// Rollouts in which a node fails, is away or lies, or whose command dies, on fake machines.
import test from 'ava';
import { argList, configText } from '../helpers/config-text.js';
import { disturb, killWhen, leftoversOf } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import * as fake from '../helpers/fake-rollout.js';
import { ENCRYPTING, ENCRYPTION_FILE, encryptionConfig, keysOf } from '../helpers/fake-secrets.js';
import { assertRefused, configMap, editSettings, resultOf, settingsIn, succeed } from '../helpers/fake-upgrade.js';

// Each command that is killed leaves its signal handlers.
process.setMaxListeners(0);

const { kubeletConfigOf, marksIn, maxPodsOf, rolloutCluster, rolloutOf, statesOf, stepOf, until } = fake;
const MAX_PODS = { Kubelet: { maxPods: 150 } };
const NODE_UPDATE_FILE = '/var/lib/nodeboot/turn.json';
const AWAY = { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } };

test.serial('the first node that fails puts itself back, and no later node or join gets the setting', async (t) => {
  const { world, cp1, w1, api } = await rolloutCluster(t, 'w1', 'w2');
  const before = w1.snapshot();
  w1.kubeletError = () => kubeletConfigOf(w1).maxPods && 'Error: failed to run Kubelet: too many pods';
  const result = await resultOf(cp1, rolloutOf(cp1, MAX_PODS));
  t.like(result, { exitCode: 6, error: { code: 'ROLLOUT_FAILED' }, rollout: { failure: { code: 'KUBELET_EXITED' } } });
  t.regex(result.error.message, /^The rollout has stopped\. w1: .*too many pods/);
  t.deepEqual(statesOf(result), ['cp1 done', 'w1 failed', 'w2 waiting']);
  t.deepEqual([w1.snapshot(), marksIn(api)], [before, []]);
  t.regex((await succeed(cp1, 'status')).warnings[0], /Those of the rollout \w+, which has stopped/);

  await cp1.init();
  await (await world.machine('w3')).join();
  t.deepEqual(maxPodsOf(world), [150, undefined, undefined, undefined]);
  await succeed(cp1, 'rollout --yes');
  t.deepEqual(maxPodsOf(world), Array(4).fill(undefined));
});

test.serial('a kubelet that lives and leaves its node not Ready is a failure, and so is a bad flag', async (t) => {
  const { world, cp1, api } = await rolloutCluster(t);
  const before = cp1.snapshot().pods;
  Object.defineProperty(cp1, 'nodeBecomesReady', { get: () => !kubeletConfigOf(cp1).maxPods });
  t.regex(
    (await resultOf(cp1, rolloutOf(cp1, MAX_PODS, '-y --timeout 40s'))).error.message,
    /cp1 was not Ready after the change/,
  );

  await world.settle();
  const bad = { Cluster: { apiServer: { extraArgs: argList({ 'no-such-flag': '1' }) } } };
  t.regex((await resultOf(cp1, rolloutOf(cp1, bad))).error.message, /cp1: .*unknown flag: --no-such-flag/);
  await world.settle();
  t.deepEqual([maxPodsOf(world), cp1.snapshot().pods, settingsIn(api).apiServer], [[undefined], before, {}]);
});

test.serial('a node that has failed and keeps a part of the change does not end the rollout with exit 6', async (t) => {
  const { cp1 } = await rolloutCluster(t);
  cp1.write({ [ENCRYPTION_FILE]: encryptionConfig('first') });
  const Cluster = { apiServer: ENCRYPTING, scheduler: { extraArgs: argList({ 'no-such-flag': '1' }) } };
  const result = await resultOf(cp1, rolloutOf(cp1, { Cluster }));
  t.like(result, { exitCode: 3, error: { code: 'CHANGES_KEPT' }, rollout: { failure: { nodeName: 'cp1' } } });
  t.deepEqual(await keysOf(cp1), ['first']);

  // Nor does a later rollout take that node for one that has the cluster's settings.
  for (const line of ['rollout undo --yes', 'rollout --yes'])
    t.regex((await resultOf(cp1, line)).error?.message ?? 'It succeeded', /would lose --encryption-provider-config/);
  await succeed(cp1, rolloutOf(cp1, { Cluster: { apiServer: ENCRYPTING } }));
  t.false((await succeed(cp1, 'rollout --yes')).changed);
  t.like(await cp1.status(), { drift: [], problems: [] });
});

test.serial('a command that is killed before any of its writes is finished from another control plane', async (t) => {
  const { world, cp1, cp2, api } = await rolloutCluster(t, 'cp2', 'w1');
  fake.editNode(api, 'w1', { metadata: { labels: { pool: 'a' } } });
  const isWrite = (change) => change.startsWith('api') && !change.includes('/leases');
  for (const [index, moment] of [
    /POST .*configmaps$/,
    1,
    2,
    3,
    4,
    /kubelet-config/,
    /PUT .*nodeboot-rollout/,
  ].entries()) {
    const documents = { Kubelet: { maxPods: 200 + index, topologyManagerPolicy: index % 2 ? 'none' : 'best-effort' } };
    let [ofWorker, hasBegun] = [0, false];
    const isDue = (change) => {
      if (!isWrite(change)) return false;
      hasBegun ||= change.includes('/nodes/');
      if (typeof moment === 'number') return change.endsWith('/nodes/w1') && ++ofWorker === moment;
      return (hasBegun || index === 0) && moment.test(change);
    };
    await killWhen(cp1, isDue, () => cp1.cli(`nodeboot ${rolloutOf(cp1, documents)}`));
    t.like(await succeed(cp2, rolloutOf(cp2, documents)), { rollout: { phase: 'done' } }, String(moment));
    const all = [...maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods];
    t.deepEqual([all, marksIn(api)], [Array(4).fill(200 + index), []], String(moment));
  }
});

test.serial('there is one rollout at a time, and an abort lets the node that is applying finish', async (t) => {
  const { world, cp1, w1, api } = await rolloutCluster(t, 'w1', 'w2');
  const line = rolloutOf(cp1, MAX_PODS);
  const running = resultOf(cp1, line);
  await until(() => stepOf(api, 'w1') === 'apply');
  t.like(await succeed(cp1, 'rollout status'), { rollout: { phase: 'running' } });
  t.like(await resultOf(cp1, 'rollout 1.34.4 --yes'), { exitCode: 3, error: { code: 'ROLLOUT_BUSY' } });
  t.regex((await succeed(cp1, 'status')).warnings[0], /while the rollout \w+ is under way/);

  t.like(await succeed(cp1, 'rollout abort'), { changed: true, rollout: { phase: 'aborted' } });
  t.like(await running, { exitCode: 3, error: { code: 'ROLLOUT_ABORTED' } });
  t.deepEqual([maxPodsOf(world), settingsIn(api, 'kubelet-config').maxPods], [[150, 150, undefined], undefined]);
  t.deepEqual([marksIn(api), w1.tree()[NODE_UPDATE_FILE]], [[], undefined]);
  t.deepEqual(statesOf(await succeed(cp1, line)), ['cp1 current', 'w1 current', 'w2 done']);
});

test.serial('an abort of a killed rollout uncordons, and a second process waits for the first', async (t) => {
  const { cp1, api } = await rolloutCluster(t, 'w1');
  fake.addPod(api, 'web', 'w1');
  fake.setBudget(api, 0);
  const line = rolloutOf(cp1, { Kubelet: { topologyManagerPolicy: 'best-effort' } });
  let isDue = false;
  const killing = killWhen(
    cp1,
    () => isDue,
    () => cp1.cli(`nodeboot ${line}`),
  );
  await until(() => marksIn(api).includes('w1 cordoned'));
  t.regex((await resultOf(cp1, line)).error.message, /^Another nodeboot is at work on a rollout: process \d+ on cp1/);
  isDue = true;
  await killing;
  t.like(await succeed(cp1, 'rollout status'), {
    rollout: { phase: 'paused' },
    nodes: [{ state: 'done' }, { state: 'draining' }],
  });
  await succeed(cp1, 'rollout abort');
  t.deepEqual([marksIn(api), fake.podsIn(api)], [[], ['web']]);
});

test.serial('a daemon that is killed in its update finishes it, also with its API server down', async (t) => {
  const { cp1, api } = await rolloutCluster(t);
  cp1.stopDaemon();
  const running = succeed(
    cp1,
    rolloutOf(cp1, { Cluster: { apiServer: { extraArgs: argList({ 'event-ttl': '2h' }) } } }),
  );
  await until(() => stepOf(api, 'cp1') === 'prepare');
  await cp1.daemonPass();
  await until(() => stepOf(api, 'cp1') === 'apply');
  const isDown = (change) => !cp1.pods.running('kube-apiserver') && change.includes('kube-apiserver.yaml');
  await killWhen(cp1, isDown, () => cp1.daemonPass());
  await cp1.daemonPass();
  t.deepEqual(statesOf(await running), ['cp1 done']);
  t.is(cp1.pods.running('kube-apiserver').flag('event-ttl'), '2h');
});

test.serial('a node that falls silent in its change stops the rollout, and stays cordoned', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1', 'w2');
  w1.stopDaemon();
  const running = resultOf(
    cp1,
    rolloutOf(cp1, { Kubelet: { topologyManagerPolicy: 'best-effort' } }, '-y --timeout 30s'),
  );
  await until(() => stepOf(api, 'w1') === 'prepare');
  await w1.daemonPass();
  const { error, ...result } = await running;
  t.deepEqual([result.exitCode, error.code], [4, 'NODE_SILENT']);
  t.regex(`${error.message} ${error.hint}`, /w1: It has said nothing for 4 minutes.*'kubectl uncordon w1'/);
  t.deepEqual([statesOf(result), marksIn(api)], [['cp1 done', 'w1 failed', 'w2 waiting'], ['w1 cordoned']]);
});

test.serial(
  'nodes that are away, silent or without a daemon are named, and catch up; one that opts out does not',
  async (t) => {
    const { world, cp1, w1, w2, w3, w4 } = await fakeCluster(t, 'w1', 'w2', 'w3', 'w4');
    const api = await cp1.api();
    w4.write({ '/etc/nodeboot/config.yaml': configText({ Nodeboot: { daemon: { rollouts: false } } }) });
    for (const machine of [cp1, w1, w2, w4]) await fake.startDaemon(t, machine);
    const { status } = fake.nodeIn(api, 'w1');
    fake.editNode(api, 'w1', AWAY);
    w2.stopDaemon();

    const line = rolloutOf(cp1, MAX_PODS);
    const { exitCode, stdout } = await cp1.cli(`nodeboot ${line}`);
    t.is(exitCode, 0);
    t.regex(
      stdout,
      /w2 +its daemon does not answer; .*\n +w3 +no daemon runs there; .*\n +w4 +it has opted out\n +w1 +it is away; /,
    );
    t.deepEqual([maxPodsOf(world), cp1.back ?? []], [[150, undefined, undefined, undefined, undefined], []]);
    t.false((await succeed(cp1, line)).changed);

    await editSettings(cp1, { maxPods: 160 }, 'kubelet-config');
    fake.editNode(api, 'w1', { status });
    for (const machine of [w2, w3]) await fake.startDaemon(t, machine);
    await pass(1000);
    t.deepEqual(cp1.back.toSorted(), ['w1', 'w2', 'w3']);
    await succeed(cp1, 'daemon catch-up');
    t.deepEqual([maxPodsOf(world), cp1.back, marksIn(api)], [[150, 160, 160, 160, undefined], [], []]);
  },
);

test.serial('settings that no node has tried are not stored', async (t) => {
  const { cp1 } = await fakeCluster(t);
  await assertRefused(t, cp1, rolloutOf(cp1, MAX_PODS), /No node could try the new kubelet-config/);
  await cp1.daemonPass();
  t.regex((await resultOf(cp1, rolloutOf(cp1, MAX_PODS))).error.message, /No node has taken the new kubelet-config/);
  t.is(settingsIn(await cp1.api(), 'kubelet-config').maxPods, undefined);
});

test.serial('a node takes no program from the cluster, and no update once it has opted out', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  await succeed(cp1, rolloutOf(cp1, MAX_PODS));
  const record = JSON.parse(api.get(fake.RECORD).data['rollout.json']);
  const before = w1.snapshot();
  async function forge(id, change) {
    const data = { 'rollout.json': JSON.stringify({ ...record, id, phase: 'running', change }) };
    api.put(configMap('nodeboot-rollout'), { ...api.get(fake.RECORD), data });
    fake.editNode(api, 'w1', { metadata: { labels: { [fake.UPDATE_LABEL]: `${id}.apply` } } });
    await pass(1000).then(w1.isIdle);
    return JSON.parse(fake.nodeIn(api, 'w1').metadata.annotations['nodeboot/rollout']);
  }
  t.regex(
    (await forge('00000001', { kubelet: { staticPodURL: 'https://pods.example' } })).error.message,
    /staticPodURL/,
  );
  t.is((await forge('00000002', { kubernetesVersion: '../../x' })).id, '00000001');
  t.deepEqual(w1.snapshot(), before);

  w1.write({ '/etc/nodeboot/config.yaml': configText({ Nodeboot: { daemon: { rollouts: false } } }) });
  t.is((await forge('00000003', { kubelet: { maxPods: 1 } })).id, '00000001');
  t.like(await w1.daemonPass(), { daemon: { turnWatch: undefined } });
  t.is(kubeletConfigOf(w1).maxPods, 150);
});

test.serial("a worker's daemon that is killed before any change of its update finishes it", async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  fake.editNode(api, 'w1', { metadata: { labels: { pool: 'a' } } });
  w1.stopDaemon();
  for (let moment = 0, struck = true; struck; moment++) {
    const running = succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 200 + moment } }, '-y -l pool=a'));
    await until(() => stepOf(api, 'w1') === 'prepare');
    await w1.daemonPass();
    await until(() => stepOf(api, 'w1') === 'apply');
    ({ struck } = await disturb(w1, 'kill', (_, index) => index === moment, w1.daemonPass));
    await w1.daemonPass();
    t.deepEqual(statesOf(await running), ['w1 done'], struck);
    t.deepEqual(
      [kubeletConfigOf(w1).maxPods, leftoversOf(w1), w1.tree()[NODE_UPDATE_FILE]],
      [200 + moment, [], undefined],
      struck,
    );
    t.deepEqual((await succeed(w1, 'status')).warnings, [], struck);
  }
});

test.serial('a command that was cut off does not go on after another has had the lease', async (t) => {
  const { cp1, api } = await rolloutCluster(t, 'w1');
  const running = resultOf(cp1, rolloutOf(cp1, MAX_PODS));
  await until(() => stepOf(api, 'cp1') === 'apply');
  const path = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeboot-rollout';
  api.put(path, { ...api.get(path), spec: { holderIdentity: '' } });
  t.like(await running, { error: { code: 'ROLLOUT_BUSY' } });
  t.is(settingsIn(api, 'kubelet-config').maxPods, undefined);
});
