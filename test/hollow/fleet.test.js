import test from 'ava';
import { cleanHollow } from '../../src/hollow/clean.ts';
import { hollow } from '../../src/hollow/hollow.ts';
import { parseFleetOptions } from '../../src/hollow/options.ts';
import { UPDATE_LABEL, announcementOf, reportOf } from '../../src/rollout/node-labels.ts';
import { resultOfFailure } from '../../src/engine/run.ts';
import { NodebootError } from '../../src/support/errors.ts';
import { LEASES, NODES, PODS, fakeCluster, until } from '../helpers/hollow-cluster.js';
import { podOf, running } from '../helpers/hollow-pods.js';

const PERIODS = { leaseRenewalMs: 30, statusCheckMs: 30, statusReportMs: 60_000, staticPodCheckMs: 30 };
const KUBECONFIG = JSON.stringify({ clusters: [{ cluster: { server: 'https://api' } }] });

const manifest = (image) =>
  JSON.stringify({
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web' },
    spec: { containers: [{ name: 'c', image }] },
  });

function contextFor(cluster, manifests = {}) {
  const controller = new AbortController();
  const warnings = [];
  const context = {
    signal: controller.signal,
    reporter: { step() {}, debug() {}, warn: (message) => warnings.push(message) },
    host: {
      target: {},
      files: {
        read: async (path) => (path === '/kubeconfig' ? KUBECONFIG : manifests[path.replace('/static/', '')]),
        stat: async (path) => ({ type: path === '/static' ? 'folder' : 'file' }),
        list: async () => Object.keys(manifests),
      },
    },
    connectHttp2: cluster.connect,
  };
  return { context, warnings, interrupt: () => controller.abort(new NodebootError('INTERRUPTED', 'Interrupted', '')) };
}

function start(t, { cluster = fakeCluster(), manifests, confirm = async () => {}, ...options } = {}) {
  const { context, warnings, interrupt } = contextFor(cluster, manifests);
  const fleet = parseFleetOptions({ nodes: '2', ...options });
  fleet.node.periods = PERIODS;
  let result;
  const joined = new Promise((resolve) => {
    const request = { fleet, credentials: '/kubeconfig', staticPodPath: manifests && '/static' };
    result = hollow(request, context, { confirm, progress() {}, joined: resolve, secondInterrupt() {} }).catch(
      (failure) => ({ ...resultOfFailure(failure), failure }),
    );
  });
  t.teardown(interrupt);
  return { cluster, warnings, joined, result, stop: () => (interrupt(), result) };
}

const conditionOf = (object, type) => object?.status?.conditions?.find((condition) => condition.type === type)?.status;
const onNode = (name, metadata, spec) => podOf(name, { nodeName: 'hollow-0', ...spec }, metadata);
const phaseOf = (cluster, name) => cluster.get(`${PODS}/${name}`)?.status?.phase;
const count = (cluster, start) => cluster.requests.filter((request) => request.startsWith(start)).length;
const hollowNode = (name, labels = { 'nodeboot/hollow': 'true' }, providerID = `kubemark://${name}`) => ({
  metadata: { name, labels },
  spec: { providerID, taints: [{ key: 'nodeboot/hollow', effect: 'NoSchedule' }] },
});

test('nodes register, renew their leases without writing their status, and are removed at a signal', async (t) => {
  const { cluster, joined, stop } = start(t);
  t.like(await joined, { nodes: { wanted: 2, ready: 2, schedulable: 2 }, stages: { ready: { count: 2 } } });
  t.like(cluster.get(`${NODES}/hollow-1`), {
    metadata: { labels: { 'node.kubernetes.io/exclude-from-external-load-balancers': 'true' } },
    spec: { providerID: 'kubemark://hollow-1', taints: [{ key: 'nodeboot/hollow', effect: 'NoSchedule' }] },
    status: { addresses: [{ address: '192.0.2.2' }], nodeInfo: { kubeletVersion: 'v1.34.3' } },
  });
  await until(() => count(cluster, `PUT ${LEASES}/hollow-1`) > 4);
  t.is(count(cluster, 'PATCH'), 0);
  const { cleanup, failure, api } = await stop();
  t.deepEqual([cleanup, failure, api.errors], [{ removed: 2, left: 0 }, undefined, []]);
  t.deepEqual([...cluster.names(NODES), ...cluster.names(LEASES)], []);
});

