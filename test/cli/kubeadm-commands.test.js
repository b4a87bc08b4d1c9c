// kubeadm's smaller commands.
import { spawnSync } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { statSync } from 'node:fs';
import test from 'ava';
import { parse, parseAllDocuments } from 'yaml';
import { outputOf } from '../helpers/commands.js';
import { argList, configText } from '../helpers/config-text.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { ENDPOINT, fakeCluster, fakeWorld } from '../helpers/fake-control-plane.js';

const documentsOf = (text) => parseAllDocuments(text).map((document) => document.toJS());
const QUICK = { encryptionAlgorithm: 'ECDSA-P256', controlPlaneEndpoint: ENDPOINT };

test.serial("kubeconfig user signs with the cluster's CA, or takes a token", async (t) => {
  const { cp1, world } = await fakeCluster(t);
  cp1.write({ '/c.yaml': configText({ Cluster: QUICK }) });
  const user = 'nodeboot kubeconfig user --config /c.yaml --client-name alice';
  const { clusters, users } = parse(await outputOf(cp1, `${user} --org a,b --org c --validity-period 2h`));
  const certificate = new X509Certificate(atob(users[0].user['client-certificate-data']));
  t.is(clusters[0].cluster.server, `https://${ENDPOINT}`);
  t.is(certificate.subject, 'O=a\nO=b\nO=c\nCN=alice');
  t.true(certificate.verify(new X509Certificate(cp1.read('/etc/kubernetes/pki/ca.crt')).publicKey));
  t.is(Math.round((Date.parse(certificate.validTo) - Date.now()) / 3_600_000), 2);

  t.deepEqual(parse(await outputOf(cp1, `${user} --token secret`)).users[0].user, { token: 'secret' });
  t.regex((await cp1.cli(`${user} --validity-period 9000h`)).stderr, /more than a year/);
  for (const bad of ['--validity-period 1d', '--validity-period 0s', '--client-name=']) {
    t.like(await cp1.cli(`${user} ${bad}`), { exitCode: 2, stdout: '' }, bad);
  }
  const other = await (await world.machine('w1')).cli('nodeboot kubeconfig user --client-name alice');
  t.regex(other.stderr, /ca\.crt does not exist/);
});

const OLD_CONFIG = `# Ours
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
apiServer: { extraArgs: { profiling: "false" }, timeoutForControlPlane: 7m }
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
bootstrapTokens: [{ token: ${TOKEN} }]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
maxPods: 77
`;

test.serial('config migrate gives v1beta4, loses nothing, and keeps a file that it replaces', async (t) => {
  const host = await fakeWorld(t).machine('cp1', { files: { '/c.yaml': OLD_CONFIG } });
  const printed = await outputOf(host, 'nodeboot config migrate --old-config /c.yaml');
  const [init, cluster, kubelet] = documentsOf(printed);
  t.like(init, { apiVersion: 'kubeadm.k8s.io/v1beta4', bootstrapTokens: [{ token: TOKEN }] });
  t.regex(init.timeouts.controlPlaneComponentHealthCheck, /^7m/);
  t.deepEqual(cluster.apiServer, { extraArgs: argList({ profiling: 'false' }) });
  t.like(cluster, { certificatesDir: '/etc/kubernetes/pki', networking: { dnsDomain: 'cluster.local' } });
  t.is(kubelet.maxPods, 77);

  const inPlace = 'nodeboot config migrate --old-config /c.yaml --new-config /c.yaml';
  await outputOf(host, inPlace);
  await outputOf(host, inPlace);
  t.is(host.read('/c.yaml'), printed);
  t.is(statSync(`${host.root}/c.yaml`).mode & 0o777, 0o600);
  t.deepEqual(
    Object.entries(host.tree()).flatMap(([path, text]) => (path.endsWith('.bak') ? [text] : [])),
    [OLD_CONFIG],
  );
});

test.serial("config print adds the components' defaults, and what it prints is valid", async (t) => {
  const host = await fakeWorld(t).machine('cp1');
  const kindsOf = async (args) => {
    host.write({ '/c.yaml': await outputOf(host, `nodeboot config print ${args}`) });
    await outputOf(host, 'nodeboot config validate --config /c.yaml');
    return documentsOf(host.read('/c.yaml')).map(({ kind }) => kind);
  };
  const components = ['KubeletConfiguration', 'KubeProxyConfiguration'];
  t.deepEqual((await kindsOf(`init-defaults --component-configs ${components}`)).slice(-2), components);
  t.deepEqual(await kindsOf('upgrade-defaults'), ['UpgradeConfiguration']);
  t.is((await host.cli('nodeboot config print init-defaults --component-configs Kubelet')).exitCode, 2);
});

