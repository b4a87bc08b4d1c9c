import test from 'ava';
import { argList } from '../helpers/config-text.js';
import {
  argsOf,
  etcdMembers,
  interrupt,
  kubeadm,
  processesOf,
  said,
  succeed,
  writeRichConfig,
} from '../helpers/control-plane-lab.js';
import { eventually, getNode, removeHosts, startHost, untilReady } from '../helpers/lab.js';
import {
  APPLY,
  NEW,
  OLD,
  allAt,
  editSettings,
  installKubelet,
  settledVersionsOf,
  stage,
  startWorkload,
  upgradeByKubeadm,
  versionsOf,
} from '../helpers/upgrade-lab.js';

test.afterEach.always(removeHosts);

async function oldCluster(version = OLD) {
  const cp = await startHost('cp', 10, { version, units: true });
  await succeed(cp, 'init --wait ready');
  return { cp, assertKept: await startWorkload(cp) };
}

test("kubeadm's cluster is upgraded with its patches and its worker", async (t) => {
  const cp = await startHost('cp', 10, { version: OLD, units: true });
  await kubeadm(cp, await writeRichConfig(cp, OLD));
  // The lab's images cannot be pulled. Without a record, the old flag could as well be an edit of the manifest.
  await cp.sh(
    'sed -i s/,AlwaysPullImages// /srv/cluster.yaml && kubeadm init phase upload-config kubeadm --config /srv/cluster.yaml',
  );
  t.like((await cp.nodeboot(`upgrade node --patches /srv/patches`)).json.error, { code: 'MANIFEST_EDITED' });
  await succeed(cp, 'upgrade node --patches /srv/patches --overwrite-edits');

  const w1 = await startHost('w1', 11, { version: OLD, units: true });
  await w1.sh(`echo ${cp.address} cp >>/etc/hosts`);
  await kubeadm(w1, `join ${argsOf(await cp.sh('kubeadm token create --print-join-command'))}`);
  await w1.sh("echo 'podPidsLimit: 999' >>/var/lib/kubelet/config.yaml");
  const assertKept = await startWorkload(cp, 'w1');
  for (const host of [cp, w1]) await stage(host);

  await succeed(cp, APPLY);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
  t.regex(await cp.sh('pgrep -a etcd'), /--log-level=warn/);
  for (const host of [cp, w1]) {
    await installKubelet(host);
    await succeed(host, 'upgrade node');
    await eventually(
      'the new kubelet',
      async () => (await getNode(cp, host.name)).status.nodeInfo.kubeletVersion === `v${NEW}`,
    );
    await untilReady(cp, host);
    t.deepEqual((await succeed(host, 'status')).problems, []);
  }
  t.is((await getNode(cp, 'cp')).status.capacity.pods, '77');
  t.regex(await w1.read('/var/lib/kubelet/config.yaml'), /^podPidsLimit: 999$/m);
  await assertKept(t);
  t.regex((await cp.nodeboot('rollback --yes --to 2')).stderr, /These kubelets are newer than v1\.33\.4/);
});

