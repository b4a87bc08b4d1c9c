import test from 'ava';
import { pass } from '../helpers/fake-clock.js';
import { ENDPOINT, JOINABLE, fakeCluster, fakeWorld, outcome } from '../helpers/fake-control-plane.js';

const manifest = (name) => `/etc/kubernetes/manifests/${name}.yaml`;
const configMap = (name, namespace = 'kube-system') => `/api/v1/namespaces/${namespace}/configmaps/${name}`;
const KUBE_PROXY = '/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy';
const targets = (changes) => changes.map(({ target }) => target);
const serviceOf = (machine) => machine.context().host.initSystem();

const DRIFTS = {
  'a deleted manifest': [manifest('kube-scheduler')],
  'a deleted certificate': ['/etc/kubernetes/pki/front-proxy-client.crt', '/etc/kubernetes/pki/front-proxy-client.key'],
  'a deleted kubeconfig': ['/etc/kubernetes/scheduler.conf'],
  "a deleted file of the kubelet's": ['/var/lib/kubelet/config.yaml'],
};

for (const [title, paths] of Object.entries(DRIFTS)) {
  test.serial(`status, the dry run and init agree on ${title}`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    for (const path of paths) cp1.remove(path);
    const before = cp1.snapshot().files;
    const files = (changes) =>
      targets(changes)
        .filter((target) => target.startsWith('/'))
        .sort();
    const { error, drift } = await outcome(cp1.status());
    t.deepEqual([error?.code, files(drift)], ['UNHEALTHY', paths]);
    t.deepEqual(files((await cp1.init({ ...JOINABLE, '--dry-run': true })).changes), paths);
    t.deepEqual(cp1.snapshot().files, before);
    t.deepEqual(files((await cp1.init(JOINABLE)).changes), paths);
    t.like(await cp1.status(), { drift: [], problems: [] });
  });
}

for (const name of ['cp1', 'cp2']) {
  test.serial(`status names an edited manifest on ${name}, and the daemon reports it and leaves it`, async (t) => {
    const { world, [name]: machine } = await fakeCluster(t, 'cp2');
    machine.edit(manifest('kube-scheduler'), '--leader-elect=true', '--leader-elect=false');
    await world.settle();
    const before = machine.snapshot();
    t.true(targets((await outcome(machine.status())).drift).includes(manifest('kube-scheduler')));
    t.true(targets((await outcome(machine.daemonPass())).daemon.drift).includes(manifest('kube-scheduler')));
    t.deepEqual(machine.snapshot(), before);
  });
}

test.serial("a dry run's diff names the SANs that change, and shows no key", async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({ '--apiserver-cert-extra-sans': ['kept.example'] });
  const before = cp1.snapshot();
  const { diff, changes } = await cp1.init({
    '--apiserver-cert-extra-sans': ['kept.example,new.example'],
    '--dry-run': true,
  });
  t.true(targets(changes).includes('/etc/kubernetes/pki/apiserver.crt'));
  const ofCertificate = diff.slice(diff.indexOf('apiserver.crt')).split(/\n--- /)[0];
  t.regex(ofCertificate, /^\+.*new\.example/m);
  t.notRegex(diff, /BEGIN (CERTIFICATE|.*PRIVATE KEY)/);
  t.deepEqual(cp1.snapshot(), before);
});

for (const means of ['its config', 'kubectl']) {
  test.serial(`a new endpoint changes only the address, and kube-proxy keeps a mode set by ${means}`, async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1');
    await cp1.init({}, { KubeProxyConfiguration: means === 'its config' && { mode: 'nftables' } });
    const store = await cp1.api();
    const { data } = store.get(configMap('kube-proxy'));
    data['config.conf'] = data['config.conf'].replace(/^mode: .*/m, 'mode: nftables');
    const config = data['config.conf'];

    await cp1.init({ '--control-plane-endpoint': ENDPOINT }, { ClusterConfiguration: false });
    t.is(store.get(configMap('kube-proxy')).data['config.conf'], config);
    t.true(store.get(configMap('kube-proxy')).data['kubeconfig.conf'].includes(ENDPOINT));
    t.true(store.get(configMap('cluster-info', 'kube-public')).data.kubeconfig.includes(ENDPOINT));
    t.true(store.get(configMap('kubeadm-config')).data.ClusterConfiguration.includes(ENDPOINT));
    t.deepEqual((await cp1.status()).problems, []);
  });
}

test.serial('a new endpoint stands in every kubeconfig where a new cluster would have it', async (t) => {
  const servers = (machine) =>
    ['admin', 'super-admin', 'kubelet', 'controller-manager', 'scheduler'].map(
      (name) => `${name} ${/server: (.*)/.exec(machine.read(`/etc/kubernetes/${name}.conf`))[1]}`,
    );
  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init();
  await cp1.init({ '--control-plane-endpoint': ENDPOINT }, { ClusterConfiguration: false });
  t.deepEqual(servers(cp1), servers((await fakeCluster(t)).cp1));
});

