// Three control planes and two workers that only their daemons join, and that are destroyed and replaced.
import test from 'ava';
import { createNodeKey } from '../../src/pki/keys.ts';
import { configText } from '../helpers/config-text.js';
import { BALANCER, etcdMembers, startBalancer, succeed } from '../helpers/control-plane-lab.js';
import { eventually, getNode, labHost, removeHosts, startHost } from '../helpers/lab.js';
import { startDaemon, writeDaemonUnit } from '../helpers/recovery-lab.js';

test.after.always(removeHosts);

const TOKEN = 'abcdef.0123456789abcdef';
const KEY = '0123456789abcdef'.repeat(4);
const BINDING = 'clusterrolebinding kubeadm:node-autoapprove-bootstrap';
const DAEMON = { approveJoins: { namePattern: 'w\\d' }, nodeRoles: ['worker'], deleteDeadNodes: { after: '30s' } };
const LONG_MS = 420_000;

let cp1;
let discovery;
const hosts = {};

async function boot(name, octet, documents) {
  const host = (hosts[name] = await startHost(name, octet));
  await host.write('/etc/nodeboot/config.yaml', configText(documents), 0o600);
  await writeDaemonUnit(host);
  await startDaemon(host);
  return host;
}

const bootControlPlane = (name, octet) =>
  boot(name, octet, {
    JoinConfiguration: { discovery, controlPlane: { certificateKey: KEY } },
    NodebootConfiguration: { daemon: DAEMON, successFile: '/run/joined' },
  });

const bootWorker = (name, octet) =>
  boot(name, octet, {
    JoinConfiguration: { discovery },
    NodebootConfiguration: { nodeRoles: ['worker'], successFile: '/run/joined' },
  });

const untilJoined = (host) =>
  eventually(`${host.name} to join`, () => host.sh('cat /run/joined'), LONG_MS).catch(async ({ message }) => {
    throw new Error(`${message}\n${await host.sh('journalctl -u nodeboot -n 60 -o cat')}`);
  });

const subjectsOf = async (host) => JSON.parse(await host.kubectl(`get ${BINDING} -o json`)).subjects ?? [];
const groupsProbe = async (host) => (await host.nodeboot('status')).json.probes.find(({ name }) => name === 'groups');

test('a token joins the allowed names, and nothing else', async (t) => {
  await startBalancer(...[10, 11, 12, 13].map((octet) => labHost('', octet)));
  cp1 = await boot('cp1', 10, {
    InitConfiguration: { bootstrapTokens: [{ token: TOKEN, ttl: '0s' }], certificateKey: KEY, skipPhases: ['addon'] },
    ClusterConfiguration: { controlPlaneEndpoint: BALANCER },
    NodebootConfiguration: { daemon: DAEMON, successFile: '/run/joined' },
  });
  await untilJoined(cp1);
  const { joinCommand } = await succeed(cp1, 'token create --print-join-command');
  const [pin] = /sha256:\w+/.exec(joinCommand);
  discovery = { bootstrapToken: { apiServerEndpoint: BALANCER, token: TOKEN, caCertHashes: [pin] } };
  t.deepEqual(await subjectsOf(cp1), []);

  await untilJoined(await bootWorker('w1', 20));
  await eventually(
    'the role',
    async () => (await getNode(cp1, 'w1')).metadata.labels['node-role.kubernetes.io/worker'] === '',
  );
  t.is(await cp1.kubectl('get csr -o jsonpath={.items[*].status.conditions[*].reason}'), 'NodebootApproved');

  const other = await startHost('w2', 21);
  const join = `join ${BALANCER} --token ${TOKEN} --discovery-token-ca-cert-hash ${pin}`;
  const codeAs = async (name) => (await other.nodeboot(`${join} --node-name ${name}`)).json.error?.code;
  t.deepEqual([await codeAs('db1'), await codeAs('w1')], ['CSR_DENIED', 'NODE_NAME_IN_USE']);

  // A kubelet that bootstraps by itself makes no check of the name.
  await other.sh(`export KUBECONFIG=/root/token.conf
    kubectl config set-cluster c --server https://${BALANCER} --insecure-skip-tls-verify
    kubectl config set-credentials u --token ${TOKEN}
    kubectl config set-context x --cluster c --user u && kubectl config use-context x`);
  const signerName = 'kubernetes.io/kube-apiserver-client-kubelet';
  const { csr } = await createNodeKey('w1');
  const spec = { request: btoa(csr), signerName, usages: ['digital signature', 'client auth'] };
  const request = {
    apiVersion: 'certificates.k8s.io/v1',
    kind: 'CertificateSigningRequest',
    metadata: { name: 'twin' },
    spec,
  };
  await other.sh('kubectl --kubeconfig /root/token.conf create --validate=false -f -', {
    input: JSON.stringify(request),
  });
  const decision = await eventually('the decision', () =>
    cp1.kubectl('get csr twin -o jsonpath={.status.conditions[0].message}'),
  );
  t.is(decision, 'Denied by nodeboot: w1 is a living node');

  t.deepEqual(
    (await succeed(other, `${join} --node-role worker`)).warnings.filter((text) => /role/.test(text)),
    [],
  );
  t.is((await getNode(cp1, 'w2')).metadata.labels['node-role.kubernetes.io/worker'], '');
  await other.remove();
});