test('a cluster that only kubeadm has touched is upgraded, and has its own files again after a rollback', async (t) => {
  const cp = await startHost('cp', 10, { version: OLD, units: true });
  await kubeadm(cp, `init --kubernetes-version ${OLD}`);
  const [assertKept] = await Promise.all([startWorkload(cp), stage(cp)]);
  const files = () =>
    cp.sh(
      'md5sum /etc/kubernetes/*.conf /etc/kubernetes/manifests/kube-* /var/lib/kubelet/*.env /var/lib/kubelet/*.yaml; systemctl cat kubelet',
    );
  const before = await files();

  t.deepEqual((await succeed(cp, APPLY)).warnings, []);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
  await assertKept(t);
  await succeed(cp, 'rollback --yes');
  // No rollback takes away what guards etcd's data.
  const [rest, guard] = (await files()).split(/\n+# \S+\/10-nodeboot-mounts\.conf\n/);
  t.deepEqual([await versionsOf(cp), rest], [allAt(OLD), before]);
  t.regex(guard, /^RequiresMountsFor=\/var\/lib\/etcd$/m);
  await assertKept(t);
});

const MANIFESTS = '/etc/kubernetes/manifests';
const MOMENTS = {
  'after the snapshot': said('Saved and verified'),
  'while etcd is stopped': '! pgrep -x etcd >/dev/null',
  "at etcd's new manifest": `grep -q 3.6.5 ${MANIFESTS}/etcd.yaml`,
  "at the API server's new manifest": `grep -q ${NEW} ${MANIFESTS}/kube-apiserver.yaml`,
  'while the scheduler is stopped': `grep -q '^status' ${MANIFESTS}/kube-scheduler.yaml`,
  'at the commit': 'test -e /var/lib/nodeboot/generations/2.json',
};

for (const [moment, when] of Object.entries(MOMENTS)) {
  test(`an upgrade that is killed ${moment} is finished by the same command`, async (t) => {
    const { cp, assertKept } = await oldCluster();
    await stage(cp);
    t.is((await interrupt(cp, APPLY, when)).exitCode, 137);
    await eventually('the API server to come back by itself', () =>
      cp.kubectl('--request-timeout 2s get --raw /readyz'),
    );
    await succeed(cp, APPLY);
    t.deepEqual(await versionsOf(cp), allAt(NEW));
    await assertKept(t);
    t.deepEqual((await succeed(cp, 'status')).problems, []);
    await succeed(cp, 'rollback --yes');
    t.deepEqual(await versionsOf(cp), allAt(OLD));
  });
}

test('a flag that the new API server refuses is named before any change, or else undone with its own words', async (t) => {
  const { cp, assertKept } = await oldCluster();
  await stage(cp);
  await editSettings(cp, { apiServer: { extraArgs: argList({ 'feature-gates': 'PodDisruptionConditions=true' }) } });
  await succeed(cp, 'upgrade node');

  const named = await cp.nodeboot(APPLY);
  t.like(named, { exitCode: 3, json: { changed: false } });
  t.regex(named.json.error.message, /PodDisruptionConditions was removed in 1\.34/);
  const tried = await cp.nodeboot(`${APPLY} --ignore-preflight-errors RemovedSettings`);
  t.is(tried.exitCode, 6);
  t.regex(
    tried.json.error.message,
    /^kube-apiserver exited with code 1: .*unrecognized feature gate: PodDisruptionConditions/,
  );
  t.deepEqual(await settledVersionsOf(cp), allAt(OLD));
  await assertKept(t);

  await editSettings(cp, { apiServer: {} });
  await succeed(cp, APPLY);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
});

test('a cluster goes from 1.30 to 1.33, and kubeadm then takes it to 1.34', async (t) => {
  const { cp } = await oldCluster('1.30.3');
  for (const version of ['1.31.4', '1.32.3', OLD]) {
    await stage(cp, version);
    await succeed(cp, `upgrade apply ${version} --yes`);
    await installKubelet(cp);
    await succeed(cp, 'upgrade node');
    t.deepEqual([await versionsOf(cp), (await succeed(cp, 'status')).problems], [allAt(version), []]);
  }
  await stage(cp);
  await upgradeByKubeadm(cp);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
  t.is(await cp.kubectl('get secret kept -o name'), 'secret/kept');
});

test('a kubelet that was installed beforehand is restarted last, and the control plane is back on return', async (t) => {
  const { cp, assertKept } = await oldCluster();
  await stage(cp);
  await installKubelet(cp);
  // As on a busy host, it is slow to replace the pods.
  await cp.sh(
    "printf '[Service]\\nExecStartPre=/bin/sleep 20\\n' >/etc/systemd/system/kubelet.service.d/90-slow.conf && systemctl daemon-reload",
  );
  await succeed(cp, APPLY);
  const processes = await processesOf(cp);
  t.deepEqual(await versionsOf(cp), allAt(NEW));
  await cp.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout 120s');
  t.is(await processesOf(cp), processes);
  await assertKept(t);
});

test('a control plane that joins after a rollback takes the etcd that stayed', async (t) => {
  const cp1 = await startHost('cp1', 10, { version: OLD });
  const cp2 = await startHost('cp2', 11, { version: OLD });
  const made = await succeed(cp1, `init --control-plane-endpoint ${cp1.address}:6443 --upload-certs --wait ready`);
  for (const host of [cp1, cp2]) await stage(host);
  await succeed(cp1, APPLY);
  await succeed(cp1, 'rollback --yes');

  await succeed(cp2, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  t.regex(await cp2.read('/etc/kubernetes/manifests/etcd.yaml'), /image: \S+\/etcd:3\.6\./);
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2']);
  t.deepEqual((await succeed(cp2, 'status')).problems, []);
});
