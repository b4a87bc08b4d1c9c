// Nineteen ways in which upgrades have failed, by public reports about kubeadm. Each title says what nodeboot does.
import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { parseYamlFields } from '../../src/support/yaml.ts';
import { argList } from '../helpers/config-text.js';
import { disturb } from '../helpers/disturb.js';
import { stamp } from '../helpers/fake-clock.js';
import {
  API_SERVER,
  APPLY,
  COREDNS,
  NEW,
  OLD,
  assertRefused,
  configMap,
  containerOf,
  during,
  editSettings,
  manifest,
  oldCluster,
  resultOf,
  succeed,
  tagOf,
  tagsOf,
} from '../helpers/fake-upgrade.js';
import { fakeWorld } from '../helpers/fake-control-plane.js';

const SNAPSHOTS = '/var/lib/nodeboot/snapshots';
const etcdSettings = (local) => ({ etcd: { local } });

// Reported: the pod's hash never changes, since the manifest means the same.
test.serial('a manifest that differs only in form is not waited for', async (t) => {
  const { cp1 } = await oldCluster(t);
  const path = manifest('kube-scheduler');
  cp1.write({ [path]: JSON.stringify(parseYamlFields(cp1.read(path))) });
  t.deepEqual((await succeed(cp1, 'upgrade apply 1.33.4 -y')).changes, []);
});

// Reported: the wait for etcd needs the API server.
test.serial('etcd is checked without the API server, which is away meanwhile', async (t) => {
  const { cp1 } = await oldCluster(t);
  cp1.podStarts.length = 0;
  cp1.kubeletIsMute = true;
  await succeed(cp1, APPLY);
  t.deepEqual(cp1.podStarts.slice(0, 2), ['etcd', 'kube-apiserver']);
});

// Reported: a copy such as `etcd.yaml.backup` keeps the old pod running.
test.serial('a second manifest of a component is refused', async (t) => {
  const { cp1 } = await oldCluster(t);
  cp1.write({ [`${manifest('etcd')}.backup`]: cp1.read(manifest('etcd')) });
  await assertRefused(t, cp1, APPLY, /etcd\.yaml\.backup is a second manifest of etcd/);
});

// Reported: edits by hand vanish.
test.serial('an edit by hand stops the upgrade, or is replaced on request and kept', async (t) => {
  const { cp1, world } = await oldCluster(t);
  cp1.edit(API_SERVER, '- --allow-privileged=true', '- --allow-privileged=true\n    - --audit-log-maxage=9');
  await world.settle();
  const { error } = await assertRefused(t, cp1, `${APPLY} --ignore-preflight-errors all`, /was edited by hand/);
  t.like(error, { code: 'MANIFEST_EDITED' });
  t.regex(error.hint, /name: audit-log-maxage/);
  await succeed(cp1, `${APPLY} --overwrite-edits`);
  t.regex(cp1.read(`/var/lib/nodeboot/replaced${API_SERVER}`), /audit-log-maxage=9/);
});

