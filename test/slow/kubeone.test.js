// KubeOne's command lines in its order, read as its scripts read them, with nodeboot linked as kubeadm.
import test from 'ava';
import { etcdMembers, processesOf } from '../helpers/control-plane-lab.js';
import { argList, configText } from '../helpers/config-text.js';
import { SHARED_KEYS } from '../helpers/control-plane.js';
import { kubeletArgs } from '../helpers/lab-worker.js';
import { eventually, linkedHost, removeHosts, runPod, startRegistry, untilReady } from '../helpers/lab.js';
import { NEW, OLD, allAt, installKubelet, stage, settledVersionsOf } from '../helpers/upgrade-lab.js';

const PKI = '/etc/kubernetes/pki';
const ENDPOINT = '10.77.0.10:6443';
const TOKEN = 'abcdef.0123456789abcdef';
const PLUGINS = '/var/lib/kubelet/volumeplugins';
const IGNORED = ['DirAvailable--var-lib-etcd', 'DirAvailable--etc-kubernetes-manifests', 'ImagePull'];

test.after.always(removeHosts);

/** One file serves init and join. It is printed from Go's types, so a field that is not set is there as a zero. */
function configOf({ name, address }, { version = NEW, isControlPlane = true, apiServerArgs, kubeletFlags } = {}) {
  const kubeletExtraArgs = argList({ 'node-ip': address, 'volume-plugin-dir': PLUGINS, ...kubeletFlags });
  const nodeRegistration = { name, kubeletExtraArgs, ignorePreflightErrors: IGNORED, taints: null };
  const localAPIEndpoint = { advertiseAddress: address };
  const discovery = { bootstrapToken: { apiServerEndpoint: ENDPOINT, token: TOKEN, unsafeSkipCAVerification: true } };
  const Join = { nodeRegistration, discovery, ...(isControlPlane && { controlPlane: { localAPIEndpoint } }) };
  const Cluster = {
    kubernetesVersion: version,
    controlPlaneEndpoint: ENDPOINT,
    apiServer: { extraArgs: argList({ profiling: 'false', ...apiServerArgs }) },
    controllerManager: { extraArgs: argList({ 'flex-volume-plugin-dir': PLUGINS }) },
    etcd: { local: { dataDir: '' } },
    dns: {},
  };
  const Init = { bootstrapTokens: [{ token: TOKEN, ttl: '1h0m0s' }], localAPIEndpoint, nodeRegistration };
  const Kubelet = { cgroupDriver: 'systemd', containerRuntimeEndpoint: '', syncFrequency: '0s', memorySwap: {} };
  const KubeProxy = { bindAddress: '', mode: '', conntrack: { maxPerCore: null } };
  return configText(isControlPlane ? { Init, Join, Cluster, Kubelet, KubeProxy } : { Join });
}

/** A script of KubeOne's, which ends by closing the certificates to other users. */
const script = (host, text) => host.sh(`set -e; ${text}; find ${PKI}/ -name '*.crt' -exec chmod 600 {} ';'`);

const initScript = `if [ -f /etc/kubernetes/admin.conf ]; then kubeadm --v=6 token create $TOKEN --ttl 1h0m0s; exit 0; fi
  kubeadm --v=6 init --skip-phases=addon/coredns --config=cfg/node.yaml`;

let cp;
let cp2;
let w1;

