// The command lines of kind, minikube and Cluster API, with nodeboot linked as kubeadm. The lab has kubespray's and KubeOne's.
import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { outputOf } from '../helpers/commands.js';
import { argList, configText } from '../helpers/config-text.js';
import { SHARED_KEYS } from '../helpers/control-plane.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { CERTIFICATE_KEY, ENDPOINT, fakeCluster, fakeWorld } from '../helpers/fake-control-plane.js';

const PKI = '/etc/kubernetes/pki';
const SOCKET = 'unix:///run/containerd/containerd.sock';
const CLUSTER = { kubernetesVersion: 'v1.34.3', controlPlaneEndpoint: ENDPOINT, encryptionAlgorithm: 'ECDSA-P256' };
const discovery = { bootstrapToken: { apiServerEndpoint: ENDPOINT, token: TOKEN, unsafeSkipCAVerification: true } };

const copyKeys = (from, to, folder = PKI) =>
  to.write(Object.fromEntries(SHARED_KEYS.map((name) => [`${folder}/${name}`, from.read(`${folder}/${name}`)])));

/** Every document has a name, for kind's own patches to find it by. */
function kindConfig(address, { isControlPlane = true, skipPhases = [] } = {}) {
  const common = {
    metadata: { name: 'config' },
    nodeRegistration: { criSocket: SOCKET, kubeletExtraArgs: argList({ 'node-ip': address, 'node-labels': '' }) },
  };
  const localAPIEndpoint = { advertiseAddress: address, bindPort: 6443 };
  const { metadata } = common;
  return configText({
    Cluster: { ...CLUSTER, metadata, scheduler: { extraArgs: null } },
    Init: {
      ...common,
      localAPIEndpoint,
      bootstrapTokens: [{ token: TOKEN }],
      skipPhases: ['preflight', ...skipPhases],
    },
    Join: {
      ...common,
      discovery,
      controlPlane: isControlPlane ? { localAPIEndpoint } : null,
      skipPhases: ['preflight'],
    },
    Kubelet: { metadata, failSwapOn: false },
    KubeProxy: { metadata, mode: 'iptables' },
  });
}

test.serial('kind makes a cluster from one file a node, and a new certificate when an address changes', async (t) => {
  const world = fakeWorld(t);
  const [cp1, cp2, w1] = [await world.machine('cp1'), await world.machine('cp2'), await world.machine('w1')];
  t.regex(await outputOf(cp1, 'kubeadm config images list --kubernetes-version v1.34.3'), /^(\S+:\S+\n){7}$/);

  cp1.write({ '/kind/kubeadm.conf': kindConfig('10.0.0.11', { skipPhases: ['addon/kube-proxy'] }) });
  const { exitCode, stdout, stderr } = await cp1.cli(
    'kubeadm init --config=/kind/kubeadm.conf --skip-token-print --v=6',
  );
  t.is(exitCode, 0, stderr);
  t.false((stdout + stderr).includes(TOKEN));
  t.notRegex(stderr, /DaemonSet/);
  t.regex(stderr, /Deployment\/kube-system\/coredns/);

  copyKeys(cp1, cp2);
  cp2.write({ '/kind/kubeadm.conf': kindConfig('10.0.0.12') });
  w1.write({ '/kind/kubeadm.conf': kindConfig('10.0.0.13', { isControlPlane: false }) });
  for (const node of [cp2, w1]) await outputOf(node, 'kubeadm join --config /kind/kubeadm.conf --v=6');
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
  t.deepEqual(w1.podStarts, []);

  // The node's entrypoint does this before systemd starts, so nothing runs.
  await (await cp1.context().host.initSystem()).stop('kubelet');
  for (const { id } of await cp1.pods.cri.listSandboxes()) await cp1.pods.cri.removeSandbox(id);
  cp1.addresses = [{ interface: 'eth0', address: '10.0.0.99' }];
  for (const path of ['/kind/kubeadm.conf', '/etc/kubernetes/manifests/kube-apiserver.yaml']) {
    cp1.edit(path, '10.0.0.11', '10.0.0.99');
  }
  for (const end of ['crt', 'key']) cp1.remove(`${PKI}/apiserver.${end}`);
  await outputOf(cp1, 'kubeadm init phase certs apiserver --config /kind/kubeadm.conf');
  t.truthy(new X509Certificate(cp1.read(`${PKI}/apiserver.crt`)).checkIP('10.0.0.99'));
});

const MINIKUBE_CERTS = '/var/lib/minikube/certs';
const MINIKUBE_IGNORES = `DirAvailable--etc-kubernetes-manifests DirAvailable--var-lib-minikube-etcd Port-10250 Swap NumCPU
  FileAvailable--etc-kubernetes-manifests-etcd.yaml Mem SystemVerification FileContent--proc-sys-net-bridge-bridge-nf-call-iptables`;

/** minikube gives the kubelet a command line of its own, which reads no env file. */
const minikubeNode = (world, name) =>
  world.machine(name, {
    files: {
      '/usr/lib/systemd/system/kubelet.service': '[Service]\nExecStart=/usr/bin/kubelet\n',
      '/etc/systemd/system/kubelet.service.d/10-kubeadm.conf': `[Service]\nExecStart=\nExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --hostname-override=${name} --v=3\n`,
    },
  });

