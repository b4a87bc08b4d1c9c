import test from 'ava';
import { runningPod } from '../../src/control-plane/pods.render.ts';
import { resource } from '../../src/registry/kinds.ts';
import { readExistingNode } from '../../src/state/existing-node.observe.ts';
import { disturb, killWhen } from '../helpers/disturb.js';
import { converge } from '../helpers/engine.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { CONTAINERD_SOCKET } from '../helpers/fake-host.js';
import { succeed } from '../helpers/fake-upgrade.js';

const MANIFEST = '/etc/kubernetes/manifests/balancer.yaml';
const JOURNAL = '/var/lib/nodeboot/journal.json';

/** Converges on a pod that is no component. Its data folder looks like etcd's, and must not be treated so. */
function runBalancer(machine, flag, dataDir = '/var/lib/balancer') {
  const container = {
    name: 'balancer',
    image: 'balancer:1',
    command: ['balancer', flag, '--data-dir=/data'],
    volumeMounts: [{ name: 'data', mountPath: '/data' }],
  };
  const spec = { containers: [container], volumes: [{ name: 'data', hostPath: { path: dataDir } }] };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'balancer', namespace: 'kube-system' }, spec };
  const target = { component: 'balancer', socket: `unix://${CONTAINERD_SOCKET}` };
  return machine.run((context) =>
    converge(context, [
      resource('static-pod', MANIFEST, { ...target, pod, nodeName: context.host.system.hostname() }),
      ...runningPod(target, '', [MANIFEST], true),
    ]),
  );
}

const flagOf = (machine) => machine.pods.running('balancer')?.words[1];

for (const name of ['w1', 'cp1']) {
  test.serial(`on ${name}, a pod of any name is created and changed without the control planes' lock`, async (t) => {
    const { [name]: machine } = await fakeCluster(t, 'w1');
    const starts = machine.podStarts.length;
    t.like(await runBalancer(machine, '--port=1'), { changes: [{ action: 'write', target: MANIFEST }] });
    t.is(flagOf(machine), '--port=1');
    t.like(await runBalancer(machine, '--port=1'), { changed: false });

    const change = () => runBalancer(machine, '--port=2', '/var/lib/other');
    const { changes } = await disturb(machine, 'fail', () => false, change);
    t.is(flagOf(machine), '--port=2');
    t.false(changes.some((call) => call.startsWith('api')));
    t.deepEqual(new Set(machine.podStarts.slice(starts)), new Set(['balancer']));
  });
}

test.serial('a worker with a static pod is still a worker', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  await runBalancer(w1, '--port=1');
  t.like(await readExistingNode(w1.disk), { role: 'worker' });
  await succeed(w1, 'status');
  t.like(await w1.join(), { changed: false });
  t.false('/var/lib/nodeboot/data.json' in w1.tree());
  t.like(await w1.reset(), { backup: undefined, warnings: [] });
  t.is(flagOf(w1), undefined);
});

test.serial('a pod that fails is taken away, or put back as it was', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  w1.write({ '/var/lib/balancer/state': 'mine' });
  const failure = { message: /^balancer exited .* unknown flag/, hint: /the settings of balancer/ };
  for (const flag of [undefined, '--port=1']) {
    if (flag) await runBalancer(w1, flag);
    await w1.world.settle();
    const before = w1.snapshot();
    const error = await t.throwsAsync(runBalancer(w1, '--no-such=1'), { message: failure.message });
    t.regex(error.hint, failure.hint);
    await w1.world.settle();
    t.deepEqual(w1.snapshot(), before);
    t.is(flagOf(w1), flag);
  }
});

test.serial('a change that is killed while the pod is down is finished by the next run', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  await runBalancer(w1, '--port=1');
  let writes = 0;
  // The first write is the temporary manifest's.
  const isSecondWrite = (change) => change === `files write ${MANIFEST}` && ++writes === 2;
  await killWhen(w1, isSecondWrite, () => runBalancer(w1, '--port=2'));
  t.like(
    JSON.parse(w1.read(JOURNAL)).entries.find(({ kind }) => kind === 'static-pod'),
    { target: 'balancer' },
  );
  await runBalancer(w1, '--port=2');
  t.is(flagOf(w1), '--port=2');
  t.false(JOURNAL in w1.tree());
});

test.serial('an edit of its manifest is not lost', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  await runBalancer(w1, '--port=1');
  w1.edit(MANIFEST, '--port=1', '--port=9');
  const { hint } = await t.throwsAsync(runBalancer(w1, '--port=2'), { code: 'MANIFEST_EDITED' });
  t.regex(hint, /^To replace the manifest/);
});

test.serial('a rollback waits for the earlier pod, and an earlier generation takes the pod away', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  await runBalancer(w1, '--port=1');
  await runBalancer(w1, '--port=2');
  t.like(await succeed(w1, 'rollback --yes'), { warnings: [] });
  t.is(flagOf(w1), '--port=1');
  await succeed(w1, 'rollback --to 2 --yes');
  await w1.world.settle();
  t.deepEqual([flagOf(w1), MANIFEST in w1.tree()], [undefined, false]);
});
