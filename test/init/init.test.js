import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { nodeboot, nodebootJson } from '../helpers/cli.js';
import { makeTree, readTree } from '../helpers/tree.js';

const CLUSTER = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\nencryptionAlgorithm: ECDSA-P256\n';
const FACTS = '--kubelet-version 1.34.3 --cri-socket /run/c.sock --cgroup-driver systemd --node-name cp --config -';

const init = (root, words, yaml = '') =>
  nodebootJson(`init ${words} --root ${root} ${FACTS} --apiserver-advertise-address 192.0.2.10`.split(/ +/), {
    input: CLUSTER + yaml,
  });

test('--root writes a whole control plane, and a second run changes nothing', async (t) => {
  const root = makeTree(t);
  const { json } = await init(root, '--apiserver-cert-extra-sans api.example --service-cidr 10.100.0.0/16');
  t.true(json.ok);
  const files = readTree(root);
  const certificate = new X509Certificate(files['/etc/kubernetes/pki/apiserver.crt']);
  t.truthy(certificate.checkHost('api.example') && certificate.checkIP('10.100.0.1'));
  t.regex(files['/var/lib/kubelet/config.yaml'], /clusterDNS:\n- "?10\.100\.0\.10/);
  t.false(Object.values(files).some((text) => text.includes(root)));
  t.false((await init(root, '--apiserver-cert-extra-sans api.example --service-cidr 10.100.0.0/16')).json.changed);
});

test('a phase writes its own files alone', async (t) => {
  const root = makeTree(t);
  const targets = async (phase) => (await init(root, `phase ${phase}`)).json.changes.map(({ target }) => target);
  t.deepEqual(await targets('certs ca'), ['/etc/kubernetes/pki/ca.key', '/etc/kubernetes/pki/ca.crt']);
  t.deepEqual(await targets('kubeconfig kubelet'), ['/etc/kubernetes/kubelet.conf']);
  t.deepEqual(await targets('etcd local'), ['/etc/kubernetes/manifests/etcd.yaml']);
});

test('an option before the phase is not lost', async (t) => {
  const root = makeTree(t);
  t.true((await init(root, '--dry-run phase certs all')).json.changed);
  const { exitCode, stderr } = await nodeboot(['init', '--root', root, '--dry-run', '--', 'phase', 'no-such']);
  t.is(exitCode, 2);
  t.regex(stderr, /--dry-run must come after "phase"/);
  t.deepEqual(readTree(root), {});
});

test('a label that describes the kubelet means its version', async (t) => {
  for (const label of ['stable', 'stable-1', 'stable-1.34', 'latest-1.34']) {
    const root = makeTree(t);
    await init(root, `phase control-plane scheduler --kubernetes-version ${label}`);
    t.regex(readTree(root)['/etc/kubernetes/manifests/kube-scheduler.yaml'], /kube-scheduler:v1\.34\.3$/m, label);
  }
});

const REFUSED = [
  ['--kubernetes-version stable-1.33', '', /stable-1\.33, which this host's version, 1\.34\.3, is not/],
  ['--kubernetes-version 1.29.4', '', /from 1\.30 to 1\.37/],
  ['--pod-network-cidr 10.244.0.0', '', /expected a CIDR/],
  ['--token-ttl 1d', '', /duration/],
  ['--certificate-key abc', '', /64 hex digits/],
  ['--standalone', '', /standalone kubelet has none/],
  ['--patches /no/such/folder', '', /no such folder/],
  ['', 'etcd: { local: {}, external: { endpoints: ["https://e.example"] } }', /local or external/],
];

for (const [words, yaml, message] of REFUSED) {
  test(`refuses ${words || yaml}, and writes nothing`, async (t) => {
    const root = makeTree(t);
    const { exitCode, json } = await init(root, words, yaml);
    t.is(exitCode, 2);
    t.regex(json.error.message, message);
    t.deepEqual(readTree(root), {});
  });
}

test('a token and a certificate key need no cluster', async (t) => {
  t.regex((await nodeboot(['token', 'generate'])).stdout, /^[a-z0-9]{6}\.[a-z0-9]{16}$/);
  t.regex((await nodeboot(['certs', 'certificate-key'])).stdout, /^[0-9a-f]{64}$/);
});