test.serial('minikube follows init by its tags, adds nodes, restarts by phases and resets', async (t) => {
  const world = fakeWorld(t);
  const [cp1, cp2, w1] = [
    await minikubeNode(world, 'cp1'),
    await minikubeNode(world, 'cp2'),
    await minikubeNode(world, 'w1'),
  ];
  const config = '--config /var/tmp/minikube/kubeadm.yaml';
  cp1.write({
    '/var/tmp/minikube/kubeadm.yaml': configText({
      Init: { localAPIEndpoint: { advertiseAddress: '10.0.0.11' }, nodeRegistration: { name: 'cp1', taints: [] } },
      Cluster: { ...CLUSTER, certificatesDir: MINIKUBE_CERTS, etcd: { local: { dataDir: '/var/lib/minikube/etcd' } } },
      Kubelet: { authentication: { x509: { clientCAFile: `${MINIKUBE_CERTS}/ca.crt` } } },
    }),
  });
  const ignores = MINIKUBE_IGNORES.split(/\s+/).join();
  const progress = await outputOf(cp1, `kubeadm init ${config} --ignore-preflight-errors=${ignores}`);
  const followed = progress.match(/^\[(certs|control-plane|bootstrap-token)\]/gm);
  t.deepEqual([...new Set(followed)], ['[certs]', '[control-plane]', '[bootstrap-token]']);
  t.true(cp1.kubeletProcess().args.includes('--v=3'));

  const printed = await outputOf(cp1, 'kubeadm token create --print-join-command --ttl=0');
  t.regex(printed, /^kubeadm join api\.example:6443 --token \S+ --discovery-token-ca-cert-hash sha256:\w{64} \n$/);
  const join = (name) => `${printed.trim()} --ignore-preflight-errors=all --cri-socket ${SOCKET} --node-name=${name}`;
  await outputOf(w1, join('w1'));
  copyKeys(cp1, cp2, MINIKUBE_CERTS);
  await outputOf(
    cp2,
    `${join('cp2')} --control-plane --apiserver-advertise-address=10.0.0.12 --apiserver-bind-port=6443`,
  );
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
  await outputOf(cp2, `kubeadm reset --force --ignore-preflight-errors=all --cri-socket=${SOCKET}`);
  t.deepEqual(cp1.members(), ['cp1']);

  // A restart begins with everything stopped, and the kubeconfigs gone.
  await (await cp1.context().host.initSystem()).stop('kubelet');
  for (const { id } of await cp1.pods.cri.listSandboxes()) await cp1.pods.cri.removeSandbox(id);
  for (const name of ['admin', 'kubelet', 'controller-manager', 'scheduler'])
    cp1.remove(`/etc/kubernetes/${name}.conf`);
  for (const phase of ['certs all', 'kubeconfig all', 'kubelet-start', 'control-plane all', 'etcd local']) {
    await outputOf(cp1, `kubeadm init phase ${phase} ${config}`);
  }
  await world.settle();
  t.truthy(await cp1.api());
  for (const line of ['init phase addon all', 'init phase addon coredns', 'certs renew all']) {
    await outputOf(cp1, `kubeadm ${line} ${config}`);
  }

  await outputOf(w1, `kubeadm reset --cri-socket ${SOCKET} --force`);
  await outputOf(cp1, 'kubeadm reset --force');
  t.deepEqual(cp1.pods.containers(), []);
  t.true('/etc/systemd/system/kubelet.service.d/10-kubeadm.conf' in cp1.tree());
});

test.serial("Cluster API's lines end with 0 when they work, and only then", async (t) => {
  const world = fakeWorld(t);
  const [cp1, w1] = [await world.machine('cp1'), await world.machine('w1')];
  const nodeRegistration = { kubeletExtraArgs: argList({ 'cloud-provider': 'external' }), taints: null };
  const Init = { nodeRegistration, localAPIEndpoint: {}, bootstrapTokens: [{ token: TOKEN }] };
  cp1.write({ '/run/kubeadm/kubeadm.yaml': configText({ Cluster: { ...CLUSTER, dns: {}, etcd: {} }, Init }) });
  await outputOf(cp1, 'kubeadm init --config /run/kubeadm/kubeadm.yaml --v 5');

  const joining = (token) =>
    configText({ Join: { nodeRegistration, discovery: { bootstrapToken: { ...discovery.bootstrapToken, token } } } });
  w1.write({
    '/etc/kubeadm.yml': joining('zzzzzz.0123456789abcdef'),
    '/run/kubeadm/kubeadm-join-config.yaml': joining(TOKEN),
  });
  t.is((await w1.cli('kubeadm join --config /etc/kubeadm.yml')).exitCode, 4);
  await outputOf(w1, 'kubeadm join --config /run/kubeadm/kubeadm-join-config.yaml --v 5');
  t.true(w1.kubeletProcess().args.includes('--cloud-provider=external'));
});

test.serial(
  "a worker that has joined gets etcd's certificates by phases, as kubespray has it, and stays a worker",
  async (t) => {
    const { w1 } = await fakeCluster(t, 'w1');
    w1.write({ '/certs.yaml': configText({ Join: { discovery, controlPlane: { certificateKey: CERTIFICATE_KEY } } }) });
    for (const phase of ['download-certs', 'certs']) {
      await outputOf(w1, `kubeadm join phase control-plane-prepare ${phase} --config /certs.yaml`);
    }
    t.true(`${PKI}/apiserver-etcd-client.key` in w1.tree());
    t.deepEqual((await w1.join()).changes, []);
    t.deepEqual(w1.podStarts, []);
  },
);
