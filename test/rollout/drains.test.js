// Rollouts that drain, those of a version among them, on fake machines.
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { ENDPOINT } from '../helpers/fake-control-plane.js';
import { fakeMirror } from '../helpers/fake-mirror.js';
import * as fake from '../helpers/fake-rollout.js';
import { stockMachine } from '../helpers/fake-stock.js';
import { NEW, assertRefused, clusterVersions, oldCluster, resultOf, succeed, tagsOf } from '../helpers/fake-upgrade.js';
import { withWebhook } from '../helpers/fake-webhook.js';

const { addPod, marksIn, podsIn, rolloutCluster, rolloutOf, statesOf, until } = fake;
const PLACING = { Kubelet: { topologyManagerPolicy: 'best-effort' } };

async function installedWorker(world, mirror, more = '') {
  const w1 = await stockMachine(world, 'w1', mirror);
  const [pin] = world.joinOptions()['--discovery-token-ca-cert-hash'];
  await succeed(w1, `join ${ENDPOINT} --token ${TOKEN} --discovery-token-ca-cert-hash ${pin} --install${more}`);
  return w1;
}

test.serial('a node is drained only if its pods would not all have room, and keeps a cordon that it had', async (t) => {
  const { cp1, api } = await rolloutCluster(t, 'w1', 'w2', 'w3');
  const big = { containers: [{ name: 'main', resources: { requests: { memory: '5Gi' } } }] };
  addPod(api, 'small', 'w1');
  for (const name of ['w2', 'w3']) addPod(api, `big-${name}`, name, big);
  addPod(api, 'agent', 'w2', { owner: 'DaemonSet' });
  fake.editNode(api, 'w3', { spec: { unschedulable: true } });

  const line = rolloutOf(cp1, { Kubelet: { systemReserved: { memory: '4Gi' } } });
  const reason = 'its pods ask for more memory than would be left';
  t.deepEqual(
    (await succeed(cp1, `${line} --dry-run`)).nodes.map(({ drain }) => drain),
    [undefined, undefined, reason, reason],
  );
  await succeed(cp1, line);
  t.deepEqual([podsIn(api), marksIn(api)], [['small', 'agent'], ['w3 cordoned']]);
});

test.serial('a pod without a controller stops the plan and the update by name, and --force evicts it', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  addPod(api, 'web', 'w1');
  addPod(api, 'bare', 'w1', { owner: '' });
  await assertRefused(t, cp1, rolloutOf(cp1, PLACING), /no controller to make them again: default\/bare/);

  api.delete('/api/v1/namespaces/default/pods/bare');
  const addAtCordon = (_, { object }) => {
    if (!object?.spec?.unschedulable) return;
    api.events.off('change', addAtCordon);
    addPod(api, 'late', 'w1', { owner: '' });
  };
  api.events.on('change', addAtCordon);
  const { starts } = w1.kubelet;
  const { exitCode, error } = await resultOf(cp1, rolloutOf(cp1, PLACING));
  t.regex(`${exitCode} ${error.message} ${error.hint}`, /^4 w1 cannot be drained: .*: default\/late .*--force/);
  t.deepEqual([podsIn(api), marksIn(api), w1.kubelet.starts], [['web', 'late'], [], starts]);

  await succeed(cp1, rolloutOf(cp1, PLACING, '--yes --force'));
  t.deepEqual([podsIn(api), marksIn(api)], [[], []]);
});

test.serial('a pod that tolerates the cordon and comes back is evicted once', async (t) => {
  const { cp1, api } = await rolloutCluster(t, 'w1');
  let evictions = 0;
  const comeBack = () => addPod(api, 'stubborn', 'w1', { tolerations: [{ operator: 'Exists' }] });
  comeBack();
  api.events.on('change', (path, { type }) => {
    if (type === 'DELETED' && path.endsWith('/stubborn')) (evictions++, queueMicrotask(comeBack));
  });
  t.deepEqual(statesOf(await succeed(cp1, rolloutOf(cp1, PLACING))), ['cp1 done', 'w1 done']);
  t.deepEqual([evictions, podsIn(api), marksIn(api)], [1, ['stubborn'], []]);
});

test.serial("a webhook's bare 429 holds up no other pod, and the node is uncordoned at the timeout", async (t) => {
  const { cp1, api } = await rolloutCluster(t, 'w1');
  for (const name of ['vm', 'web']) addPod(api, name, 'w1');
  const message = 'admission webhook "vm.example" denied the request: it is being moved';
  withWebhook(cp1, ({ path }) => path.endsWith('/vm/eviction') && [429, message]);
  const { error } = await resultOf(cp1, rolloutOf(cp1, PLACING, '--yes --timeout 30s'));
  t.regex(`${error.code} ${error.message}`, /^DRAIN_BLOCKED .*default\/vm may not be evicted.*"vm.example"/);
  t.deepEqual([podsIn(api), marksIn(api)], [['vm'], []]);
});

