// What a later run makes of a control plane that somebody else has changed, or that a run was killed on.
import { randomBytes } from 'node:crypto';
import test from 'ava';
import { interrupt, kubeadm, processesOf, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';

test.after.always(removeHosts);

const CLUSTER = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n';
const API_SERVER = '/etc/kubernetes/manifests/kube-apiserver.yaml';
const ETCD = '/etc/kubernetes/manifests/etcd.yaml';
const ENCRYPTION = '/etc/kubernetes/pki/encryption.yaml';

// The tests take one control plane of kubeadm's through its life, in order.
let cp;
let config;

/** Edits a manifest in one step, and waits until the process that `isNew` looks for has an API server that serves. */
async function edit(path, script, isNew) {
  await cp.sh(`sed '${script}' ${path} >/etc/kubernetes/edited && mv /etc/kubernetes/edited ${path}`);
  await eventually('the edited pod', () => cp.sh(`${isNew} && echo yes`));
  await eventually('the API server', () => cp.kubectl('--request-timeout 3s get --raw /readyz'));
}

/** The YAML between the first and the last line of a hint. */
const settingsIn = ({ hint }) => `${hint.split('\n').slice(1, -1).join('\n')}\n`;

test("init stops for an encryption flag that was added to kubeadm's manifest, and its advice keeps it", async (t) => {
  cp = await startHost('cp', 10, { units: true });
  await kubeadm(cp, 'init --kubernetes-version "$(kubeadm version -o short)" --skip-phases addon');
  const providers = [{ aescbc: { keys: [{ name: 'one', secret: randomBytes(32).toString('base64') }] } }];
  const header = { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration' };
  const resources = [{ resources: ['secrets'], providers: [...providers, { identity: {} }] }];
  await cp.write(ENCRYPTION, JSON.stringify({ ...header, resources }), 0o600);
  const flag = `--encryption-provider-config=${ENCRYPTION}`;
  await edit(API_SERVER, `\\|- kube-apiserver$|a\\    - ${flag}`, 'pgrep -f "^kube-apiserver --encryption"');
  await cp.kubectl('create secret generic kept --from-literal word=plain');

  const [manifest, processes] = [await cp.read(API_SERVER), await processesOf(cp)];
  const { exitCode, json } = await cp.nodeboot('init');
  t.deepEqual([exitCode, json.error.code, json.changes], [3, 'MANIFEST_EDITED', []]);
  t.is(await processesOf(cp), processes);

  config = `${CLUSTER}dns: { disabled: true }\nproxy: { disabled: true }\n${settingsIn(json.error)}`;
  await cp.write('/srv/cluster.yaml', config);
  await succeed(cp, 'init --config /srv/cluster.yaml');
  t.is(await cp.read(API_SERVER), manifest);
  t.is(atob(await cp.kubectl('get secret kept -o jsonpath={.data.word}')), 'plain');
  t.like(await succeed(cp, 'status'), { drift: [] });
});

test('after a run with a bad flag is killed, the same command puts the old API server back', async (t) => {
  await cp.write('/srv/bad.yaml', config.replace(/^( +)- name/m, '$1- { name: no-such-flag, value: x }\n$&'));
  const manifest = await cp.read(API_SERVER);
  const killed = await interrupt(cp, 'init --config /srv/bad.yaml', `grep -qs no-such-flag ${API_SERVER}`);
  t.is(killed.exitCode, 137, await cp.read('/run/progress'));

  const { exitCode, json } = await cp.nodeboot('init --config /srv/bad.yaml');
  t.is(exitCode, 6);
  t.regex(json.error.message, /unknown flag: --no-such-flag$/);
  t.is(await cp.read(API_SERVER), manifest);
  t.is(await cp.kubectl('get --raw /livez'), 'ok', 'it serves as soon as the command has returned');
  t.is(await cp.sh('ls -A /etc/kubernetes/manifests /var/lib/nodeboot | grep -c "nodeboot-\\|journal" || true'), '0');
});

test('init never takes etcd off the data that it was restored to', async (t) => {
  const tls = '--cacert ca.crt --cert peer.crt --key peer.key';
  const url = `https://${cp.address}:2380`;
  await cp.sh(`cd /etc/kubernetes/pki/etcd && etcdctl ${tls} snapshot save /srv/etcd.db`);
  const member = `--name cp --initial-cluster cp=${url} --initial-advertise-peer-urls ${url}`;
  await cp.sh(
    `etcdutl snapshot restore /srv/etcd.db --data-dir /var/lib/restored ${member} --bump-revision 1000 --mark-compacted`,
  );
  await edit(ETCD, 's|/var/lib/etcd|/var/lib/restored|', 'pgrep -f "etcd .*data-dir=/var/lib/restored"');
  await eventually('a write', () => cp.kubectl('--request-timeout 5s label --overwrite secret kept after=restore'));

  const changedFiles = await watchFiles(cp);
  let error;
  for (const option of ['', '--overwrite-edits']) {
    const { exitCode, json } = await cp.nodeboot(`init --config /srv/cluster.yaml ${option}`);
    ({ error } = json);
    t.deepEqual([exitCode, error.code], [3, 'ETCD_DATA_MOVED']);
  }
  t.deepEqual(await changedFiles(), []);

  const manifest = await cp.read(ETCD);
  await cp.write('/srv/cluster.yaml', config + settingsIn(error));
  await succeed(cp, 'init --config /srv/cluster.yaml');
  t.false((await succeed(cp, 'init')).changed);
  t.is(await cp.read(ETCD), manifest);
  t.is(await cp.kubectl('get secret -l after=restore -o name'), 'secret/kept');
});
