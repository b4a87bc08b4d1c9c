// kubespray's command lines in its order, read as its tasks read them, with nodeboot linked as kubeadm.
import { parse } from 'yaml';
import { argList, configText } from './config-text.js';
import { etcdMembers } from './control-plane-lab.js';
import { kubeletArgs } from './lab-worker.js';
import { linkedHost, removeHosts, runPod, untilReady } from './lab.js';
import { NEW } from './upgrade-lab.js';

export const SSL = '/etc/kubernetes/ssl';
const ADMIN = '/etc/kubernetes/admin.conf';
export const CONFIG = '/etc/kubernetes/kubeadm-config.yaml';
const ENDPOINT = '10.77.0.10:6443';
const SOCKET = 'unix:///var/run/containerd/containerd.sock';

/** The first play: two control planes, and a worker that runs a pod. */
export async function buildCluster(t, version = NEW) {
  const cp = await initFirstControlPlane(t, version);
  return { cp, ...(await joinOtherNodes(t, cp, version)) };
}

/** kubespray gives the kubelet a unit, flags and a config of its own, and starts it before kubeadm has run. */
async function preparedHost(name, octet, options) {
  const host = await linkedHost(name, octet, options);
  const files = {
    '/etc/systemd/system/kubelet.service': `[Service]
EnvironmentFile=-/etc/kubernetes/kubelet.env
ExecStart=/usr/bin/kubelet \\\n\t$KUBELET_ADDRESS \\\n\t$KUBELET_UNSET \\\n\t$KUBELET_ARGS
Restart=always
RestartSec=10s
[Install]
WantedBy=multi-user.target\n`,
    '/etc/kubernetes/kubelet.env': `KUBELET_ADDRESS="--node-ip=${host.address}"
KUBELET_ARGS="--config=/etc/kubernetes/kubelet-config.yaml \\
--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
--kubeconfig=/etc/kubernetes/kubelet.conf \\\n "\n`,
    '/etc/kubernetes/kubelet-config.yaml': configText({
      Kubelet: {
        authentication: { x509: { clientCAFile: `${SSL}/ca.crt` } },
        cgroupDriver: 'systemd',
        containerRuntimeEndpoint: SOCKET,
        maxPods: 77,
        staticPodPath: '/etc/kubernetes/manifests',
      },
    }),
  };
  for (const [path, text] of Object.entries(files)) await host.write(path, text);
  await host.sh(`mkdir -p ${SSL} /etc/kubernetes/manifests && ln -s ${SSL} /etc/kubernetes/pki`);
  await host.sh('sysctl -qw net.ipv4.ip_forward=1 && systemctl enable --now kubelet');
  return host;
}

/** As Ansible's template task does, with its `validate`. */
export async function template(host, path, documents) {
  await host.write('/tmp/source', configText(documents), 0o640);
  await host.sh(`kubeadm config validate --config /tmp/source && mv /tmp/source ${path}`);
}

const everywhere = { extraArgs: argList({ 'bind-address': '::', profiling: 'False' }) };
const upgrading = {
  certificateRenewal: true,
  etcdUpgrade: true,
  imagePullPolicy: 'IfNotPresent',
  imagePullSerial: true,
};
export const mainConfig = (version, ...certSANs) => ({
  Init: {
    localAPIEndpoint: { advertiseAddress: '10.77.0.10', bindPort: 6443 },
    nodeRegistration: { name: 'cp', criSocket: SOCKET },
  },
  Cluster: {
    clusterName: 'cluster.local',
    kubernetesVersion: `v${version}`,
    controlPlaneEndpoint: ENDPOINT,
    certificatesDir: SSL,
    dns: { disabled: true },
    apiServer: { ...everywhere, certSANs: ['localhost', '::1', ...certSANs] },
    controllerManager: everywhere,
    scheduler: everywhere,
  },
  Upgrade: {
    apply: {
      ...upgrading,
      kubernetesVersion: `v${version}`,
      allowExperimentalUpgrades: true,
      allowRCUpgrades: true,
      forceUpgrade: true,
    },
    node: upgrading,
  },
  KubeProxy: { clientConnection: { kubeconfig: null, qps: 5 }, portRange: null },
  Kubelet: { clusterDNS: ['169.254.25.10'] },
});

