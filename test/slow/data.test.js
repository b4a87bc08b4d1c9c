import { randomBytes } from 'node:crypto';
import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';
import { switchToOpenRc } from '../helpers/openrc-lab.js';

test.after.always(removeHosts);

const INIT = 'init --control-plane-endpoint 10.77.0.10:6443';
const MOUNTED = '/srv/disk /var/lib/etcd none bind,nofail 0 0\n';
const hosts = {};

const readSecret = (name) =>
  eventually('the Secret', () => hosts.cp.kubectl(`--request-timeout 5s get secret ${name} -o jsonpath={.data.a}`));

test.serial('etcd does not start when its nofail mount has failed, or is empty', async (t) => {
  const cp = (hosts.cp = await startHost('cp', 10));
  await cp.write('/etc/fstab', MOUNTED);
  await cp.sh('mkdir -p /srv/disk /var/lib/etcd && systemctl daemon-reload && mount /var/lib/etcd');
  await succeed(cp, INIT);
  await cp.kubectl('create secret generic first --from-literal a=b');
  t.like(await succeed(cp, INIT), { changed: false });
  const uid = await cp.kubectl('get namespace kube-system -o jsonpath={.metadata.uid}');
  t.like(JSON.parse(await cp.read('/var/lib/nodeboot/data.json')), { clusterId: uid, mounts: ['/var/lib/etcd'] });

  for (const [fstab, problem] of [
    ['none /var/lib/etcd nosuchfs nofail 0 0\n', /is not mounted/],
    ['none /var/lib/etcd tmpfs nofail 0 0\n', /holds no data/],
  ]) {
    await cp.write('/etc/fstab', fstab);
    await cp.reboot();
    t.not((await cp.attempt('systemctl start kubelet')).exitCode, 0);
    t.regex((await cp.nodeboot('status')).json.problems.join(), problem);
    for (const line of [INIT, 'backup /srv/b.tar'])
      t.is((await cp.nodeboot(line)).json.error.code, 'ETCD_DATA_MISSING');
    t.is(await cp.sh('ls /var/lib/etcd; pgrep -x kubelet; true'), '');
  }
  await cp.write('/etc/fstab', MOUNTED);
  await cp.reboot();
  t.is(await readSecret('first'), btoa('b'));
});

test.serial('a second host does not init behind the same endpoint', async (t) => {
  const other = await startHost('other', 11);
  t.like(await other.nodeboot(INIT), { exitCode: 5, json: { error: { code: 'CLUSTER_EXISTS' } } });
  await other.remove();
});

test.serial('Secrets that are written during a run that fails can be read after its undo', async (t) => {
  const { cp } = hosts;
  const keys = [{ name: 'one', secret: randomBytes(32).toString('base64') }];
  const resources = [{ resources: ['secrets'], providers: [{ secretbox: { keys } }, { identity: {} }] }];
  const header = { apiVersion: 'apiserver.config.k8s.io/v1', kind: 'EncryptionConfiguration' };
  await cp.write('/etc/kubernetes/enc/config.yaml', JSON.stringify({ ...header, resources }), 0o600);
  const apiServer = {
    extraArgs: [{ name: 'encryption-provider-config', value: '/enc/config.yaml' }],
    extraVolumes: [{ name: 'enc', hostPath: '/etc/kubernetes/enc', mountPath: '/enc' }],
  };
  const scheduler = { extraArgs: [{ name: 'no-such-flag', value: '1' }] };
  await cp.write('/srv/bad.yaml', configText({ ClusterConfiguration: { apiServer, scheduler } }));
  await cp.write('/srv/good.yaml', configText({ ClusterConfiguration: { apiServer } }));

  const running = cp.nodeboot(`${INIT} --config /srv/bad.yaml`);
  const write = 'kubectl --kubeconfig /etc/kubernetes/admin.conf create secret generic second --from-literal a=c';
  await eventually('a write', () => cp.sh(`pgrep -f '^kube-apiserver.*encryption-provider' && ${write}`));
  const { json, stderr } = await running;
  t.is(json.error?.code, 'CHANGES_KEPT', stderr);
  t.is(await readSecret('second'), btoa('c'));
  t.regex((await cp.nodeboot(`${INIT} --overwrite-edits`)).json.error.message, /\[StoredData\]/);
  await succeed(cp, `${INIT} --config /srv/good.yaml`);
});

test.serial('the backup of a reset brings the cluster back', async (t) => {
  const { backup } = await succeed(hosts.cp, 'reset --force');
  await succeed(hosts.cp, `restore ${backup} --yes`);
  t.deepEqual([await readSecret('first'), await readSecret('second')], ['b', 'c'].map(btoa));
});

test.serial("OpenRC does not start a kubelet without etcd's data", async (t) => {
  const cp = await startHost('cp', 10);
  await switchToOpenRc(cp);
  await succeed(cp, 'init');
  await cp.sh('rc-service kubelet stop && mv /var/lib/etcd/member /srv/member');
  t.regex((await cp.attempt('rc-service kubelet start')).stderr, /holds no data/);
  t.is(await cp.sh('pgrep -x kubelet; true'), '');
  await cp.sh('mv /srv/member /var/lib/etcd/member && rc-service kubelet start >/dev/null 2>&1');
  await eventually('the kubelet', () => cp.sh('pgrep -x kubelet'));
});
