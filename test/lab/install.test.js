import test from 'ava';
import { succeed } from '../helpers/control-plane-lab.js';
import { makeBundle, pinnedImages, softwareOf, untilKubeletIs } from '../helpers/install-lab.js';
import { kubeletPid } from '../helpers/lab-worker.js';
import { removeHosts, runPod, startHost, startMirror, startRegistry } from '../helpers/lab.js';
import { startDaemons } from '../helpers/rollout-lab.js';
import { NEW, OLD, startWorkload } from '../helpers/upgrade-lab.js';

test.before(async (t) => (t.context.mirror = await startMirror()));
test.after.always(removeHosts);

test('a stock host joins and runs a pod; a worker goes up a minor version and back, and its pod runs on', async (t) => {
  const [cp, w1] = await Promise.all([startHost('cp', 10), startHost('w1', 11, { stock: true })]);
  const { joinCommand } = await succeed(cp, 'init');
  const source = `--install --mirror ${t.context.mirror}`;
  const join = `${joinCommand.replace('nodeboot ', '')} ${source} --wait ready`;
  await startRegistry(w1);
  const stock = await softwareOf(w1);

  const { facts } = await succeed(w1, `${join} --containerd-version 2.1.9`);
  t.like(facts, { kubeletVersion: { value: NEW }, cgroupDriver: { value: 'systemd' } });
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
  t.false((await succeed(w1, join)).changed);

  await startDaemons(cp, w1);
  await cp.kubectl('delete pods --all');
  await succeed(cp, 'rollout --containerd-version 2.3.4 --selector kubernetes.io/hostname=w1 --yes');
  t.regex(await w1.sh('readlink /proc/$(pgrep -x containerd)/exe'), /\/2\.3\.4\//);
  await w1.sh('systemctl disable --now nodeboot && rm /etc/systemd/system/nodeboot.service');

  await succeed(w1, 'reset --force --uninstall');
  const left = (await softwareOf(w1)).split('\n').filter((line) => !stock.includes(line));
  t.deepEqual(
    left.filter((line) => /nodeboot|local|service/.test(line)),
    [],
  );
  t.is((await w1.attempt('pgrep containerd')).stdout, '');

  await cp.kubectl('delete node w1');
  await succeed(w1, `${join} --kubelet-version ${OLD}`);
  const assertKept = await startWorkload(cp, 'w1');
  await succeed(w1, `upgrade node ${source}`);
  await untilKubeletIs(cp, 'w1', NEW);
  await assertKept(t);

  t.regex((await w1.nodeboot('rollback --yes')).json.error.message, /^\[NodeDrained\] .* default\/stays$/);
  await succeed(w1, 'rollback --yes --ignore-preflight-errors NodeDrained');
  await untilKubeletIs(cp, 'w1', OLD);
  await assertKept(t);
  t.is(await w1.sh(`readlink /proc/${await kubeletPid(w1)}/exe`), `/opt/nodeboot/kubelet/${OLD}/kubelet`);
  t.deepEqual((await succeed(w1, 'status')).problems, []);
});

test('a stock host with no network becomes a cluster from a bundle that was made without root', async (t) => {
  await removeHosts();
  const [mirror, cp] = [await startMirror(NEW), await startHost('cp', 10, { stock: true })];
  const init = `init ${await makeBundle(cp, mirror, NEW)} --wait ready`;
  await cp.isolate();

  await succeed(cp, init);
  t.is(await runPod(cp, 'cp', 'echo hello'), 'hello');
  const pinned = await pinnedImages(cp);
  for (const image of [
    `registry.k8s.io/kube-apiserver:v${NEW}`,
    'registry.k8s.io/pause:3.10.1',
    'lab.invalid/busybox:1',
  ])
    t.true(pinned.includes(image), image);
  t.deepEqual(
    (await succeed(cp, init)).changes.filter(({ action }) => action !== 'create'),
    [],
  );
});
