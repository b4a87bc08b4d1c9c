import test from 'ava';
import { describeCluster, interrupt, kubeadm, succeed, writeRichConfig } from '../helpers/control-plane-lab.js';
import { eventually, getNode, removeHosts, startHost, untilReady } from '../helpers/lab.js';
import { stage, upgradeByKubeadm } from '../helpers/upgrade-lab.js';

test.after.always(removeHosts);

const CLUSTER = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n';

test('kubeadm upgrades the cluster from 1.33 to 1.34, and init then takes nothing back', async (t) => {
  const cp = await startHost('cp', 10, { version: '1.33.4' });
  await succeed(cp, 'init --wait ready');
  await stage(cp);
  await upgradeByKubeadm(cp);
  t.regex(await cp.kubectl('version'), /Server Version: v1\.34\.3/);

  const { changes } = await succeed(cp, 'init');
  t.deepEqual(
    changes.filter(({ target }) => /kubernetes\/|kube-system/.test(target)),
    [],
  );
  t.is((await cp.nodeboot('init --kubernetes-version 1.33.4')).exitCode, 2);
  t.truthy(await untilReady(cp, cp));
});

for (const [name, services, pods] of [
  ['IPv6', 'fd02::/112', 'fd01::/56'],
  ['dual stack', '10.96.0.0/16,fd02::/112', '10.244.0.0/16,fd01::/56'],
]) {
  test(`a cluster may be ${name}`, async (t) => {
    const cp = await startHost('cp', 10);
    await cp.sh('ip addr add fd00:77::10/64 dev eth0 nodad');
    const nodeIp = name === 'IPv6' ? 'fd00:77::10' : `${cp.address},fd00:77::10`;
    const { joinCommand } = await succeed(
      cp,
      `init --service-cidr ${services} --pod-network-cidr ${pods} --node-ip ${nodeIp} --wait ready`,
    );
    t.true(joinCommand.includes(name === 'IPv6' ? '[fd00:77::10]:6443' : `${cp.address}:6443`));
    const dns = await cp.kubectl('-n kube-system get service kube-dns -o jsonpath={.spec.clusterIP}');
    t.is(dns, name === 'IPv6' ? 'fd02::a' : '10.96.0.10');
    const ranges = await eventually('pod ranges', async () => (await getNode(cp, 'cp')).spec.podCIDRs);
    t.is(ranges.length, pods.split(',').length);
  });
}

test('a cluster may have an external CA, an external etcd and ECDSA keys', async (t) => {
  const cp = await startHost('cp', 10);
  await cp.write('/srv/local.yaml', `${CLUSTER}encryptionAlgorithm: ECDSA-P256`);
  for (const phase of ['certs', 'kubeconfig']) await succeed(cp, `init phase ${phase} all --config /srv/local.yaml`);
  await cp.sh('cd /etc/kubernetes/pki && mv etcd apiserver-etcd-client.* /srv && rm ca.key');
  const files =
    'caFile: /srv/etcd/ca.crt, certFile: /srv/apiserver-etcd-client.crt, keyFile: /srv/apiserver-etcd-client.key';
  await cp.write(
    '/srv/external.yaml',
    `${CLUSTER}etcd: { external: { endpoints: ['https://127.0.0.1:2379'], ${files} } }`,
  );
  t.regex((await cp.nodeboot('init --config /srv/external.yaml')).json.error.message, /ExternalEtcdVersion/);

  const urls = '--listen-client-urls https://127.0.0.1:2379 --advertise-client-urls https://127.0.0.1:2379';
  const tls = '--cert-file server.crt --key-file server.key --trusted-ca-file ca.crt --client-cert-auth';
  await cp.sh(`systemd-run --working-directory /srv/etcd etcd --data-dir /var/lib/outside ${urls} ${tls}`);
  await eventually('etcd', () => cp.sh('ss -ltnH sport = :2379'));
  await succeed(cp, 'init --config /srv/external.yaml --wait ready');
  t.is(await cp.sh('ls /etc/kubernetes/manifests /etc/kubernetes/pki | grep -c "etcd\\|^ca.key" || true'), '0');
  t.truthy(await untilReady(cp, cp));
});

for (const version of ['1.30.3', '1.33.4']) {
  test(`one config gives the same cluster with either tool on ${version}`, async (t) => {
    let cp = await startHost('cp', 10, { version, units: true });
    await succeed(cp, await writeRichConfig(cp, version));
    const ours = await describeCluster(cp);
    cp = await startHost('cp', 10, { version, units: true });
    // Before 1.32, kubeadm finds images with crictl, which the lab lacks. They are all there.
    await cp.sh('ln -s /bin/true /usr/bin/crictl');
    await kubeadm(cp, await writeRichConfig(cp, version));
    const theirs = await describeCluster(cp);
    delete theirs['ConfigMap/kube-system/kubeadm-config'].stored.apiServer.timeoutForControlPlane;
    t.deepEqual(ours, theirs);
  });
}

const KILL_POINTS = [
  '/var/lib/nodeboot/journal.json',
  '/etc/kubernetes/pki/ca.key',
  '/etc/kubernetes/kubelet.conf',
  '/etc/kubernetes/manifests/etcd.yaml',
  '/etc/kubernetes/super-admin.conf',
  '/var/lib/etcd/member',
  '/etc/kubernetes/manifests/kube-scheduler.yaml',
].map((path) => `test -e ${path}`);
const COMMITTED = 'test -e /var/lib/etcd/member -a ! -e /var/lib/nodeboot/journal.json';

for (const when of [...KILL_POINTS, COMMITTED]) {
  test(`init finishes with the same CA after a kill at: ${when}`, async (t) => {
    const cp = await startHost('cp', 10);
    t.is((await interrupt(cp, 'init', when)).exitCode, 137);
    const key = await cp.read('/etc/kubernetes/pki/ca.key').catch(() => undefined);
    const { token } = await succeed(cp, 'init --wait ready');
    if (key) t.is(await cp.read('/etc/kubernetes/pki/ca.key'), key);
    t.deepEqual(
      (await succeed(cp, 'token list')).tokens.map((item) => item.token),
      [token],
    );
    t.truthy(await cp.kubectl('-n kube-system get deployment/coredns daemonset/kube-proxy'));
  });
}

test('a controller manager that is stopped as it starts fails no run, and raises no alarm', async (t) => {
  const cp = await startHost('cp', 10);
  await succeed(cp, 'init --wait ready');
  await cp.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=120s');
  await cp.write('/srv/init.yaml', `${CLUSTER}controllerManager: { extraArgs: [{ name: v, value: '2' }] }\n`);
  const stop = `until grep -qs FLAG: /var/log/pods/kube-system_kube-controller-manager-*/*/*.log; do sleep 0.01; done
    kill $(pgrep ^kube-controller)`;
  await Promise.all([succeed(cp, 'init --config /srv/init.yaml'), cp.sh(stop, { timeout: 120_000 })]);
  const { problems, warnings } = await succeed(cp, 'status');
  t.deepEqual([problems, warnings], [[], []]);
  const code = '-n kube-system get pod kube-controller-manager-cp -o jsonpath={..lastState.terminated.exitCode}';
  t.is(await eventually('the exit to show', () => cp.kubectl(code)), '2');
});