// Reported: the API server exits on a removed gate or flag.
test.serial('a removed gate or flag is named in each source, and one that no table has is undone', async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.32.3' });
  cp1.write({
    '/srv/patches/kube-apiserver+json.yaml':
      '[{ op: add, path: /spec/containers/0/command/-, value: --cloud-config=/etc/kubernetes/pki/a }]',
  });
  await editSettings(cp1, { scheduler: { extraArgs: argList({ 'feature-gates': 'AppArmor=true' }) } });
  for (const name of ['kube-proxy', 'kubelet-config'])
    await editSettings(cp1, { featureGates: { CPUManager: true } }, name);
  const { checks } = await assertRefused(t, cp1, 'upgrade apply 1.33.4 -y --patches /srv/patches', /RemovedSettings/);
  t.deepEqual(
    checks.filter(({ outcome }) => outcome === 'fail').map(({ message }) => message),
    [
      'kube-apiserver: --cloud-config was removed in 1.33 (from a patch)',
      'kube-scheduler: the feature gate AppArmor was removed in 1.33 (from its extraArgs)',
      'kube-proxy: the feature gate CPUManager was removed in 1.33 (from the ConfigMap kube-proxy)',
      'kubelet: the feature gate CPUManager was removed in 1.33 (from the ConfigMap kubelet-config)',
    ],
  );

  await editSettings(cp1, { apiServer: { extraArgs: argList({ 'no-such-flag': '1' }) } });
  const before = cp1.snapshot();
  const { error } = await resultOf(cp1, 'upgrade apply 1.33.4 -y --ignore-preflight-errors RemovedSettings');
  t.regex(error.message, /^kube-apiserver exited with code 1: .*unknown flag: --no-such-flag$/);
  await cp1.world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

// Reported: kubelet 1.35 exits on `--pod-infra-container-image`.
test.serial("the next kubelet's dropped flag leaves the env file, and is named in KUBELET_EXTRA_ARGS", async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.34.3' });
  cp1.write({ '/etc/default/kubelet': 'KUBELET_EXTRA_ARGS=--pod-infra-container-image=a/pause:1\n' });
  await assertRefused(
    t,
    cp1,
    'upgrade apply 1.35.0 -y',
    /^\S+ kubelet: --pod-infra-container-image was removed in 1\.35 \(from \/etc\/default\/kubelet\)$/,
  );
  cp1.remove('/etc/default/kubelet');
  await succeed(cp1, 'upgrade apply 1.35.0 -y');
  t.notRegex(cp1.read('/var/lib/kubelet/kubeadm-flags.env'), /pod-infra/);
  t.deepEqual((await cp1.status()).problems, []);
});

// Reported: kubelet 1.35 exits on cgroup v1.
test.serial('cgroup v1 is checked for the new version', async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.34.3' });
  cp1.remove('/sys/fs/cgroup/cgroup.controllers');
  cp1.write({
    '/proc/cgroups': 'cpu cpuset memory pids cpuacct devices freezer'.replaceAll(/(\w+) ?/g, '$1\t1\t1\t1\n'),
  });
  await assertRefused(t, cp1, 'upgrade apply 1.35.0 -y', /cgroup v1, on which kubelet 1\.35\.0 exits/);
});

// Reported: `logs` and `exec` are forbidden.
test.serial("the kubelet client's binding is made before its certificate loses its group", async (t) => {
  const { cp1 } = await oldCluster(t);
  (await cp1.api()).delete('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:apiserver-kubelet-client');
  const path = '/etc/kubernetes/pki/apiserver-kubelet-client.crt';
  const { changes } = await disturb(
    cp1,
    'fail',
    () => false,
    () => succeed(cp1, 'upgrade apply 1.34.8 -y'),
  );
  t.deepEqual(
    changes
      .filter((change) => change.endsWith('/clusterrolebindings') || change === `files write ${path}`)
      .map((change) => change.split(' ')[0]),
    ['api', 'files'],
  );
  t.is(new X509Certificate(cp1.read(path)).subject, 'CN=kube-apiserver-kubelet-client');
});

// Reported: etcd 3.6 exits with too many learners.
test.serial('etcd goes to 3.6 by way of the minimum version', async (t) => {
  const { cp1, cp2 } = await oldCluster(t, { names: ['cp2'] });
  cp1.pullError = 'no route to host';
  t.regex(
    (await succeed(cp1, APPLY)).warnings.join(),
    /every member must run 3\.5\.32 or later, and cp1 runs 3\.5\.21, cp2 runs 3\.5\.21, so etcd stays on 3\.5\.21-0/,
  );
  cp1.pullError = undefined;
  await editSettings(cp1, etcdSettings({ imageTag: '3.6.5-0' }));
  await assertRefused(t, cp1, 'upgrade node', /every member must run 3\.5\.32/);

  await editSettings(cp1, etcdSettings({ imageTag: null }));
  for (const expected of ['3.5.33-0', '3.6.5-0']) {
    for (const machine of [cp1, cp2]) await succeed(machine, 'upgrade node');
    t.deepEqual([tagOf(cp1, 'etcd'), tagOf(cp2, 'etcd')], [expected, expected]);
  }
});