export const joinConfig = (host, token, trust, more) => ({
  Join: {
    discovery: { bootstrapToken: { apiServerEndpoint: ENDPOINT, token, ...trust }, tlsBootstrapToken: token },
    timeouts: { discovery: '60s' },
    nodeRegistration: { name: host.name, criSocket: SOCKET },
    ...more,
  },
});

async function initFirstControlPlane(t, version) {
  await removeHosts();
  const cp = await preparedHost('cp', 10, { version });
  const external = { endpoints: [`https://${cp.address}:2379`] };
  await template(cp, '/tmp/images.yaml', { Cluster: { kubernetesVersion: 'v1.34.3', etcd: { external } } });
  const images = await cp.sh("kubeadm config images list --config=/tmp/images.yaml | grep -Ev 'coredns|pause'");
  t.deepEqual(
    images.split('\n').map((line) => /([^/]+):v1\.34\.3$/.exec(line)[1]),
    ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'kube-proxy'],
  );

  await template(cp, CONFIG, mainConfig(version));
  const output = await cp.sh(
    `timeout -k 300s 300s kubeadm init --config=${CONFIG} --ignore-preflight-errors= --skip-phases=addon/coredns --upload-certs`,
  );
  const keys = output.split('\n').filter((line) => line.includes('--certificate-key'));
  t.is(keys.length, 1);
  t.regex(/--certificate-key ([^ ]+)/.exec(keys[0])[1], /^[\da-f]{64}$/);
  // This is how a later play knows that init has run.
  await cp.sh('test -f /var/lib/kubelet/config.yaml');
  t.true((await kubeletArgs(cp)).includes('--config=/etc/kubernetes/kubelet-config.yaml'));
  t.regex(await cp.kubectl('get -n kube-system cm kube-proxy -o yaml'), /kubeconfig: \/var\/lib\/kube-proxy\//);
  return cp;
}

async function joinOtherNodes(t, cp, version) {
  const fixed = 'abcdef.0123456789abcdef';
  const withAdmin = `kubeadm --kubeconfig ${ADMIN} token`;
  t.is(await cp.sh(`${withAdmin} delete ${fixed} || :; ${withAdmin} create ${fixed}`), fixed);
  const token = await cp.sh(`${withAdmin} create`);
  const uploaded = await cp.sh(`kubeadm init phase --config ${CONFIG} upload-certs --upload-certs`);
  const certificateKey = uploaded.split('\n').at(-1).trim();

  const cp2 = await preparedHost('cp2', 11, { version });
  const controlPlane = { localAPIEndpoint: { advertiseAddress: cp2.address, bindPort: 6443 }, certificateKey };
  await template(cp2, '/tmp/join.yaml', joinConfig(cp2, token, { unsafeSkipCAVerification: true }, { controlPlane }));
  await cp2.sh('kubeadm join --config /tmp/join.yaml --ignore-preflight-errors= --skip-phases=');
  t.deepEqual(await etcdMembers(cp), ['cp', 'cp2']);
  await cp.sh('systemctl restart kubelet');

  const w1 = await preparedHost('w1', 12, { version, images: ['pause', 'busybox', 'kube-proxy'] });
  const pin = /sha256:\w+/.exec(await cp.sh('kubeadm token create --print-join-command'))[0];
  const ofWorker = joinConfig(w1, await cp.sh('kubeadm token create'), { caCertHashes: [pin] });
  await template(w1, '/tmp/join.yaml', { Join: { ...ofWorker.Join, caCertPath: `${SSL}/ca.crt` } });
  await w1.sh(
    'kubeadm join --config /tmp/join.yaml --ignore-preflight-errors=DirAvailable--etc-kubernetes-manifests --skip-phases=',
  );
  // A task replaces this line, which it finds by its indent.
  t.regex(await w1.read('/etc/kubernetes/kubelet.conf'), /^ {4}server: https/m);
  t.is((await untilReady(cp, w1)).status.capacity.pods, '77');
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');

  const user = '--client-name=kubernetes-admin-cluster.local --org=kubeadm:cluster-admins';
  const kubeconfig = await cp.sh(`kubeadm kubeconfig user ${user} --config ${CONFIG}`);
  t.is(parse(kubeconfig).clusters[0].cluster.server, `https://${ENDPOINT}`);
  await w1.write('/tmp/admin.conf', kubeconfig);
  t.is(await w1.sh('kubectl --kubeconfig /tmp/admin.conf get nodes -o name'), 'node/cp\nnode/cp2\nnode/w1');
  return { cp2, w1 };
}
