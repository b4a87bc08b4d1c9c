// What the lab tests of control planes share.
import { X509Certificate } from 'node:crypto';
import { parse } from 'yaml';
import { eventually, lab } from './lab.js';

/** Runs nodeboot, which must succeed, and gives its result. */
export async function succeed(host, args) {
  const { exitCode, stderr, json } = await host.nodeboot(args);
  if (exitCode !== 0) throw new Error(`nodeboot ${args.split(' ')[0]} on ${host.name} exited ${exitCode}:\n${stderr}`);
  return json;
}

export const argsOf = (joinCommand) => joinCommand.replace(/^\w+ join /, '');

export const kubeadm = (host, args) => host.sh(`sysctl -qw net.ipv4.ip_forward=1 && kubeadm ${args}`);

const WRITABLE = '/etc /var/lib/kubelet /var/lib/nodeboot /var/lib/etcd /tmp /root';

/** Notes every path that init or join might write, and gives a function that lists what has changed since. */
export async function watchFiles(host) {
  const list = () => host.sh(`find ${WRITABLE} \\( -type f -exec md5sum {} + \\) -o -print 2>/dev/null | sort`);
  const before = (await list()).split('\n');
  return async () => {
    const now = (await list()).split('\n');
    const only = (lines, others, mark) => lines.filter((line) => !others.includes(line)).map((line) => mark + line);
    return [...only(before, now, '- '), ...only(now, before, '+ ')];
  };
}

/** The process IDs of the kubelet and the control plane. */
export const processesOf = (host) => host.sh("pgrep -l '^(kubelet|etcd|kube-(api|con|sch).*)$' || true");

export const etcdMembers = async (host) => {
  const pki = '/etc/kubernetes/pki/etcd';
  const tls = `--cacert ${pki}/ca.crt --cert ${pki}/peer.crt --key ${pki}/peer.key`;
  const { members } = JSON.parse(await host.sh(`etcdctl ${tls} member list -w json`));
  return members.map(({ name, isLearner }) => (isLearner ? `${name} (learner)` : name)).sort();
};

/** Starts `nodeboot ARGS`, and sends it a signal as soon as the shell test `when` holds. */
export const interrupt = (host, args, when, signal = 'KILL') =>
  host.attempt(
    `rm -f /run/progress; nodeboot ${args} >/dev/null 2>/run/progress & pid=$!
     until ${when} || ! kill -0 $pid; do sleep 0.01; done; kill -${signal} $pid; wait $pid`,
  );

export const said = (text) => `grep -qs '${text}' /run/progress`;

export const BALANCER = '10.77.0.1:6443';

/** Starts HAProxy at that address. */
export const startBalancer = (...hosts) => lab(['balancer', ...hosts.map(({ address }) => address.split('.').at(-1))]);

/** What the two tools must agree on: manifests, certificates, kubeconfigs, RBAC and add-ons. nodeboot's own identity is left out. */
export async function describeCluster(host) {
  const description = {};
  for (const path of (await host.sh("find /etc/kubernetes -type f ! -name 'nodeboot-client.*'")).split('\n')) {
    const [text, mode] = await Promise.all([host.read(path), host.sh(`stat -c %a ${path}`)]);
    description[path] = { mode, content: describeFile(path, text) };
  }
  const get = async (args) => JSON.parse(await host.kubectl(`get ${args} -o json`)).items;
  const objects = [
    ...(await get("clusterrole,clusterrolebinding,role,rolebinding -A -l '!kubernetes.io/bootstrapping'")),
    ...(await get('-n kube-system deploy/coredns ds/kube-proxy svc/kube-dns cm/coredns cm/kubeadm-config')),
  ];
  for (const { kind, metadata, status, data, ...body } of objects) {
    // Only newer releases of kubeadm make the first.
    if (['kubeadm:apiserver-kubelet-client', 'nodeboot:control-plane'].includes(metadata.name)) continue;
    const stored = data?.ClusterConfiguration
      ? { encryptionAlgorithm: 'RSA-2048', ...parse(data.ClusterConfiguration) }
      : data;
    description[`${kind}/${metadata.namespace}/${metadata.name}`] = {
      labels: metadata.labels,
      stored,
      ...body,
      has: !!status,
    };
  }
  const node = await eventually('the Node', async () => (await get('node'))[0]);
  const taints = node.spec.taints.filter(({ key }) => !key.startsWith('node.kubernetes.io/'));
  return { ...description, node: { labels: node.metadata.labels, taints } };
}

