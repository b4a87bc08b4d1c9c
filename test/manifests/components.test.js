import test from 'ava';
import { sharedServer } from '../../src/manifests/cluster.ts';
import { componentPod } from '../../src/manifests/components.render.ts';
import { etcdPod } from '../../src/manifests/etcd.render.ts';
import { kubeProxyObjects } from '../../src/manifests/kube-proxy.render.ts';
import { controlPlane } from '../helpers/control-plane.js';

const HOST = { trustFolders: [], proxyEnv: [], hasCaKey: true };
const container = (component, input, host) =>
  componentPod(component, controlPlane(input), { ...HOST, ...host }).spec.containers[0];
const args = (...pairs) => ({ extraArgs: pairs.map(([name, value]) => ({ name, value })) });

test('an extra arg replaces a default, and a repeated one keeps its order', (t) => {
  const apiServer = args(['service-account-issuer', 'https://z'], ['service-account-issuer', 'https://a']);
  t.deepEqual(
    container('kube-apiserver', { apiServer }).command.filter((flag) => flag.includes('issuer')),
    ['--service-account-issuer=https://z', '--service-account-issuer=https://a'],
  );
});

test('an authorization file takes the place of the mode', (t) => {
  const { command } = container('kube-apiserver', { apiServer: args(['authorization-config', '/a.yaml']) });
  t.notRegex(command.join(), /authorization-mode/);
});

test('probes follow the address and port that extra args give', (t) => {
  const scheduler = args(['bind-address', '192.0.2.10'], ['secure-port', '1234']);
  const { httpGet } = container('kube-scheduler', { kubernetesVersion: '1.33.4', scheduler }).livenessProbe;
  t.like(httpGet, { host: '192.0.2.10', port: 1234 });
});

test("a component that binds every address is probed at the node's", (t) => {
  for (const address of ['0.0.0.0', '::']) {
    const controllerManager = args(['bind-address', address]);
    t.is(container('kube-controller-manager', { controllerManager }).livenessProbe.httpGet.host, undefined);
  }
});

test("the API server is probed at the node's address, and not at a NAT's that it advertises", (t) => {
  const { readinessProbe } = container('kube-apiserver', { apiServer: args(['advertise-address', '203.0.113.9']) });
  t.is(readinessProbe.httpGet.host, '192.0.2.10');
});

test('the folder of FlexVolume plugins is mounted where the flag says, and not at all from 1.36', (t) => {
  const controllerManager = args(['flex-volume-plugin-dir', '/opt/plugins']);
  const mounts = (input) =>
    container('kube-controller-manager', { controllerManager, ...input })
      .volumeMounts.filter(({ name }) => name === 'flexvolume-dir')
      .map(({ mountPath }) => mountPath);
  t.deepEqual(mounts(), ['/opt/plugins']);
  t.deepEqual(mounts({ kubernetesVersion: '1.36.0' }), []);
});

test("an extra env replaces the host's proxy variable of its name", (t) => {
  const scheduler = { extraEnvs: [{ name: 'no_proxy', value: 'mine' }] };
  const proxyEnv = [{ name: 'no_proxy', value: 'host' }];
  t.deepEqual(container('kube-scheduler', { scheduler }, { proxyEnv }).env, scheduler.extraEnvs);
});

test("an external etcd's folders are mounted once, unless another mount holds them", (t) => {
  const external = {
    endpoints: ['https://a:2379', 'https://b:2379'],
    caFile: '/etc/kubernetes/pki/etcd/ca.crt',
    certFile: '/srv/etcd/client/tls.crt',
    keyFile: '/srv/etcd/tls.key',
  };
  const { command, volumeMounts } = container('kube-apiserver', { etcd: { external } });
  t.true(command.includes('--etcd-servers=https://a:2379,https://b:2379'));
  t.deepEqual(
    volumeMounts.filter(({ name }) => name.startsWith('etcd')),
    [{ name: 'etcd-certs-0', mountPath: '/srv/etcd', readOnly: true }],
  );
});

test('without the CA key the controller manager is told to sign nothing', (t) => {
  t.true(container('kube-controller-manager', {}, { hasCaKey: false }).command.includes('--cluster-signing-key-file='));
});

test("etcd's flags follow its image, and its URLs the node's family", (t) => {
  const command = (input, node) => {
    const plane = controlPlane(input, node);
    return etcdPod(plane, plane.cluster.etcd.local).spec.containers[0].command;
  };
  t.true(command().includes('--feature-gates=InitialCorruptCheck=true'));
  for (const digest of ['', `@sha256:${'a'.repeat(64)}`]) {
    const [older, newer] = ['3.5.21-0', '3.6.5-0'].map((tag) =>
      command({ etcd: { local: { imageTag: tag + digest } } }),
    );
    t.true(older.includes('--experimental-initial-corrupt-check=true'));
    t.true(newer.includes('--feature-gates=InitialCorruptCheck=true'));
  }
  t.true(
    command({}, { address: 'fd00::1' }).includes('--listen-client-urls=https://[::1]:2379,https://[fd00::1]:2379'),
  );
  const ipv6 = controlPlane({}, { address: 'fd00::1' });
  t.is(etcdPod(ipv6, ipv6.cluster.etcd.local).spec.containers[0].livenessProbe.httpGet.host, '::1');
});

test("an endpoint without a port takes the API server's", (t) => {
  const servers = ['api.example', 'api.example:443', 'fd00::1', '[fd00::1]:443'].map((controlPlaneEndpoint) =>
    sharedServer(controlPlane({ controlPlaneEndpoint })),
  );
  t.deepEqual(servers, [
    'https://api.example:6443',
    'https://api.example:443',
    'https://[fd00::1]:6443',
    'https://[fd00::1]:443',
  ]);
});

test("kube-proxy's mode is named from 1.37", (t) => {
  const modeAt = (kubernetesVersion, config = {}) =>
    /^mode: (.*)/m.exec(kubeProxyObjects(controlPlane({ kubernetesVersion }), config, [])[2].data['config.conf'])[1];
  t.deepEqual(
    [modeAt('v1.36.1'), modeAt('v1.37.0'), modeAt('v1.37.0', { mode: '' }), modeAt('v1.37.0', { mode: 'nftables' })],
    ['""', 'iptables', 'iptables', 'nftables'],
  );
});