test('nothing is sent before the costs are accepted', async (t) => {
  const { cluster, result } = start(t, { confirm: (costs) => Promise.reject(new Error(costs.join('\n'))) });
  t.regex((await result).failure.message, /2 Nodes.*DaemonSet.*pod CIDR/s);
  t.deepEqual(cluster.requests, []);
});

test('--rate spaces the joins', async (t) => {
  const { timings } = await start(t, { nodes: '5', rate: '20' }).joined;
  t.true(timings.ready >= 195);
});

test('a real Node of the same name ends the run, and is neither changed nor removed', async (t) => {
  const cluster = fakeCluster();
  const real = cluster.add(NODES, hollowNode('hollow-1', undefined, 'aws:///i-1'));
  const lease = cluster.add(LEASES, { metadata: { name: 'hollow-1' } });
  const { failure } = await start(t, { cluster }).result;
  t.is(failure.code, 'NODE_NAME_IN_USE');
  t.deepEqual(cluster.names(NODES), ['hollow-1']);
  t.deepEqual([cluster.get(`${NODES}/hollow-1`), cluster.get(`${LEASES}/hollow-1`)], [real, lease]);
});

test('a hollow node of an earlier run is taken over with its pods, unless it lacks a taint', async (t) => {
  const cluster = fakeCluster();
  const { metadata } = cluster.add(NODES, hollowNode('hollow-0'));
  cluster.add(LEASES, { metadata: { name: 'hollow-0' } });
  cluster.add(PODS, onNode('p'));
  const first = start(t, { cluster });
  await until(() => phaseOf(cluster, 'p') === 'Running');
  t.is(cluster.get(`${NODES}/hollow-0`).metadata.uid, metadata.uid);
  t.deepEqual((await first.stop()).api.errors, []);

  cluster.add(NODES, hollowNode('hollow-0'));
  t.like(await start(t, { cluster, taint: ['a:NoExecute'] }).result, { failure: { code: 'NODE_TAINTS_MISSING' } });
});

test('a signal during the joins is a failure, and a Node whose creation was under way is still removed', async (t) => {
  const run = start(t);
  run.cluster.intercept = async (method) => {
    if (method !== 'POST') return;
    run.stop();
    await new Promise((resolve) => setTimeout(resolve, 20));
  };
  t.like(await run.result, { failure: { code: 'INTERRUPTED' }, cleanup: { left: 0 } });
  t.true(count(run.cluster, 'POST') > 0);
  t.deepEqual(run.cluster.names(NODES), []);
});

test('where Nodes may not be deleted, the leases go and the command is given', async (t) => {
  const { cluster, result } = start(t, { duration: '0' });
  cluster.intercept = (method, path) => (method === 'DELETE' && path.startsWith(NODES) ? [403, {}] : undefined);
  const command = 'nodeboot hollow clean --kubeconfig /kubeconfig --name-prefix hollow';
  t.deepEqual((await result).cleanup, { removed: 0, left: 2, command });
  t.deepEqual(cluster.names(LEASES), []);
});

test('a 429 is counted, and tried again no sooner than it asks', async (t) => {
  const { cluster, joined } = start(t, { nodes: '1' });
  cluster.intercept = (method) => (method === 'POST' && count(cluster, 'POST') === 1 ? [429, {}, '1'] : undefined);
  const { api, stages } = await joined;
  t.like(api.errors, [{ request: 'POST nodes', cause: '429', count: 1 }]);
  t.true(stages.register.min >= 999);
});

test('a slow server gets 64 renewals at a time from a shared identity, and the user is told', async (t) => {
  const { cluster, joined, warnings } = start(t, { nodes: '70' });
  await joined;
  const held = [];
  cluster.intercept = (method) => (method === 'PUT' ? new Promise((resolve) => held.push(resolve)) : undefined);
  await until(() => held.length >= 64);
  await new Promise((resolve) => setTimeout(resolve, 100));
  t.is(held.length, 64);
  cluster.intercept = () => undefined;
  for (const release of held) release();
  await until(() => warnings.length > 0);
  t.regex(warnings[0], /^Lease renewals are falling behind/);
});