test.serial('a budget is waited for and named, and emptyDir data goes only on request', async (t) => {
  const { cp1, w1, api } = await rolloutCluster(t, 'w1');
  addPod(api, 'web', 'w1', { volumes: [{ name: 'cache', emptyDir: {} }] });
  fake.setBudget(api, 0);
  await assertRefused(t, cp1, rolloutOf(cp1, PLACING), /would lose their emptyDir volumes: default\/web/);

  const [line, starts] = [rolloutOf(cp1, PLACING, '--yes --delete-emptydir-data --timeout 30s'), w1.kubelet.starts];
  const { exitCode, error, warnings } = await resultOf(cp1, line);
  t.regex(warnings[0], /PodDisruptionBudgets allow no eviction now: default\/web/);
  t.regex(
    `${exitCode} ${error.message}`,
    /^4 w1 cannot be drained: default\/web may not be evicted. The disruption budget web needs/,
  );
  t.deepEqual([podsIn(api), marksIn(api), w1.kubelet.starts], [['web'], [], starts]);

  const running = succeed(cp1, line);
  await until(() => marksIn(api).includes('w1 cordoned'));
  fake.setBudget(api, 1);
  t.deepEqual([statesOf(await running), podsIn(api), marksIn(api)], [['cp1 current', 'w1 done'], [], []]);

  addPod(api, 'stays', 'w1');
  await succeed(cp1, rolloutOf(cp1, { Kubelet: { topologyManagerPolicy: 'none' } }, '--yes --skip-drain'));
  t.deepEqual(podsIn(api), ['stays']);
});

test.serial("a version goes to every control plane first, and to kubelets from each node's own source", async (t) => {
  const [cluster, mirror] = [await oldCluster(t, { names: ['cp2', 'w2'] }), await fakeMirror()];
  const { world, cp1, cp2 } = cluster;
  const w1 = await installedWorker(world, mirror);
  await cp1.daemonPass();
  await assertRefused(
    t,
    cp1,
    'rollout 1.34.3 --yes',
    /cp2 must run v1.34.3 before any worker does, and no daemon runs there/,
  );

  const { api } = await fake.withDaemons(t, cluster);
  addPod(api, 'web', 'w1');
  addPod(api, 'other', 'w2');
  t.like((await succeed(cp1, 'rollout 1.34.3 --dry-run')).nodes, [
    { restarts: ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'], drain: undefined },
    { name: 'cp2' },
    { restarts: ['kubelet'], drain: 'its kubelet goes to 1.34' },
    { state: 'skipped', detail: 'its kubelet stays at v1.33.4: it has no source for another' },
  ]);

  // A node that cannot download is neither drained nor changed.
  const get = mirror.get;
  mirror.get = async () => ({ status: 404, body: [] });
  const { error } = await resultOf(cp1, 'rollout 1.34.3 --yes');
  t.regex(`${error.message} ${error.hint}`, /w1: .*kube.* 1\.34\.3[^]*Nothing was changed there/);
  for (const cp of [cp1, cp2]) t.deepEqual(tagsOf(cp).slice(1), NEW.slice(1));
  t.deepEqual(podsIn(api), ['web', 'other']);

  mirror.get = get;
  await succeed(cp2, 'rollout v1.34.3 --yes');
  t.deepEqual([w1.kubeletVersion, podsIn(api), marksIn(api)], ['1.34.3', ['other'], []]);
  t.deepEqual(clusterVersions(api).slice(0, 2), ['v1.34.3', 'v1.34.3']);
  t.false((await succeed(cp1, 'rollout 1.34.3 --yes')).changed);
});

test.serial('a node that has missed a version still gets it after a later rollout of settings', async (t) => {
  const { world, cp1 } = await oldCluster(t);
  const w1 = await installedWorker(world, await fakeMirror());
  await fake.startDaemon(t, cp1);
  await succeed(cp1, 'rollout 1.34.3 --yes');
  t.deepEqual(statesOf(await succeed(cp1, rolloutOf(cp1, { Kubelet: { maxPods: 150 } }))), ['cp1 done', 'w1 behind']);
  t.false((await succeed(cp1, 'rollout --yes')).changed);

  await fake.startDaemon(t, w1);
  await succeed(cp1, 'daemon catch-up');
  t.deepEqual([w1.kubeletVersion, fake.kubeletConfigOf(w1).maxPods], ['1.34.3', 150]);
});

test.serial("a mirror's login is not remembered, and /etc/nodeboot says where a kubelet comes from", async (t) => {
  const [{ world, cp1 }, mirror] = [await oldCluster(t), await fakeMirror()];
  const [{ get }, hosts] = [mirror, new Set()];
  mirror.get = (url) => (hosts.add(new URL(url).host), get(`https:/${new URL(url).pathname}`));
  const w1 = await installedWorker(world, mirror, ' --mirror https://me:secret@first.example');
  t.false(Object.values(w1.tree()).some((text) => text.includes('me:secret')));
  await fake.withDaemons(t, { world, cp1 });
  t.deepEqual(statesOf(await succeed(cp1, 'rollout 1.34.3 --yes')), ['cp1 done', 'w1 skipped']);

  w1.write({ '/etc/nodeboot/config.yaml': configText({ Nodeboot: { mirror: 'https://second.example' } }) });
  await w1.daemonPass();
  hosts.clear();
  await succeed(cp1, 'rollout 1.34.3 --yes');
  t.deepEqual([w1.kubeletVersion, [...hosts]], ['1.34.3', ['second.example']]);
});
