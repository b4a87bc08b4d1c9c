import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import test from 'ava';
import { inScratch, publishExecutable, userData } from '../helpers/image.js';
import {
  eventually,
  getNode,
  removeHosts,
  runPod,
  startKubeadmControlPlane,
  startMirror,
  startRegistry,
} from '../helpers/lab.js';
import { NAME, WAIT_MS, sh, untilReady, vm } from '../helpers/vm.js';

test.after.always(async () => {
  await vm(['down', NAME]);
  await removeHosts();
});

/** The lab cannot reach registry.k8s.io, so the image names the lab's registry. It also has the lab's CNI config. */
const bootStock = (text, registry) =>
  inScratch(async (folder) => {
    const hosts = join(folder, 'overlay/etc/containerd/certs.d/_default');
    await mkdir(hosts, { recursive: true });
    await writeFile(join(hosts, 'hosts.toml'), `server = "http://${registry}"\n`);
    await writeFile(join(folder, 'user-data'), text);
    await vm(['up', NAME, '20', join(folder, 'user-data')], { env: { STOCK: '1', OVERLAY: join(folder, 'overlay') } });
  });

test("a stock machine with QEMU's default CPU becomes a Ready node from user-data alone", async (t) => {
  await vm(['down', NAME]);
  const cp = await startKubeadmControlPlane('cp', 10);
  const { kubeletVersion } = (await getNode(cp, 'cp')).status.nodeInfo;
  const version = await cp.sh('kubeadm version -o short');
  const mirror = await startMirror(version.slice(1));
  const { url, sha256 } = await publishExecutable(mirror);
  const install = `--install --mirror ${mirror} --download ${url} --download-sha256 ${sha256} --timeout 15m`;
  await bootStock(await userData(`join ${cp.joinArgs.replaceAll(/\s+/g, ' ')} ${install}`), await startRegistry());

  const status = await sh('cloud-init status --wait || true');
  t.log(await sh('tail -n 25 /var/log/cloud-init-output.log; cat /proc/uptime'));
  t.regex(status, /status: done/);
  await untilReady(cp);
  t.is((await getNode(cp, NAME)).status.nodeInfo.kubeletVersion, kubeletVersion);
  t.is(await runPod(cp, NAME, 'echo hello'), 'hello');

  t.regex(await sh('cat /proc/cpuinfo'), /QEMU Virtual CPU/);
  t.is(await sh('stat -fc %T /sys/fs/cgroup'), 'cgroup2fs');
  for (const program of ['kubelet', 'containerd', 'runc'])
    t.regex(await sh(`realpath "$(command -v ${program})"`), /^\/opt\/nodeboot\//);
  // An emulated machine may take longer than status waits for the cluster.
  const report = await eventually('a healthy status', () => sh('nodeboot status -o json'), WAIT_MS);
  t.like(JSON.parse(report), { ok: true, drift: [] });
});