test('after an outage the Node and its pods are Ready again, and what was missed is caught up', async (t) => {
  const { cluster, joined, stop } = start(t);
  await joined;
  cluster.add(PODS, onNode('stays'));
  cluster.add(PODS, onNode('goes', {}, { containers: [{ name: 'c', image: 'a', ports: [{ hostPort: 80 }] }] }));
  await until(() => phaseOf(cluster, 'stays') === 'Running' && phaseOf(cluster, 'goes') === 'Running');

  cluster.intercept = () => Promise.reject(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' }));
  cluster.cutWatches();
  cluster.patch(`${NODES}/hollow-0`, { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
  cluster.patch(`${PODS}/stays`, { status: { conditions: [{ type: 'Ready', status: 'False' }] } });
  cluster.remove(`${PODS}/goes`);
  cluster.add(PODS, onNode('new'));
  cluster.compact();
  const before = cluster.requests.length;
  await until(() => cluster.requests.length > before + 4);
  cluster.intercept = () => undefined;

  await until(() =>
    [`${NODES}/hollow-0`, `${PODS}/stays`, `${PODS}/new`].every(
      (path) => conditionOf(cluster.get(path), 'Ready') === 'True',
    ),
  );
  cluster.add(PODS, onNode('heir', {}, { containers: [{ name: 'c', image: 'a', ports: [{ hostPort: 80 }] }] }));
  await until(() => phaseOf(cluster, 'heir') === 'Running');
  t.like(await stop(), { nodes: { ready: 2, lapses: 1 }, api: { errors: [{ cause: 'API_UNREACHABLE' }] } });
});

test('OS and architecture labels are put back, other labels are not, and added capacity becomes allocatable', async (t) => {
  const { cluster, joined } = start(t, { nodeLabel: ['pool=a'] });
  await joined;
  const path = `${NODES}/hollow-0`;
  const labels = { 'kubernetes.io/os': 'plan9', 'kubernetes.io/arch': null, pool: 'b' };
  cluster.patch(path, { metadata: { labels }, status: { capacity: { 'example.com/gpu': '2' } } });
  await until(() => cluster.get(path).status.allocatable['example.com/gpu']);
  t.like(cluster.get(path).metadata.labels, { 'kubernetes.io/os': 'linux', 'kubernetes.io/arch': 'amd64', pool: 'b' });
});

test('with --network-delay a node is Ready only after it', async (t) => {
  const { stages } = await start(t, { networkDelay: '300ms' }).joined;
  t.true(stages.ready.min >= 299);
});

test('a deleted Node stays deleted, and the run ends with the last', async (t) => {
  const { cluster, joined, result } = start(t);
  await joined;
  for (const name of cluster.names(NODES)) cluster.remove(`${NODES}/${name}`);
  t.like(await result, { nodes: { ready: 0, deleted: 2, lapses: 0 }, failure: undefined });
  t.deepEqual(cluster.names(NODES), []);
});

test('a deleted pod gets its last status before it is removed', async (t) => {
  const { cluster, joined } = start(t);
  await joined;
  cluster.add(PODS, onNode('p', running('stop=50ms')));
  await until(() => phaseOf(cluster, 'p') === 'Running');
  let last;
  cluster.intercept = (method) => void (method === 'DELETE' && (last ??= phaseOf(cluster, 'p')));
  cluster.patch(`${PODS}/p`, { metadata: { deletionTimestamp: 'soon', deletionGracePeriodSeconds: 30 } });
  await until(() => !cluster.get(`${PODS}/p`));
  t.is(last, 'Succeeded');
  t.is(count(cluster, `PATCH ${PODS}/p`), 3);
});

test('a pod is still removed when the server at first claims not to know it', async (t) => {
  const { cluster, joined } = start(t);
  await joined;
  cluster.intercept = (method) => (method === 'DELETE' && count(cluster, 'DELETE') === 1 ? [404, {}] : undefined);
  cluster.add(PODS, onNode('p', { deletionTimestamp: 'soon' }));
  await until(() => !cluster.get(`${PODS}/p`));
  t.is(count(cluster, 'DELETE'), 2);
});

test('mirror pods are created, made again, replaced and removed with their manifest, and orphans go', async (t) => {
  const cluster = fakeCluster();
  cluster.add(PODS, onNode('orphan', { annotations: { 'kubernetes.io/config.mirror': 'old' } }));
  const manifests = { 'web.json': manifest('web:1'), '.web.json.swp': 'junk' };
  const { warnings } = start(t, { cluster, manifests, nodes: '1' });
  const path = `${PODS}/web-hollow-0`;
  const runs = (image) => until(() => cluster.get(path)?.status?.containerStatuses[0].imageID === image);

  await runs('web:1');
  t.deepEqual(cluster.names(PODS), ['web-hollow-0']);
  const { status, metadata } = cluster.remove(path);
  t.like(metadata.ownerReferences, [{ kind: 'Node', name: 'hollow-0' }]);
  await runs('web:1');
  t.deepEqual(cluster.get(path).status.containerStatuses, status.containerStatuses);

  manifests['web.json'] = 'kind: [';
  await until(() => warnings.length > 0);
  t.regex(warnings[0], /^\/static\/web.json is not a pod manifest/);
  t.is(phaseOf(cluster, 'web-hollow-0'), 'Running');

  manifests['web.json'] = manifest('web:2');
  await runs('web:2');
  delete manifests['web.json'];
  await until(() => !cluster.get(path));
});

test('a bad or repeated manifest is refused before anything is sent', async (t) => {
  for (const [manifests, message] of [
    [{ a: manifest(3) }, /spec\.containers\.0\.image/],
    [{ a: manifest('x'), b: manifest('y') }, /name the same pod/],
  ]) {
    const { cluster, result } = start(t, { manifests });
    const { failure } = await result;
    t.is(failure.code, 'CONFIG_INVALID');
    t.regex(failure.message, message);
    t.deepEqual(cluster.requests, []);
  }
});

test('clean removes only Nodes with both the label and the provider ID, and of those only the prefix that is named', async (t) => {
  const cluster = fakeCluster();
  const kept = [hollowNode('labelled-0', undefined, 'aws:///i-1'), hollowNode('kubemark-0', {})];
  for (const node of [...kept, hollowNode('a-0'), hollowNode('a-1-0')]) {
    cluster.add(NODES, node);
    cluster.add(LEASES, { metadata: { name: node.metadata.name } });
  }
  const clean = async (options) => {
    const { changes } = await cleanHollow(
      { kubeconfig: '/kubeconfig', ...options },
      contextFor(cluster).context,
      () => {},
    );
    return changes.map(({ target }) => target.replace('Node ', ''));
  };
  t.deepEqual(await clean({ dryRun: true }), ['a-0', 'a-1-0']);
  t.deepEqual(await clean({ namePrefix: 'a' }), ['a-0']);
  t.deepEqual(await clean(), ['a-1-0']);
  for (const path of [NODES, LEASES]) t.deepEqual(cluster.names(path), ['labelled-0', 'kubemark-0']);
});

test('a node is updated in a rollout: it asks for a drain, and then has the version and the number of pods', async (t) => {
  const { cluster, joined } = start(t, { kubeletVersion: '1.33.4', upgradeDelay: '1ms' });
  await joined;
  const pace = { maxUnavailable: '1', timeoutMs: 1, ignoredChecks: [], skipDrain: false, deleteEmptyDirData: false };
  const change = { kubernetesVersion: 'v1.34.3', kubelet: { maxPods: 7 } };
  const rollout = { version: 1, id: '0000000a', request: '', phase: 'running', startedAt: '', change, pace };
  for (const [name, data] of Object.entries({
    'nodeboot-rollout': { 'rollout.json': JSON.stringify(rollout) },
    'kubeadm-config': { ClusterConfiguration: '{}' },
    'kubelet-config': { kubelet: '{}' },
  }))
    cluster.add('/api/v1/namespaces/kube-system/configmaps', { metadata: { name }, data });
  const node = () => cluster.get(`${NODES}/hollow-0`);
  async function answerTo(step, state) {
    cluster.patch(`${NODES}/hollow-0`, { metadata: { labels: { [UPDATE_LABEL]: `${rollout.id}.${step}` } } });
    await until(() => reportOf(node(), rollout.id)?.state === state);
    return reportOf(node(), rollout.id);
  }

  t.like(announcementOf(node()), { takesPart: true, installs: true });
  t.like(await answerTo('prepare', 'prepared'), { drain: 'its kubelet goes to 1.34' });
  t.is(node().status.nodeInfo.kubeletVersion, 'v1.33.4');
  await answerTo('apply', 'done');
  t.like(node().status, {
    nodeInfo: { kubeletVersion: 'v1.34.3' },
    capacity: { pods: '7' },
    allocatable: { pods: '7' },
  });
  t.is(cluster.get(`${NODES}/hollow-1`).status.capacity.pods, '110');
});