export function describeFile(path, text) {
  if (path.endsWith('.crt')) return describeCertificate(text);
  if (path.endsWith('.yaml')) {
    // kubeadm writes out two fields that say nothing.
    return parse(text, (key, value) => (['status', 'creationTimestamp'].includes(key) ? undefined : value));
  }
  // A leaf's certificate tells the kind of its key.
  if (/(?<![cs]a)\.key$/.test(path)) return text.split('\n')[0].replace(/ (EC|RSA) /, ' ');
  if (!path.endsWith('.conf')) return text.split('\n')[0];
  const { clusters, users, contexts } = parse(text);
  const [{ server }, { user }] = [clusters[0].cluster, users[0]];
  const embedded = user['client-certificate-data'];
  return embedded ? { server, contexts, ...describeCertificate(Buffer.from(embedded, 'base64')) } : { server, user };
}

function describeCertificate(pem) {
  const { subject, issuer, subjectAltName, keyUsage, ca, validFrom, validTo, publicKey } = new X509Certificate(pem);
  const key = publicKey.asymmetricKeyDetails;
  // Where no algorithm is named, kubeadm's leaves are the one and nodeboot's the other.
  const isUsual = key.modulusLength === 2048 || key.namedCurve === 'prime256v1';
  const days = Math.round((Date.parse(validTo) - Date.parse(validFrom)) / 86_400_000);
  return {
    subject,
    issuer,
    names: [...new Set(subjectAltName?.toLowerCase().split(', '))].sort(),
    keyUsage,
    ca,
    days,
    key: ca || !isUsual ? key : 'RSA-2048 or P-256',
  };
}

const clusterYaml = (version) => `
apiVersion: kubeadm.k8s.io/v1beta3
kind: InitConfiguration
patches: { directory: /srv/patches }
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
kubernetesVersion: v${version}
clusterName: lab
controlPlaneEndpoint: cp:6443
networking: { podSubnet: 10.244.0.0/16, serviceSubnet: 10.100.0.0/16, dnsDomain: lab.example }
etcd: { local: { serverCertSANs: [etcd.example], extraArgs: { snapshot-count: '5000' } } }
apiServer:
  certSANs: [api.example, '*.api.example', 192.0.2.7]
  extraArgs: { audit-log-maxage: '3', enable-admission-plugins: 'NodeRestriction,AlwaysPullImages' }
  extraVolumes: [{ name: audit, hostPath: /var/log/audit, mountPath: /audit, pathType: DirectoryOrCreate }]
`;

const PATCHES = {
  'kube-scheduler.yaml': `spec:
  containers: [{ name: kube-scheduler, resources: { limits: { memory: 1Gi } }, volumeMounts: [{ name: a, mountPath: /a }] }]
  volumes: [{ name: a, emptyDir: {} }]`,
  'etcd+json.json': '[{ "op": "add", "path": "/spec/containers/0/command/-", "value": "--log-level=warn" }]',
  'kube-controller-manager+merge.yaml': 'metadata: { annotations: { patched: "yes" } }',
  'kubeletconfiguration.yaml': 'maxPods: 77',
};

/** Puts on a host a config that uses much of kubeadm's, and gives the arguments of an init with it. */
export async function writeRichConfig(host, version) {
  await host.write('/srv/cluster.yaml', clusterYaml(version));
  for (const [name, text] of Object.entries(PATCHES)) await host.write(`/srv/patches/${name}`, text);
  return 'init --config /srv/cluster.yaml --upload-certs';
}
