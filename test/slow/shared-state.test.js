// What control planes must agree on: their keys, their rights, their members and their Nodes.
import { randomBytes } from 'node:crypto';
import test from 'ava';
import { untilHealthy } from '../helpers/breakages.js';
import { argsOf, etcdMembers, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { eventually, getNode, removeHosts } from '../helpers/lab.js';
import { namedHost, startFirst } from '../helpers/recovery-lab.js';

const CONFIG = '/etc/kubernetes/encryption/config.yaml';
const ROLE = 'node-role.kubernetes.io/control-plane';
const KEY = randomBytes(32).toString('hex');
const UPLOAD = `init phase upload-certs --upload-certs --certificate-key ${KEY}`;
const newKey = (name) => `{ name: ${name}, secret: ${randomBytes(32).toString('base64')} }`;

let cp1, cp2, addWorker, join, shared;

test.before(async () => {
  ({ cp1, addWorker } = await startFirst(`--skip-phases addon --certificate-key ${KEY}`));
  join = `join ${argsOf((await succeed(cp1, `token create --print-join-command --certificate-key ${KEY}`)).joinCommand)}`;
  shared = await cp1.read(CONFIG);
  cp2 = await namedHost('cp2');
});
test.after.always(removeHosts);

const probeOf = async (host, name) => (await host.nodeboot('status')).json.probes.find((probe) => probe.name === name);

async function restartWith(host, config) {
  await host.write(CONFIG, config, 0o600);
  await host.sh('pid=$(pgrep -x kube-apiserver); kill -9 $pid; while kill -0 $pid 2>/dev/null; do sleep 0.1; done');
  await eventually('the API server', () => host.kubectl(`--server https://${host.address}:6443 get --raw /livez`));
}

test.serial('an upload with the same key changes nothing, until a file does', async (t) => {
  const { tokens } = await succeed(cp1, 'token list');
  t.like(await succeed(cp1, UPLOAD), { changed: false, certificateKey: KEY });
  await cp1.sh('echo >>/etc/kubernetes/pki/sa.pub');
  t.true((await succeed(cp1, UPLOAD)).changed);
  t.is((await succeed(cp1, 'token list')).tokens.length, tokens.length);
});

test.serial('a control plane with other keys is refused before any change', async (t) => {
  for (const [config, message] of [
    [shared.replace(/\{ name: first.*?\}/, newKey('first')), /has another secret for the secretbox key first/],
    [shared.replace('keys: [', `keys: [${newKey('rash')}, `), /would write Secrets with the secretbox key rash/],
  ]) {
    await cp2.write(CONFIG, config, 0o600);
    const changedFiles = await watchFiles(cp2);
    t.regex((await cp2.nodeboot(join)).json.error.message, message);
    t.deepEqual(await changedFiles(), []);
  }
});

test.serial("with the cluster's keys it joins, and its serving certificate is approved and never denied", async (t) => {
  await cp2.write(CONFIG, shared, 0o600);
  await succeed(cp2, join);
  const decisions = async () =>
    JSON.parse(await cp1.kubectl('get csr -o json'))
      .items.filter(({ spec }) => spec.username === 'system:node:cp2' && spec.signerName.endsWith('serving'))
      .map(({ status }) => status.conditions?.[0].type);
  await eventually('an approval', async () => (await decisions()).includes('Approved'));
  t.false((await decisions()).includes('Denied'));

  // Whether its API server or its request comes first is chance. Here the API server does.
  await cp1.kubectl(`label node cp2 ${ROLE}-`);
  await cp1.kubectl('delete csr --all');
  await cp2.sh('rm /var/lib/kubelet/pki/kubelet-server-*; systemctl restart kubelet');
  await eventually('the approver to wait', () => cp1.sh("journalctl -u nodeboot | grep 'waits for cp2'"));
  t.deepEqual(await decisions(), [undefined]);
  await cp1.kubectl(`label node cp2 ${ROLE}=`);
  t.is(await eventually('a decision', async () => (await decisions())[0]), 'Approved');
  await untilHealthy(cp2);
});

test.serial('status fails once an API server cannot read a Secret, and passes when it has the key', async (t) => {
  const key = newKey('next');
  await restartWith(cp2, shared.replace('keys: [', `keys: [${key}, `));
  t.is((await probeOf(cp1, 'secrets')).outcome, 'pass');
  await eventually('a write', () => cp2.kubectl(`--server https://${cp2.address}:6443 create secret generic lost`));
  const assertFails = async (host, who) => {
    const { observed } = await eventually(`${host.name} to fail`, async () =>
      [await probeOf(host, 'secrets')].find(({ outcome }) => outcome === 'fail'),
    );
    t.regex(observed, new RegExp(`^${who} lacks an encryption key.*default/lost`));
  };
  await assertFails(cp1, 'This API server');
  await assertFails(cp2, `The API server https://${cp1.address}:6443`);
  await restartWith(cp1, shared);
  await assertFails(cp1, 'This API server');
  t.regex((await cp1.nodeboot('status')).json.problems.join('\n'), /lacks an encryption key/);

  shared = shared.replace('keys: [', `keys: [${key}, `);
  await restartWith(cp1, shared);
  for (const host of [cp1, cp2])
    await eventually('a pass', async () => (await probeOf(host, 'secrets')).outcome === 'pass');
});

test.serial(
  "without the administrators' binding, status fails with a step that works, and commands exit 5",
  async (t) => {
    for (const host of [cp1, cp2]) await untilHealthy(host);
    await cp1.kubectl('delete clusterrolebinding kubeadm:cluster-admins');
    t.is((await probeOf(cp1, 'rights')).outcome, 'fail');
    for (const command of ['upgrade node', 'rollout history', 'token create']) {
      const { exitCode, json } = await cp2.nodeboot(command);
      t.deepEqual([exitCode, json.error.code], [5, 'API_REFUSED'], command);
    }
    await cp2.sh((await probeOf(cp2, 'rights')).hint.split('Run: ')[1]);
    for (const host of [cp1, cp2]) await untilHealthy(host);
  },
);

test.serial('a control plane whose member was removed is told so, and joins again after a reset', async (t) => {
  await succeed(cp1, 'remove cp2 -y --ignore-preflight-errors NodeAlive');
  const { exitCode, json } = await cp2.nodeboot(join);
  t.deepEqual([exitCode, json.error.code], [5, 'ETCD_MEMBER_REMOVED']);
  await succeed(cp2, 'reset --force');
  await cp2.write(CONFIG, shared, 0o600);
  await succeed(cp2, join);
  t.deepEqual(await etcdMembers(cp1), ['cp1', 'cp2']);
});

test.serial("no worker takes a control plane's Node, and a new machine is told what it inherits", async (t) => {
  const asWorker = join.replace(/ --control-plane.*/, '');
  await succeed(cp2, 'reset --force');
  const { code, hint } = (await cp2.nodeboot(asWorker)).json.error;
  t.is(code, 'NODE_NAME_IN_USE');
  t.regex(hint, /nodeboot remove cp2$/);
  await cp2.remove();

  await (await addWorker()).remove();
  await cp1.kubectl('cordon w1');
  await cp1.kubectl('label node w1 disk=ssd');
  const isDead = async () => (await getNode(cp1, 'w1')).status.conditions.some(({ status }) => status === 'Unknown');
  await eventually('w1 to be dead', isDead);
  const { warningDetails } = await succeed(await namedHost('w1'), asWorker);
  const { message } = warningDetails.find((warning) => warning.code === 'NODE_INHERITED');
  t.regex(message, /its cordon.*its labels disk=ssd\./);
  await cp1.sh(`export KUBECONFIG=/etc/kubernetes/admin.conf; ${message.split('To end that: ')[1]}`);
  const { spec, metadata } = await getNode(cp1, 'w1');
  t.deepEqual([spec.unschedulable, metadata.labels.disk], [undefined, undefined]);
});
