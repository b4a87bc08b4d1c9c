// One cluster of stock hosts goes through all of these, in this order.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { create } from '../helpers/hollow-workloads.js';
import { kubeletPid } from '../helpers/lab-worker.js';
import { eventually, removeHosts, startMirror } from '../helpers/lab.js';
import * as lab from '../helpers/rollout-lab.js';
import { NEW, OLD, allAt, settledVersionsOf } from '../helpers/upgrade-lab.js';

const { maxPodsOf, nodesOf, rolloutOf, storedKubeletConfig } = lab;
const statesOf = ({ nodes }) => nodes.map(({ state }) => state);
const cordonedOf = async (cp) =>
  (await nodesOf(cp)).flatMap(({ metadata, spec }) => (spec.unschedulable ? metadata.name : []));

test.before(async (t) =>
  Object.assign(t.context, await lab.startCluster({ mirror: await startMirror(), version: OLD })),
);
test.after.always(removeHosts);

test.afterEach(async (t) => {
  for (const host of t.context.hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'));
});

test('an idle daemon has one watch', async (t) => {
  const { cp, hosts } = t.context;
  const watches = async (scope = '') => {
    const lines = (await cp.kubectl('get --raw /metrics')).match(/^apiserver_longrunning_requests\{.*verb="WATCH".*/gm);
    return lines
      .filter((line) => line.includes(`resource="nodes",scope="${scope}`))
      .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  };
  const systemctl = (verb) => Promise.all(hosts.map((host) => host.sh(`systemctl ${verb} nodeboot`)));
  await systemctl('stop');
  t.teardown(() => systemctl('start'));
  // The cluster is new, and kube-proxy is the last to begin a watch.
  await eventually('the watches of the kubelets and kube-proxy', async () => (await watches('resource')) === 6);
  const others = await watches();

  await systemctl('start');
  for (const host of hosts) {
    const pid = await host.sh('systemctl show -P MainPID nodeboot');
    await eventually('one connection', async () => (await host.sh(`ss -Htnp | grep -c pid=${pid},`)) === '1');
  }
  t.true(await eventually('one more watch for each node', async () => (await watches()) === others + 3));
});

test('a flag of the API server changes, and no kubelet restarts', async (t) => {
  const { cp, hosts } = t.context;
  const before = await Promise.all(hosts.map(kubeletPid));
  const rollout = await rolloutOf(cp, { Cluster: { apiServer: { extraArgs: argList({ 'event-ttl': '2h' }) } } });
  t.like(await succeed(cp, `${rollout} --dry-run`), { nodes: [{ restarts: ['kube-apiserver'] }] });
  t.deepEqual(statesOf(await succeed(cp, rollout)), ['done', 'current', 'current']);
  t.regex(await cp.sh('pgrep -a ^kube-apiserver'), /--event-ttl=2h/);
  t.regex(await cp.kubectl('-n kube-system get cm kubeadm-config -o yaml'), /event-ttl/);
  t.deepEqual(await Promise.all(hosts.map(kubeletPid)), before);
});

test('a setting that kills the kubelet stops at the first node, which comes back', async (t) => {
  const { cp, w1, w2 } = t.context;
  const [stored, config] = [await storedKubeletConfig(cp), await cp.read('/var/lib/kubelet/config.yaml')];
  const others = await Promise.all([w1, w2].map(kubeletPid));
  // The kubelet's validation takes it, and the kubelet then exits as it sets up its cgroups.
  const Kubelet = { enforceNodeAllocatable: ['pods', 'kube-reserved'], kubeReservedCgroup: '/no-such.slice' };
  const { exitCode, json } = await cp.nodeboot(await rolloutOf(cp, { Kubelet }));
  t.like(
    { exitCode, ...json },
    { exitCode: 6, rollout: { phase: 'failed', failure: { nodeName: 'cp', code: 'KUBELET_EXITED' } } },
  );
  t.regex(json.error.message, /no-such/);
  t.deepEqual(statesOf(json), ['failed', 'waiting', 'waiting']);
  t.deepEqual([await storedKubeletConfig(cp), await cp.read('/var/lib/kubelet/config.yaml')], [stored, config]);
  t.deepEqual(await Promise.all([w1, w2].map(kubeletPid)), others);
});

test('a killed rollout is finished by the same command', async (t) => {
  const { cp } = t.context;
  const rollout = await rolloutOf(cp, { Kubelet: { maxPods: 120 } });
  await interrupt(cp, rollout, said('w1: applying'));
  const { rollout: paused } = await succeed(cp, 'rollout status');
  t.is(paused.phase, 'paused');
  t.notRegex(await storedKubeletConfig(cp), /maxPods/);
  t.like((await cp.nodeboot(`rollout ${NEW} --yes`)).json, { error: { code: 'ROLLOUT_BUSY' } });

  t.like(await succeed(cp, rollout), { rollout: { id: paused.id, phase: 'done' } });
  t.deepEqual(await maxPodsOf(cp), [120, 120, 120]);
});

test('a node that loses power in its update finishes it, and one without its daemon catches up', async (t) => {
  const { cp, w1, w2 } = t.context;
  await w2.sh('systemctl stop nodeboot');
  const running = succeed(cp, await rolloutOf(cp, { Kubelet: { maxPods: 130 } }));
  await eventually("w1's update", () => w1.sh('grep -q "maxPods: 130" /var/lib/kubelet/config.yaml && echo yes'));
  await w1.reboot();
  t.deepEqual(statesOf(await running), ['done', 'done', 'behind']);
  t.deepEqual(await maxPodsOf(cp), [130, 130, 120]);

  await w2.sh('systemctl start nodeboot');
  await eventually('w2 to catch up', async () =>
    statesOf(await succeed(cp, 'rollout status')).every((state) => state === 'done'),
  );
  t.deepEqual(await maxPodsOf(cp), [130, 130, 130]);
});

const labels = { app: 'web' };
const WEB = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata: { name: 'web' },
  spec: {
    replicas: 4,
    selector: { matchLabels: labels },
    template: {
      metadata: { labels },
      spec: {
        terminationGracePeriodSeconds: 1,
        containers: [{ name: 'main', image: 'lab.invalid/busybox:1', command: ['sleep', '9999'] }],
      },
    },
  },
};
const setBudget = (cp, minAvailable) =>
  cp.kubectl(`patch pdb web --type merge -p '${JSON.stringify({ spec: { minAvailable } })}'`);

test('a budget that blocks a drain is named, and the node is uncordoned', async (t) => {
  const { cp } = t.context;
  await create(cp, WEB);
  await cp.kubectl('create pdb web --selector app=web --min-available 4');
  await cp.kubectl('rollout status deployment/web --timeout 2m');
  const rollout = await rolloutOf(cp, { Kubelet: { topologyManagerPolicy: 'best-effort' } });
  const { exitCode, json } = await cp.nodeboot(`${rollout} --selector kubernetes.io/hostname=w1 --timeout 20s`);
  t.like({ exitCode, ...json }, { exitCode: 4, error: { code: 'DRAIN_BLOCKED' } });
  t.regex(json.error.message, /^w1 cannot be drained: default\/web-.* disruption budget web needs 4 healthy pods/);
  t.deepEqual(await cordonedOf(cp), []);
});

test(`${OLD} goes to ${NEW}, kubelets included, and a Deployment never falls below its budget`, async (t) => {
  const { cp } = t.context;
  await setBudget(cp, 3);
  await cp.kubectl('cordon cp');
  const before = await cp.kubectl('get pods -l app=web -o name');
  // By the runtimes' own word, which holds while the API server is away too.
  const count = (host) => host.sh('pgrep -cfx "sleep 9999" || true').then(Number);
  const counts = [];
  let isOver = false;
  const running = succeed(cp, `rollout ${NEW} --yes`).finally(() => (isOver = true));
  const watched = (async () => {
    // Once the control plane is done, so that the watch is not cut off.
    await eventually(
      'the first worker',
      async () => isOver || (await nodesOf(cp))[1].metadata.labels[lab.UPDATE_LABEL],
      600_000,
    );
    return lab.watching(cp, 'deployment web', ['.status.availableReplicas'], () => running);
  })();
  while (!isOver) counts.push((await count(t.context.w1)) + (await count(t.context.w2)));
  const { result, events } = await watched;

  t.deepEqual(statesOf(result), ['done', 'done', 'done']);
  t.is(Math.min(...events.map(Number)), 3);
  t.true(Math.min(...counts) >= 3, `${Math.min(...counts)} of ${counts.length} counts`);
  const after = (await cp.kubectl('get pods -l app=web -o name')).split('\n');
  t.deepEqual(
    after.filter((pod) => before.includes(pod)),
    [],
    'every pod was evicted',
  );
  t.deepEqual(await settledVersionsOf(cp), allAt(NEW));
  t.deepEqual(
    (await nodesOf(cp)).map(({ status }) => status.nodeInfo.kubeletVersion),
    Array(3).fill(`v${NEW}`),
  );
  t.deepEqual(await cordonedOf(cp), ['cp'], "an administrator's cordon stays");
  t.false((await succeed(cp, `rollout ${NEW} --yes`)).changed);
});