test('two control planes and a worker, which runs a pod', async (t) => {
  await removeHosts();
  cp = await linkedHost('cp', 10, { units: true, images: [] });
  cp2 = await linkedHost('cp2', 11, { units: true, images: [] });
  w1 = await linkedHost('w1', 12, { units: true, images: [] });
  await startRegistry(cp, cp2, w1);
  // As on Flatcar.
  await cp.sh('mount --bind -o ro /usr/libexec /usr/libexec');

  const list = 'kubeadm config images list --image-repository=registry.k8s.io --kubernetes-version=1.34.3';
  t.is(await cp.sh(`${list} | grep registry.k8s.io/pause | cut -d : -f2`), '3.10.1');
  for (const host of [cp, cp2]) {
    await host.write('/cfg/node.yaml', configOf(host));
    await host.sh(`kubeadm --v=6 init phase preflight --ignore-preflight-errors=${IGNORED} --config=cfg/node.yaml`);
    await host.sh('kubeadm --v=6 config images pull --config=cfg/node.yaml');
  }
  await script(cp, 'kubeadm --v=6 init phase certs all --config=cfg/node.yaml');
  for (const name of SHARED_KEYS) await cp2.write(`${PKI}/${name}`, await cp.read(`${PKI}/${name}`), 0o600);
  await script(cp2, 'kubeadm --v=6 init phase certs all --config=cfg/node.yaml');

  // These files are KubeOne's proof that a node is done, so no phase so far may have made them.
  await script(cp, initScript);
  await script(cp2, '[ -f /etc/kubernetes/admin.conf ] && exit 0; kubeadm --v=6 join --config=cfg/node.yaml');
  await w1.write('/cfg/node.yaml', configOf(w1, { isControlPlane: false }));
  await script(w1, '[ -f /etc/kubernetes/kubelet.conf ] && exit 0; kubeadm --v=6 join --config=cfg/node.yaml');

  t.deepEqual(await etcdMembers(cp), ['cp', 'cp2']);
  await untilReady(cp, w1);
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
});

test('a second apply makes a token, and changes settings by phases', async (t) => {
  const token = 'ghijkl.0123456789abcdef';
  t.is(await script(cp, `TOKEN=${token}; ${initScript}`), token);

  const changes = { apiServerArgs: { 'event-ttl': '2h' }, kubeletFlags: { 'max-pods': '77' } };
  await cp.write('/cfg/node.yaml', configOf(cp, changes));
  for (const phase of ['control-plane apiserver', 'control-plane controller-manager', 'kubelet-start']) {
    await cp.sh(`kubeadm --v=6 init phase ${phase} --config=cfg/node.yaml`);
  }
  await eventually('the new API server', () => cp.sh("pgrep -f '^kube-apiserver .*--event-ttl=2h'"));
  t.true((await kubeletArgs(cp)).includes('--max-pods=77'));
  await eventually('the API server', () => cp.kubectl('get --raw /readyz'));
});

test('certificates are renewed, and every node is reset', async (t) => {
  const before = await cp2.read(`${PKI}/apiserver.crt`);
  await cp2.sh('kubeadm certs renew all');
  t.not(await cp2.read(`${PKI}/apiserver.crt`), before);
  for (const host of [w1, cp2, cp]) {
    await host.sh('kubeadm --v=6 reset --force');
    t.is(await processesOf(host), '');
    t.is(await host.sh('find /etc/kubernetes -type f'), '');
  }
});

test('a cluster of the version before is upgraded: the leader, a follower, and then a worker', async (t) => {
  await removeHosts();
  const hosts = [];
  for (const [index, name] of ['cp', 'cp2', 'w1'].entries()) {
    const host = await linkedHost(name, 10 + index, { units: true, version: OLD });
    await host.write('/cfg/node.yaml', configOf(host, { version: OLD, isControlPlane: name !== 'w1' }));
    for (const key of name === 'cp2' ? SHARED_KEYS : [])
      await host.write(`${PKI}/${key}`, await hosts[0].read(`${PKI}/${key}`), 0o600);
    await script(host, name === 'cp' ? initScript : 'kubeadm --v=6 join --config=cfg/node.yaml');
    hosts.push(host);
  }
  const [leader, follower] = hosts;
  for (const host of hosts) {
    await Promise.all([stage(host), untilReady(leader, host)]);
    await script(host, `kubeadm --v=6 upgrade ${host === leader ? `apply --yes ${NEW}` : 'node'}`);
    await installKubelet(host);
    await host.sh('systemctl restart kubelet');
  }
  for (const host of [leader, follower]) t.deepEqual(await settledVersionsOf(host), allAt(NEW));
  const kubelets = () => leader.kubectl('get nodes -o jsonpath={..kubeletVersion}');
  await eventually('the new kubelets', async () => !(await kubelets()).includes(OLD));
});