test.serial('a new cluster of 1.33 starts on an etcd that can go to 3.6', async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1', { kubeletVersion: '1.33.4' });
  await cp1.init();
  t.is(tagOf(cp1, 'etcd'), '3.5.33-0');
});

// Reported: etcd gets another version's flags.
test.serial("etcd's flags follow its image", async (t) => {
  const { cp1 } = await oldCluster(t, { documents: { ClusterConfiguration: etcdSettings({ imageTag: '3.5.24-0' }) } });
  await succeed(cp1, APPLY);
  t.notRegex(cp1.read(manifest('etcd')), /--feature-gates/);
  await editSettings(cp1, etcdSettings({ extraArgs: argList({ 'watch-progress-notify-interval': '5s' }) }));
  await assertRefused(t, cp1, 'upgrade node', /--watch-progress-notify-interval is no flag of 3\.5\.24-0/);
});

// Reported: the copy of etcd's folder fails.
test.serial("the backup is a snapshot through etcd's API, which only root can read", async (t) => {
  const { cp1 } = await oldCluster(t);
  const { target } = (await succeed(cp1, APPLY)).changes.find(({ action }) => action === 'snapshot');
  t.regex(cp1.read(target), /configmaps\/kubeadm-config/);
  t.deepEqual([(await cp1.disk.stat(target)).mode, (await cp1.disk.stat(SNAPSHOTS)).mode], [0o600, 0o700]);
});

// Reported: `cluster cannot be downgraded`.
test.serial('an etcd that has served is never taken back to a version that refuses its data', async (t) => {
  const { cp1 } = await oldCluster(t);
  await editSettings(cp1, { scheduler: { extraArgs: argList({ 'no-such-flag': '1' }) } });
  const { exitCode, error } = await resultOf(cp1, APPLY);
  t.is(exitCode, 6);
  t.regex(error.message, /^kube-scheduler exited .*\nThe change is undone, but etcd stays on 3\.6\.5-0 with its data/);
  await cp1.world.settle();
  t.deepEqual(tagsOf(cp1), [NEW[0], ...OLD.slice(1)]);
  await editSettings(cp1, { scheduler: { extraArgs: null } });
  t.deepEqual((await cp1.status()).problems, []);
});

// Reported: old backups fill the disk.
test.serial('snapshots need free space, and three are kept', async (t) => {
  const { cp1 } = await oldCluster(t);
  for (const level of ['info', 'warn', 'error', 'debug']) {
    await editSettings(cp1, etcdSettings({ extraArgs: argList({ 'log-level': level }) }));
    await succeed(cp1, 'upgrade node');
  }
  t.is((await cp1.disk.list(SNAPSHOTS)).length, 3);
  cp1.disk.freeBytes = async () => 100 * 2 ** 20;
  await assertRefused(t, cp1, APPLY, /A snapshot of etcd needs 256 MiB in \S+, and 100 MiB are free/);
});

// Reported: requests stall while etcd restarts.
test.serial('one of several API servers is drained before its etcd stops', async (t) => {
  const { cp1 } = await oldCluster(t, { names: ['cp2', 'cp3'] });
  const [apiServer, etcd] = ['kube-apiserver', 'etcd'].map(cp1.pods.running);
  let drainedFrom;
  await during(
    () => succeed(cp1, `${APPLY} --ignore-preflight-errors EtcdVersion`),
    () => (drainedFrom ??= apiServer.isUp() ? undefined : Date.now()),
  );
  t.true(apiServer.finishedAt - drainedFrom > 9000);
  t.true(etcd.finishedAt > apiServer.finishedAt);
});