test("kubeadm's binding is closed again, and a destroyed worker is replaced or deleted", async (t) => {
  await cp1.sh('kubeadm init phase bootstrap-token');
  await eventually('the binding to close', async () => (await subjectsOf(cp1)).length === 0);
  await eventually('w2 to be deleted', async () => !(await cp1.kubectl('get node w2 --ignore-not-found')), LONG_MS);

  await untilJoined(await bootWorker('w1', 22));
  const node = await getNode(cp1, 'w1');
  t.is(node.status.addresses[0].address, '10.77.0.22');
  await hosts.w1.remove();
});

test('two control planes join at once, after the upload has ended', async (t) => {
  await cp1.kubectl('-n kube-system delete secret kubeadm-certs');
  const others = await Promise.all([bootControlPlane('cp2', 11), bootControlPlane('cp3', 12)]);
  await Promise.all(others.map(untilJoined));
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2', 'cp3']);
  await eventually('three approvers', async () => /cp1, cp2, cp3$/.test((await groupsProbe(cp1)).observed));
});

for (const [where, octet] of [
  ['the same', 12],
  ['another', 13],
]) {
  test(`a destroyed control plane is replaced at ${where} address`, async (t) => {
    const cp3 = await bootControlPlane('cp3', octet);
    await untilJoined(cp3);
    t.regex(await cp3.sh('journalctl -u nodeboot -o cat'), /Removing the dead member cp3/);
    t.deepEqual(await etcdMembers(cp3), ['cp1', 'cp2', 'cp3']);
    t.is((await getNode(cp3, 'cp3')).status.addresses[0].address, cp3.address);
  });
}

test('the key is in a backup, and in no log or support bundle', async (t) => {
  await succeed(cp1, 'backup /root/backup.tar');
  await succeed(cp1, 'support-bundle /root/bundle.tar.gz');
  t.is(await cp1.sh(`tar -xOf /root/backup.tar | grep -ac ${KEY}`), '1');
  const everything =
    'tar -xOf /root/bundle.tar.gz; journalctl -o cat; find /var/lib/nodeboot /run/nodeboot -type f -exec cat {} +';
  t.is(await cp1.sh(`(${everything}) | grep -ac ${KEY} || true`), '0');
});

test('status says when nobody approves, and taking the setting away gives the approval back', async (t) => {
  const all = [cp1, hosts.cp2, hosts.cp3];
  for (const host of all) await host.sh('systemctl stop nodeboot');
  const { observed } = await eventually('the failure', async () => {
    const probe = await groupsProbe(cp1);
    return probe.outcome === 'fail' && probe;
  });
  t.regex(observed, /^Nobody approves joins/);
  for (const host of all) {
    await host.sh("sed -i '/approveJoins/d; /namePattern/d' /etc/nodeboot/config.yaml && systemctl start nodeboot");
  }
  await eventually('the binding to open', async () => (await subjectsOf(cp1)).length === 1);
  t.is((await cp1.attempt('ls /etc/kubernetes/pki/kubeadm-certs.key')).exitCode, 2);
});