test.serial('config validate refuses exactly what init does', async (t) => {
  const host = await fakeWorld(t).machine('cp1', { files: { '/p/etcd+json.yaml': '[{ op: remove, path: /a/b }]' } });
  const cases = [
    [0, { Cluster: { networking: { podSubnet: '10.0.0.0/8' } } }],
    [0, { Cluster: { kubernetesVersion: 'stable-1.34', metadata: { name: 'a' } }, Upgrade: { apply: {} } }],
    [2, { Cluster: { kubernetesVersion: 'stable-1.33' } }],
    [2, { Cluster: { networking: { serviceSubnet: '10.96.0.0/29' } } }],
    [2, { Cluster: { featureGates: { NoSuch: true } } }],
    [2, { Cluster: { networking: { podSubnets: null } } }],
    [2, { Cluster: {}, Upgrade: { aply: null } }],
    [2, { Cluster: {}, KubeProxy: { clusterCIRD: null } }],
    [2, { Init: { localAPIEndpoint: { advertiseAddress: 'fd00::1' } } }],
    [2, { Init: { patches: { directory: '/p' } } }],
    [2, { Init: { nodeRegistration: { kubeletExtraArgs: argList({ 'network-plugin': 'cni' }) } } }],
  ];
  for (const [exitCode, documents] of cases) {
    host.write({ '/c.yaml': configText(documents) });
    for (const command of ['config validate', 'init --dry-run']) {
      t.like(
        await host.cli(`nodeboot ${command} --config /c.yaml`),
        { exitCode },
        JSON.stringify([command, documents]),
      );
    }
  }
});

test.serial('certs generate-csr makes requests for keys that it never replaces', async (t) => {
  const config = (...certSANs) => ({ '/c.yaml': configText({ Cluster: { ...QUICK, apiServer: { certSANs } } }) });
  const host = await fakeWorld(t).machine('cp1', { files: config() });
  const generate = async (...more) => {
    const line = 'nodeboot certs generate-csr --config /c.yaml --cert-dir /out/pki --kubeconfig-dir /out -o json';
    return JSON.parse(await outputOf(host, [...line.split(' '), ...more])).changes.map(({ target }) => target);
  };
  const planned = await generate('--dry-run');
  t.deepEqual(await generate(), planned);
  t.is(planned.length, 24);
  t.deepEqual(Object.keys(parse(host.read('/out/admin.conf')).users[0].user), ['client-key-data']);
  t.deepEqual(await generate(), []);

  host.write(config('new.example'));
  t.deepEqual(await generate(), ['/out/pki/apiserver.csr']);
  const { stdout } = spawnSync('openssl', ['req', '-verify', '-text', '-in', `${host.root}/out/pki/apiserver.csr`]);
  t.regex(String(stdout), /DNS:new\.example/);
});

test.serial("--print-manifest prints an add-on's objects, with kubeadm's defaults for what is empty", async (t) => {
  const KubeProxy = { mode: 'nftables', clientConnection: { kubeconfig: null }, bindAddress: '' };
  const config = `${configText({ KubeProxy })}iptables: { masqueradeAll: yes, masqueradeBit: 016 }\n`;
  const host = await fakeWorld(t).machine('cp1', { files: { '/c.yaml': config } });
  const before = host.tree();
  const print = async (name) =>
    documentsOf(await outputOf(host, `kubeadm init phase addon ${name} --print-manifest --config /c.yaml`));
  t.deepEqual((await print('coredns')).map(({ kind }) => kind).sort(), [
    ...['ClusterRole', 'ClusterRoleBinding', 'ConfigMap', 'Deployment', 'Service', 'ServiceAccount'],
  ]);
  t.like(parse((await print('kube-proxy')).find(({ kind }) => kind === 'ConfigMap').data['config.conf']), {
    mode: 'nftables',
    bindAddress: '0.0.0.0',
    clientConnection: { kubeconfig: '/var/lib/kube-proxy/kubeconfig.conf' },
    iptables: { masqueradeAll: true, masqueradeBit: 14 },
  });
  t.deepEqual(host.tree(), before);
  t.is((await host.cli('kubeadm init phase certs all --print-manifest')).exitCode, 2);
});

test.serial('each phase of reset does its own part', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  const before = cp2.snapshot();
  await outputOf(cp2, 'nodeboot reset --force phase preflight');
  t.deepEqual(cp2.snapshot(), before);

  await outputOf(cp2, 'nodeboot reset phase remove-etcd-member --force');
  t.deepEqual(cp1.members(), ['cp1']);
  t.true('/etc/kubernetes/kubelet.conf' in cp2.tree());

  await outputOf(cp2, 'nodeboot reset phase cleanup-node --force');
  t.false('/etc/kubernetes/kubelet.conf' in cp2.tree());
  t.deepEqual(cp2.pods.containers(), []);
});

test.serial('a flag may stand before its command', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const token = await outputOf(cp1, 'nodeboot --kubeconfig /etc/kubernetes/admin.conf --v=6 token --ttl 1h create');
  t.regex(token, /^\w{6}\.\w{16}\n$/);
  t.regex((await cp1.cli('nodeboot --kubeconfig /absent token create')).stderr, /\/absent does not exist/);
  // A value that is also a command's name is still a value.
  await outputOf(cp1, 'nodeboot token --description list create');
  t.regex(await outputOf(cp1, 'nodeboot token list'), / list /);
});

test.serial('a message is cut to what a person reads', async (t) => {
  const host = await fakeWorld(t).machine('w1');
  const unknown = Object.fromEntries(Array.from({ length: 10_000 }, (_, index) => [`key${index}`, 1]));
  for (const documents of [{ Join: unknown }, { Nodeboot: { nodeLabels: { a: 'x'.repeat(800_000) } } }]) {
    host.write({ '/c.yaml': configText(documents) });
    const { exitCode, stdout, stderr } = await host.cli('nodeboot config validate --config /c.yaml -o json');
    t.is(exitCode, 2);
    t.regex(stderr, /9997 more unknown keys|xxx…/);
    t.true(stdout.length + stderr.length < 3000, stderr.slice(0, 500));
  }
});
