import test from 'ava';
import { outputOf } from '../helpers/commands.js';
import { argList, configText } from '../helpers/config-text.js';
import { killWhen, leftoversOf } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE } from '../helpers/fake-control-plane.js';
import {
  API_SERVER,
  APPLY,
  COREDNS,
  KUBE_PROXY,
  NEW,
  OLD,
  asKubeadms,
  assertRefused,
  clusterVersions,
  configMap,
  containerOf,
  editSettings,
  manifest,
  oldCluster,
  outagesOf,
  resultOf,
  settingsIn,
  succeed,
  tagOf,
  tagsOf,
} from '../helpers/fake-upgrade.js';

const KUBELET_CONFIG = '/var/lib/kubelet/config.yaml';

test.serial('an upgrade takes one outage, and leaves nothing for a second one, init or status to find', async (t) => {
  const { cp1 } = await oldCluster(t);
  const certificate = cp1.read('/etc/kubernetes/pki/apiserver.crt');
  t.is((await outagesOf(cp1, () => succeed(cp1, APPLY))).length, 1);
  t.deepEqual(tagsOf(cp1), NEW);
  t.deepEqual(clusterVersions(await cp1.api()), ['v1.34.3', 'v1.34.3', 'v1.12.1']);
  t.not(cp1.read('/etc/kubernetes/pki/apiserver.crt'), certificate);

  for (const line of [APPLY, 'upgrade node']) t.deepEqual((await succeed(cp1, line)).changes, []);
  t.deepEqual((await cp1.init(JOINABLE)).changes, []);
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('a cluster goes from 1.30 to 1.37, one minor version at a time', async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.30.3' });
  for (let minor = 31; minor <= 37; minor++) {
    if (minor === 37) {
      await assertRefused(t, cp1, 'upgrade apply v1.37.1 -y', /1\.37 has no feature gate PublicKeysECDSA/);
      await editSettings(cp1, { featureGates: null });
    }
    await succeed(cp1, `upgrade apply v1.${minor}.1 -y`);
    cp1.kubeletVersion = `1.${minor}.1`;
    await (await cp1.context().host.initSystem()).restart();
    await cp1.world.settle();
    await succeed(cp1, 'upgrade node');
    t.deepEqual([tagOf(cp1, 'kube-scheduler'), (await cp1.status()).problems], [`v1.${minor}.1`, []]);
  }
  t.is(settingsIn(await cp1.api()).apiVersion, 'kubeadm.k8s.io/v1beta4');
  t.is(tagOf(cp1, 'etcd'), '3.7.0-0', 'by way of the minimum version');
});

test.serial('the add-ons wait for the last control plane, and a worker follows', async (t) => {
  const { cp1, cp2, w1 } = await oldCluster(t, { names: ['cp2', 'w1'] });
  t.deepEqual((await succeed(cp1, APPLY)).waitingFor, ['cp2']);
  t.deepEqual(clusterVersions(await cp1.api()), ['v1.34.3', 'v1.33.4', 'v1.12.0']);
  await assertRefused(
    t,
    cp1,
    'upgrade apply 1.35.0 -y',
    /more than one minor version from v1\.35\.0: cp2 \(v1\.33\.4\)/,
  );
  await assertRefused(t, w1, APPLY, /is for a control plane/);

  t.deepEqual((await succeed(cp2, 'upgrade node')).waitingFor, []);
  t.deepEqual(clusterVersions(await cp1.api()), ['v1.34.3', 'v1.34.3', 'v1.12.1']);
  w1.kubeletVersion = '1.34.3';
  await succeed(w1, 'upgrade node');
  t.regex(w1.kubeletProcess().args.join(' '), /pause:3\.10\.1/);
  for (const machine of [cp1, cp2, w1]) t.deepEqual((await machine.status()).problems, []);
});

for (const [title, names, lines, tags] of [
  ['an upgrade has held etcd back', ['cp2'], [APPLY], ['3.5.33-0', ...NEW.slice(1)]],
  ['a rollback has left etcd ahead', [], [APPLY, 'rollback --yes'], [NEW[0], ...OLD.slice(1)]],
]) {
  test.serial(`a control plane that joins when ${title} takes the members' version`, async (t) => {
    const { world, cp1 } = await oldCluster(t, { names });
    for (const line of lines) await succeed(cp1, line);
    const joiner = await world.machine('cp3', { kubeletVersion: '1.33.4' });
    await joiner.join(AS_CONTROL_PLANE);
    t.deepEqual(tagsOf(joiner), tags);
    t.false((await joiner.join(AS_CONTROL_PLANE)).changed);
  });
}

test.serial('plan, diff and a dry run change nothing, and plan has the findings of apply', async (t) => {
  const { cp1 } = await oldCluster(t);
  const before = cp1.snapshot();
  const plan = JSON.parse(await outputOf(cp1, 'kubeadm upgrade plan v1.34.3 -o json'));
  t.like(plan, { kind: 'UpgradePlan', apiVersion: 'output.kubeadm.k8s.io/v1alpha3' });
  t.deepEqual(plan.availableUpgrades[0].components.at(-1), {
    name: 'etcd',
    currentVersion: '3.5.21-0',
    newVersion: '3.6.5-0',
    nodeName: 'cp1',
  });
  t.regex(await outputOf(cp1, 'nodeboot upgrade plan'), /The cluster is at v1\.33\.4/);
  t.regex(
    await outputOf(cp1, 'nodeboot upgrade diff 1.34.3 -c 0'),
    /^@@.*\n- +image: \S+scheduler:v1\.33\.4\n\+ +image: \S+:v1\.34\.3\n@@/m,
  );
  const dry = await succeed(cp1, 'upgrade apply 1.34.3 --dry-run --print-config');
  t.regex(dry.diff, /^\+ +image: registry\.k8s\.io\/kube-proxy:v1\.34\.3$/m);
  t.notRegex(dry.diff, /PRIVATE KEY|client-key-data/);
  t.regex(dry.clusterConfiguration, /^kubernetesVersion: v1\.34\.3$/m);
  t.deepEqual((await succeed(cp1, 'upgrade plan 1.34.3')).checks, dry.checks);
  t.deepEqual(cp1.snapshot(), before);
  t.false(Object.keys(cp1.tree()).some((path) => path.includes('snapshots')));
});

test.serial('all that speaks against an upgrade is reported at once', async (t) => {
  const { cp1, cp2, world } = await oldCluster(t, {
    version: '1.32.3',
    names: ['cp2', 'cp3'],
    options: { '--ignore-preflight-errors': ['all'] },
  });
  cp1.edit(manifest('kube-scheduler'), '- --leader-elect=true', '- --leader-elect=true\n    - --profiling=false');
  await world.settle();
  await editSettings(cp1, { apiServer: { extraArgs: argList({ 'cloud-provider': 'external' }) } });
  cp2.isCutOff = true;
  cp1.disk.freeBytes = async () => 2 ** 20;
  cp1.pods.cri.hasImage = async (image) => !image.includes('scheduler');
  cp1.write({ '/srv/upgrade.yaml': configText({ Upgrade: { apply: { imagePullPolicy: 'Never' } } }) });
  const failed = ({ checks }) => checks.filter(({ outcome }) => outcome === 'fail').map(({ check }) => check);

  const refused = await assertRefused(
    t,
    cp1,
    'upgrade apply 1.33.4 -y --config /srv/upgrade.yaml',
    /cloud-provider was removed in 1\.33/,
  );
  t.deepEqual(failed(refused), ['EtcdHealth', 'RemovedSettings', 'Disk', 'ImagePull', 'StaticPodManifest']);
  const plan = await resultOf(cp1, 'upgrade plan 1.33.4');
  t.deepEqual([plan.exitCode, failed(plan)], [3, ['EtcdHealth', 'RemovedSettings', 'Disk', 'StaticPodManifest']]);
  t.regex(plan.warnings.join(), /will first pull \S+kube-scheduler:v1\.33\.4/);
});

test.serial('a version that is out of reach is refused, whatever is ignored', async (t) => {
  const { cp1 } = await oldCluster(t);
  const refusals = {
    '1.35.0 -f --ignore-preflight-errors all': /more than one minor version from v1\.33\.4/,
    '1.99.0 -f': /upgrades from 1\.30 to 1\.37/,
    '1.34.0-rc.1 -y': /is not a release/,
    '1.32.3 -y': /kubelets are newer than v1\.32\.3: cp1/,
    '1.34 -y': /a whole version/,
    '-y': /No version is given/,
  };
  for (const [words, message] of Object.entries(refusals))
    await assertRefused(t, cp1, `upgrade apply ${words}`, message);
  await succeed(cp1, 'upgrade plan 1.34.0-rc.1 --allow-release-candidate-upgrades');
});

test.serial("patches, a node's own settings and edits in the cluster survive without being named", async (t) => {
  const files = {
    '/srv/patches/kube-scheduler.yaml': 'metadata: { annotations: { patched: "yes" } }',
    '/srv/patches/corednsdeployment.yaml': 'spec: { minReadySeconds: 7 }',
    '/srv/patches/kubeletconfiguration.yaml': 'maxPods: 77',
  };
  const options = { '--patches': '/srv/patches', '--kubelet-arg': ['v=3'], '--node-label': ['pool=a'] };
  const { cp1 } = await oldCluster(t, { files, options });
  const api = await cp1.api();
  containerOf(api, COREDNS).resources.limits.memory = '1Gi';
  api.get(COREDNS).spec.replicas = 5;
  api.get(configMap('coredns')).data.Corefile += 'example.org:53 {\n    forward . 192.0.2.1\n}\n';
  api.delete(KUBE_PROXY);

  t.regex((await succeed(cp1, APPLY)).warnings.join(), /Corefile has been edited, and is kept/);
  t.regex(cp1.read(manifest('kube-scheduler')), /patched: "yes"/);
  t.regex(cp1.read(KUBELET_CONFIG), /^maxPods: 77$/m);
  t.true(cp1.kubeletProcess().args.includes('--v=3'));
  t.like(api.get(COREDNS).spec, { replicas: 5, minReadySeconds: 7 });
  t.like(containerOf(api, COREDNS), {
    image: 'registry.k8s.io/coredns/coredns:v1.12.1',
    resources: { limits: { memory: '1Gi' } },
  });
  t.regex(api.get(configMap('coredns')).data.Corefile, /example\.org/);
  t.is(api.get(KUBE_PROXY), undefined);
  t.deepEqual((await cp1.init({ ...JOINABLE, ...options })).changes, []);
});

test.serial('a Corefile that nobody has edited follows the version', async (t) => {
  const { cp1 } = await oldCluster(t, { version: '1.31.4' });
  await succeed(cp1, 'upgrade apply 1.32.3 -y');
  t.regex((await cp1.api()).get(configMap('coredns')).data.Corefile, /disable success/);
});

test.serial("upgrade node at the same version brings a node up to the cluster's settings", async (t) => {
  const { cp1, w1 } = await oldCluster(t, { names: ['w1'], documents: { KubeletConfiguration: { maxPods: 50 } } });
  await editSettings(cp1, { scheduler: { extraArgs: argList({ v: '4' }) }, apiServer: { certSANs: ['new.example'] } });
  await editSettings(cp1, { maxPods: 60 }, 'kubelet-config');
  cp1.podStarts.length = 0;
  for (const machine of [cp1, w1]) {
    await succeed(machine, 'upgrade node');
    t.regex(machine.read(KUBELET_CONFIG), /^maxPods: 60$/m);
    t.deepEqual((await machine.status()).problems, []);
  }
  t.deepEqual(cp1.podStarts, ['kube-apiserver', 'kube-scheduler']);
  t.is(cp1.pods.running('kube-scheduler').flag('v'), '4');
});

test.serial("a node of kubeadm's keeps its own kubelet settings, and patches that were named once", async (t) => {
  const { cp1 } = await oldCluster(t);
  asKubeadms(cp1, { maxPods: 77, clusterDomain: 'own.example', resolvConf: '/etc/resolv.conf' });
  await editSettings(cp1, { apiServer: { extraArgs: argList({ v: '2' }) } });
  cp1.write({ '/srv/patches/etcd.yaml': 'metadata: { annotations: { patched: "yes" } }' });

  t.regex((await succeed(cp1, 'upgrade diff 1.34.3 --patches /srv/patches')).diff, /^\+ +patched: "yes"/m);
  const { warnings } = await succeed(cp1, `${APPLY} --patches /srv/patches`);
  t.regex(warnings.join(), /clusterDomain in \S+ gives way to the cluster's/);
  await succeed(cp1, 'upgrade apply 1.34.4 -y');
  t.regex(cp1.read(KUBELET_CONFIG), /^maxPods: 77$/m);
  t.regex(cp1.read(manifest('etcd')), /patched: "yes"/);
  t.is(cp1.pods.running('kube-apiserver').flag('v'), '2');
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial("kubeadm's options and UpgradeConfiguration leave etcd, the certificates and phases out", async (t) => {
  const { cp1 } = await oldCluster(t);
  const certificate = cp1.read('/etc/kubernetes/pki/apiserver.crt');
  cp1.write({
    '/srv/upgrade.yaml': configText({
      Upgrade: { apply: { kubernetesVersion: 'v1.34.0', forceUpgrade: true, skipPhases: ['addon/coredns'] } },
    }),
  });
  const output = await outputOf(
    cp1,
    'kubeadm --v=6 upgrade apply v1.34.3 --config=/srv/upgrade.yaml --etcd-upgrade=false --certificate-renewal=false',
  );
  t.regex(output, /SUCCESS!.*"v1\.34\.3"/);
  t.deepEqual(tagsOf(cp1), [OLD[0], ...NEW.slice(1)]);
  t.is(cp1.read('/etc/kubernetes/pki/apiserver.crt'), certificate);
  t.deepEqual(clusterVersions(await cp1.api()), ['v1.34.3', 'v1.34.3', 'v1.12.0']);
  t.deepEqual((await cp1.status()).problems, []);
});

test.serial('the phases, one by one, make the same upgrade', async (t) => {
  const { cp1 } = await oldCluster(t);
  const api = await cp1.api();
  const binding = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/kubeadm:kubelet-bootstrap';
  api.delete(binding);
  const phase = async (name) => (await succeed(cp1, `upgrade apply phase ${name} 1.34.3`)).changed;
  t.deepEqual([await phase('preflight'), await phase('addon all'), tagsOf(cp1)], [false, false, OLD]);
  await phase('control-plane');
  t.deepEqual([tagsOf(cp1), clusterVersions(api)], [NEW, ['v1.33.4', 'v1.33.4', 'v1.12.0']]);
  for (const name of ['upload-config all', 'kubelet-config', 'bootstrap-token', 'addon all', 'post-upgrade'])
    await phase(name);
  t.deepEqual(clusterVersions(api), ['v1.34.3', 'v1.34.3', 'v1.12.1']);
  t.truthy(api.get(binding));
  t.deepEqual((await succeed(cp1, APPLY)).changes, []);
  t.is((await succeed(cp1, 'upgrade apply phase addon all')).to, 'v1.34.3');
});

test.serial('a snapshot that is cut short stops the upgrade', async (t) => {
  const { cp1 } = await oldCluster(t);
  cp1.pods.running('etcd').cluster.cutsSnapshots = true;
  await assertRefused(t, cp1, APPLY, /No snapshot of etcd was taken.*does not match its checksum/);
  t.deepEqual(await cp1.disk.list('/var/lib/nodeboot/snapshots'), []);
});

test.serial('an etcd that does not start is put back, with its own last line', async (t) => {
  const { cp1 } = await oldCluster(t);
  const before = cp1.snapshot();
  cp1.podError = (name, words) =>
    name === 'etcd' && words.join().includes('feature-gates') && 'panic: too many learners';
  const { exitCode, error } = await resultOf(cp1, APPLY);
  t.is(exitCode, 6);
  t.regex(error.message, /^etcd exited with code 1: panic: too many learners$/);
  await cp1.world.settle();
  t.deepEqual(cp1.snapshot(), before);
});

test.serial('a run that is killed while the API server is stopped leaves it to come back by itself', async (t) => {
  const { cp1 } = await oldCluster(t);
  let writes = 0;
  await killWhen(
    cp1,
    (change) => change === `files write ${manifest('etcd')}` && ++writes === 2,
    () => cp1.cli(`nodeboot ${APPLY}`),
  );
  t.is(await cp1.api(), undefined);
  await pass(15_000);
  t.deepEqual(tagsOf(cp1), OLD);

  await assertRefused(t, cp1, 'rollback -y', /'nodeboot upgrade apply' was interrupted/);
  await succeed(cp1, APPLY);
  t.deepEqual([tagsOf(cp1), leftoversOf(cp1)], [NEW, []]);
  t.notRegex(cp1.read(API_SERVER), /status/);
});

test.serial('an etcd that a killed run has replaced gets the certificates of the run that finishes it', async (t) => {
  const { cp1 } = await oldCluster(t);
  await killWhen(
    cp1,
    (change) => change.includes('written/etc/kubernetes/manifests/etcd'),
    () => cp1.cli(`nodeboot ${APPLY}`),
  );
  await pass(15_000);
  await succeed(cp1, APPLY);
  t.deepEqual([tagsOf(cp1), (await cp1.status()).problems], [NEW, []]);
});

test.serial(
  "a killed upgrade of kubeadm's node is undone by the same command when the API server never starts",
  async (t) => {
    const { cp1 } = await oldCluster(t);
    asKubeadms(cp1);
    cp1.podError = (name) => name === 'kube-apiserver' && cp1.read(API_SERVER).includes('v1.34.3') && 'Error: no';
    await killWhen(
      cp1,
      (change) => change.includes('written/etc/kubernetes/manifests/kube-apiserver'),
      () => cp1.cli(`nodeboot ${APPLY}`),
    );
    await pass(70_000);
    t.regex((await resultOf(cp1, APPLY)).error.message, /^kube-apiserver exited with code 1: Error: no/);
    await cp1.world.settle();
    t.deepEqual(tagsOf(cp1), [NEW[0], ...OLD.slice(1)]);
  },
);

test.serial("a kubeconfig that names its certificate's file is left as it is", async (t) => {
  const { cp1 } = await oldCluster(t);
  const path = '/etc/kubernetes/admin.conf';
  const [line, data] = /client-certificate-data: (.*)/.exec(cp1.read(path));
  cp1.write({ '/srv/admin.crt': atob(data) });
  cp1.edit(path, line, 'client-certificate: /srv/admin.crt');
  const text = cp1.read(path);
  await succeed(cp1, APPLY);
  t.deepEqual([tagsOf(cp1), cp1.read(path)], [NEW, text]);
});

test.serial(
  'the pods that a new kubelet replaces are waited for, though they first find their ports taken',
  async (t) => {
    const { cp1 } = await oldCluster(t);
    cp1.kubeletVersion = '1.34.3';
    const { pid } = cp1.kubelet;
    const failed = new Set();
    cp1.podError = (name) =>
      cp1.kubelet.pid !== pid && !failed.has(name) && failed.add(name) && 'Error: bind: address already in use';
    await succeed(cp1, APPLY);
    t.is(failed.size, 4);
    t.deepEqual([tagsOf(cp1), !!(await cp1.api())], [NEW, true]);
  },
);

test.serial('the old pods are not taken for the new ones while a slow kubelet has yet to replace them', async (t) => {
  const { cp1 } = await oldCluster(t);
  cp1.kubeletVersion = '1.34.3';
  const { sync } = cp1.pods;
  let dueAt;
  cp1.pods.sync = async (nodeName, isNew) => {
    if (isNew) dueAt = Date.now() + 40_000;
    if (Date.now() < dueAt) return;
    cp1.pods.sync = dueAt ? sync : cp1.pods.sync;
    await sync(nodeName, !!dueAt);
  };
  await succeed(cp1, APPLY);
  const fresh = cp1.pods.containers().filter((container) => container.createdAt >= dueAt && container.isUp());
  t.is(fresh.length, 4);
});

test.serial("a profile's flag stays for as long as the kubelet that takes it", async (t) => {
  const { cp1 } = await oldCluster(t, { options: { '--profile': 'kops' } });
  const hasFlag = () => cp1.kubeletProcess().args.includes('--register-schedulable=true');
  t.regex((await succeed(cp1, APPLY)).warnings.join(), /--register-schedulable was removed in 1\.34/);
  t.true(hasFlag());
  cp1.kubeletVersion = '1.34.3';
  await succeed(cp1, 'upgrade node');
  t.false(hasFlag());
});