test.serial(
  'the daemon reports a change in /etc/default/kubelet, and does not restart the kubelet for it',
  async (t) => {
    const { w1 } = await fakeCluster(t, 'w1');
    w1.kubeletError = (args) => args.includes('--kube-reserved=memory=900Gi') && 'Error: invalid Node Allocatable';
    w1.write({ '/etc/default/kubelet': 'KUBELET_EXTRA_ARGS=--kube-reserved=memory=900Gi\n' });
    const before = w1.snapshot();
    for (const round of [1, 2]) {
      const { daemon } = await outcome(w1.daemonPass());
      t.deepEqual([w1.kubelet.starts, w1.snapshot()], [1, before], `pass ${round}`);
      t.true(daemon.problems.length + daemon.drift.length > 0);
    }
  },
);

test.serial("nor does it apply another drop-in's change through a repair that needs a restart", async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  w1.kubeletError = (args) => args.includes('--max-pods=0') && 'Error: no room';
  w1.write({
    '/etc/systemd/system/kubelet.service.d/20-own.conf': '[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--max-pods=0\n',
  });
  w1.edit('/var/lib/kubelet/config.yaml', 'rotateCertificates: true', 'rotateCertificates: false');
  const { daemon } = await outcome(w1.daemonPass());
  t.truthy(w1.kubeletProcess());
  t.true(daemon.problems.length + daemon.drift.length > 0);
});

test.serial('a kubelet in a crash loop is not healthy in the seconds that it lives', async (t) => {
  const { w1 } = await fakeCluster(t, 'w1');
  const service = await serviceOf(w1);
  const crash = async () => {
    await pass(3000);
    w1.kubeletError = () => 'Error: invalid Node Allocatable';
    await service.restart('kubelet');
  };
  for (const life of [1, 2, 3]) {
    w1.kubeletError = () => undefined;
    w1.kubelet.restarts = life;
    await service.restart('kubelet');
    const [{ daemon, error }] = await Promise.all([pass(500).then(() => outcome(w1.daemonPass())), crash()]);
    t.truthy(error ?? daemon.problems[0], `life ${life}`);
    await pass(10_000);
  }
});

test.serial('status and the daemon remember the checks that the join ignored', async (t) => {
  const { world } = await fakeCluster(t);
  const w1 = await world.machine('w1');
  await t.throwsAsync(w1.join({ '--resolv-conf': '/run/later.conf' }), { message: /\[ResolvConf\]/ });
  await w1.join({ '--resolv-conf': '/run/later.conf', '--ignore-preflight-errors': ['ResolvConf'] });
  await world.settle();
  t.deepEqual((await outcome(w1.status())).problems, []);
  w1.remove('/etc/sysctl.d/90-nodeboot.conf');
  t.like(await outcome(w1.daemonPass()), { error: undefined, changed: true, daemon: { problems: [] } });
});

test.serial('a taint that the Node lacks is drift until it has it', async (t) => {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  for (const round of [1, 2]) {
    const { warnings } = await w1.join({ '--taint': ['pool=db:NoSchedule'] });
    t.regex(warnings.join(), /kubectl taint node w1/, `join ${round}`);
    const { error, drift } = await outcome(w1.status());
    t.is(error?.code, 'UNHEALTHY', `join ${round}`);
    t.regex(JSON.stringify(drift), /taint|node\/w1/i);
  }
  (await cp1.api()).get('/api/v1/nodes/w1').spec.taints.push({ key: 'pool', value: 'db', effect: 'NoSchedule' });
  t.like(await w1.status(), { drift: [], problems: [] });
});

test.serial("after kubeadm's upgrade, with the API server down, the manifests say which version runs", async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const upgraded = await fakeWorld(t).machine('cp1', { kubeletVersion: '1.35.0' });
  await upgraded.init(JOINABLE);
  const manifests = Object.entries(upgraded.tree()).filter(([path]) => path.startsWith('/etc/kubernetes/manifests/'));
  const store = await cp1.api();
  for (const path of [configMap('kubeadm-config'), KUBE_PROXY]) store.put(path, (await upgraded.api()).get(path));
  cp1.write(Object.fromEntries(manifests));
  cp1.kubeletVersion = '1.35.0';
  await world.settle();
  await (await serviceOf(cp1)).stop('kubelet');
  await cp1.pods.cri.stopContainer(cp1.pods.running('kube-apiserver').id);

  const { warnings } = await cp1.init(JOINABLE);
  t.notRegex(warnings.join(), /1\.34/);
  for (const [path, text] of manifests) t.is(cp1.read(path), text);
  t.regex((await cp1.api()).get(configMap('kubeadm-config')).data.ClusterConfiguration, /v1\.35\.0/);
  t.regex(store.get(KUBE_PROXY).spec.template.spec.containers[0].image, /v1\.35\.0$/);
});

test.serial('an installer may replace the kubelet of a worker whose unit does not read the env file', async (t) => {
  const { world } = await fakeCluster(t);
  const command = '/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf';
  const files = { '/etc/systemd/system/kubelet.service': `[Service]\nExecStart=${command}\n` };
  const w1 = await world.machine('w1', { kubeletVersion: '1.33.4', files });
  await w1.join({ '--keep-kubelet-command': true });
  t.regex(w1.read('/var/lib/kubelet/kubeadm-flags.env'), /--pod-infra-container-image/);
  w1.kubeletVersion = '1.34.3';
  t.like(await outcome(w1.status()), { drift: [], problems: [] });
});
