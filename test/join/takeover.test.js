// The fixtures were written by release daf837d, running the commands below on the fake machines. Never write them again.
import test from 'ava';
import { leftoversOf } from '../helpers/disturb.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { loadFixture } from '../helpers/release-hosts.js';

const API_SERVER = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const STORED = ['/var/lib/nodeboot/state.json', '/var/lib/nodeboot/control-plane.json'];

const joinWorker = (w1) =>
  w1.join(
    { '--node-label': ['pool=web'], '--taint': ['pool=web:NoSchedule'], '--kubelet-arg': ['v=2'] },
    { KubeletConfiguration: { maxPods: 50 } },
  );

function init(cp1, ...flags) {
  const extraArgs = [{ name: 'audit-log-maxage', value: '7' }, ...flags.map((name) => ({ name, value: '3' }))];
  return cp1.init(
    { ...JOINABLE, '--pod-network-cidr': '10.244.0.0/16' },
    {
      ClusterConfiguration: { apiServer: { certSANs: ['extra.example'], extraArgs } },
      KubeProxyConfiguration: { mode: 'nftables' },
    },
  );
}

const alone = (t) => fakeWorld(t).machine('cp1');
const besideCluster = (name) => async (t) => (await fakeCluster(t)).world.machine(name);

/** By fixture: its machine, the command that gives it credentials and a cluster, and the fixture's own if that differs. */
const HOSTS = {
  worker: [besideCluster('w1'), joinWorker],
  'control-plane': [alone, init],
  'joined-control-plane': [besideCluster('cp2'), (cp2) => cp2.join(AS_CONTROL_PLANE)],
  'killed-join': [besideCluster('w1'), joinWorker],
  'killed-init': [alone, init],
  'killed-change': [alone, init, (cp1) => init(cp1, 'v')],
  'killed-bad-change': [alone, init, (cp1) => init(cp1, 'no-such-flag')],
};

async function hostOf(t, name) {
  const [make, first, command = first] = HOSTS[name];
  const machine = await make(t);
  await first(machine);
  const files = await loadFixture(machine, `daf837d/${name}`);
  return { machine, files, run: () => command(machine) };
}

const startsOf = ({ kubelet, podStarts }) => ({ kubelet: kubelet.starts, pods: [...podStarts] });

/** The paths of the values in `before` that `after` lacks. */
function lost(before, after, path = '') {
  if (Array.isArray(before))
    return before.flatMap((item, at) =>
      after?.some?.((other) => lost(item, other).length === 0) ? [] : `${path}/${at}`,
    );
  if (before?.constructor !== Object) return before === after ? [] : [path];
  return Object.keys(before).flatMap((key) => lost(before[key], after?.[key], `${path}/${key}`));
}

for (const name of Object.keys(HOSTS).filter((key) => key !== 'killed-bad-change')) {
  test.serial(`${name}: the same command restarts nothing, and loses nothing`, async (t) => {
    const { machine, files, run } = await hostOf(t, name);
    const starts = startsOf(machine);
    await run();
    await machine.world.settle();
    t.deepEqual(startsOf(machine), starts);
    t.deepEqual(leftoversOf(machine), []);
    t.like(await machine.status(), { drift: [], problems: [] });

    for (const [path, text] of Object.entries(files).filter(([path]) => !/\.nodeboot-|journal/.test(path))) {
      if (!STORED.includes(path)) t.is(machine.read(path), text, path);
      else {
        const gone = lost(JSON.parse(text), { ...JSON.parse(machine.read(path)), version: 1 });
        // The killed run had yet to upload its config.
        t.deepEqual(
          gone.filter((field) => name !== 'killed-change' || !field.endsWith('/kubeadm-config')),
          [],
          path,
        );
      }
    }
    t.false((await run()).changed);
  });
}

for (const name of ['worker', 'control-plane', 'joined-control-plane']) {
  test.serial(`${name}: status and the daemon find nothing to do, before any other command`, async (t) => {
    const { machine } = await hostOf(t, name);
    const starts = startsOf(machine);
    t.like(await machine.status(), { drift: [], problems: [] });
    t.like(await machine.daemonPass(), { changes: [], daemon: { phase: 'member', drift: [], problems: [] } });
    t.deepEqual(startsOf(machine), starts);
  });
}

test.serial("the release's manifest takes a new flag, and is not taken for an edit", async (t) => {
  const { machine } = await hostOf(t, 'control-plane');
  await init(machine, 'v');
  t.is(machine.pods.running('kube-apiserver').flag('v'), '3');
});

test.serial("an edit of the release's manifest is known for one", async (t) => {
  const { machine, run } = await hostOf(t, 'control-plane');
  machine.edit(API_SERVER, 'maxage=7', 'maxage=30');
  await machine.world.settle();
  await t.throwsAsync(run(), { code: 'MANIFEST_EDITED' });
});

test.serial("a bad change is undone from the release's journal and backups", async (t) => {
  const { machine, files, run } = await hostOf(t, 'killed-bad-change');
  const { starts } = machine.kubelet;
  t.like(await outcome(run()), { error: { code: 'CONTROL_PLANE_FAILED' } });
  const backups = Object.keys(files).filter((path) => path.includes('.nodeboot-'));
  t.is(backups.length, 3);
  for (const path of backups) t.is(machine.read(path.replace(/\/\.(.*)\.nodeboot-.*/, '/$1')), files[path], path);
  // This kubelet started beside the bad manifest, and so had never reached an API server.
  t.deepEqual([leftoversOf(machine), machine.kubelet.starts], [[], starts + 1]);
  t.truthy(await machine.api());
});

for (const name of ['worker', 'killed-change']) {
  test.serial(`${name}: reset removes all that the release left`, async (t) => {
    const { machine, files } = await hostOf(t, name);
    await machine.reset();
    t.deepEqual(
      Object.keys(machine.tree()).filter((path) => path in files),
      [],
    );
  });
}