// Reported: the health check's Job is not scheduled.
test.serial('no check waits for a pod to be scheduled', async (t) => {
  const { cp1 } = await oldCluster(t);
  const { changes } = await disturb(
    cp1,
    'fail',
    () => false,
    () => succeed(cp1, APPLY),
  );
  t.deepEqual(
    changes.filter((change) => change.startsWith('api call POST') && !/\/v3\/|leases|configmaps/.test(change)),
    [],
  );
  t.deepEqual(tagsOf(cp1), NEW);
});

// Reported: CoreDNS blocks the upgrade.
test.serial('a CoreDNS of another make stays with its Corefile, and blocks nothing', async (t) => {
  const { cp1 } = await oldCluster(t);
  const api = await cp1.api();
  containerOf(api, COREDNS).image = 'registry.example/dns:with-plugins';
  api.get(configMap('coredns')).data.Corefile = '.:53 {\n    own_plugin\n}\n';
  const before = [api.get(COREDNS), api.get(configMap('coredns'))];
  t.regex((await succeed(cp1, APPLY)).warnings.join(), /CoreDNS stays on registry\.example\/dns:with-plugins/);
  t.deepEqual([api.get(COREDNS), api.get(configMap('coredns'))], before);
});

// Reported: some certificates are not renewed.
test.serial('a certificate near its end is renewed though no manifest changes', async (t) => {
  const { cp1, world } = await oldCluster(t, {
    documents: { ClusterConfiguration: { certificateValidityPeriod: '20m' } },
  });
  t.deepEqual((await succeed(cp1, 'upgrade node')).changes, []);
  for (const until = stamp() + 13 * 60_000; Date.now() < until;) await world.settle();
  const written = (await succeed(cp1, 'upgrade node')).changes.map(({ target }) => target);
  for (const name of ['pki/etcd/peer.crt', 'pki/apiserver.crt', 'scheduler.conf', 'admin.conf'])
    t.true(written.includes(`/etc/kubernetes/${name}`), name);
});

// Reported: a new kubelet meets an old API server.
test.serial('no new kubelet meets an older API server', async (t) => {
  const { cp1, w1 } = await oldCluster(t, { version: '1.32.3', names: ['cp2', 'w1'] });
  t.regex(cp1.read('/etc/kubernetes/kubelet.conf'), /server: https:\/\/api\.example/);
  cp1.kubeletVersion = w1.kubeletVersion = '1.33.4';
  const { changes } = await disturb(
    cp1,
    'fail',
    () => false,
    () => succeed(cp1, 'upgrade apply 1.33.4 -y'),
  );
  t.true(changes.indexOf('service restart kubelet') > changes.lastIndexOf(`files write ${API_SERVER}`));
  t.regex(cp1.read('/etc/kubernetes/kubelet.conf'), /server: https:\/\/10\.0\.0\.11:6443/);
  t.deepEqual((await cp1.status()).problems, []);
  await assertRefused(
    t,
    w1,
    'upgrade node',
    /Kubelet 1\.33\.4 is newer than https:\/\/10\.0\.0\.12:6443 \(v1\.32\.3\)/,
  );
});

// Reported: the pause image is collected.
test.serial('a pause image that is gone is pulled first, and one that is not pinned is named', async (t) => {
  const { cp1 } = await oldCluster(t);
  const pulls = [];
  cp1.runtimeConfig = { sandboxImage: 'registry.example/pause:3.8' };
  Object.assign(cp1.pods.cri, {
    hasImage: async (image) => !image.includes('pause') || pulls.length > 0,
    pullImage: async (image) => void pulls.push([image, tagOf(cp1, 'etcd')]),
    isPinned: async () => false,
  });
  await succeed(cp1, APPLY);
  t.deepEqual(pulls, [['registry.example/pause:3.8', OLD[0]]]);
  t.regex(
    (await succeed(cp1, 'upgrade plan')).warnings.join(),
    /pause:3\.8 is not pinned.*io\.cri-containerd\.pinned=pinned/,
  );
});
