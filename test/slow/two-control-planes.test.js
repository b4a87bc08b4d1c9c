import test from 'ava';
import { argsOf, etcdMembers, processesOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';

test.after.always(removeHosts);

let cp1;
let made;

test("a static pod that mounts super-admin.conf may be there before init, as kube-vip's is", async (t) => {
  cp1 = await startHost('cp1', 10);
  const container = {
    name: 'vip',
    image: 'lab.invalid/busybox:1',
    command: ['sh', '-c', 'grep -o kubernetes-super-admin /admin.conf | head -1 >/index.html; httpd -f -p 8080 -h /'],
    volumeMounts: [{ name: 'kubeconfig', mountPath: '/admin.conf' }],
  };
  const volumes = [{ name: 'kubeconfig', hostPath: { path: '/etc/kubernetes/super-admin.conf' } }];
  const spec = { hostNetwork: true, containers: [container], volumes };
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { name: 'vip', namespace: 'kube-system' }, spec };
  await cp1.write('/etc/kubernetes/manifests/vip.json', JSON.stringify(pod));

  made = await succeed(cp1, `init --control-plane-endpoint ${cp1.address}:6443 --upload-certs --skip-phases addon`);
  t.is(await eventually('the pod', () => cp1.sh('curl -sf http://127.0.0.1:8080/')), 'kubernetes-super-admin');
});

test('reset keeps the data of a voter while the other member is away, and leaves when it is back', async (t) => {
  const cp2 = await startHost('cp2', 11);
  await succeed(cp2, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  const hasData = async () => (await cp2.sh('ls /var/lib/etcd')) === 'member';
  const refuses = async () => {
    const { exitCode, json } = await cp2.nodeboot('reset --force --timeout 12s');
    t.deepEqual([exitCode, json.error?.code, json.changes], [4, 'ETCD_UNAVAILABLE', []]);
    t.true(await hasData());
  };

  await cp1.sh('ip link set eth0 down');
  await refuses();
  t.regex(await processesOf(cp2), /etcd/);

  // With its etcd down too, only the data says that there are other members.
  const manifest = '/etc/kubernetes/manifests/etcd.yaml';
  await cp2.sh(`mv ${manifest} /srv`);
  await eventually('etcd to stop', async () => !(await processesOf(cp2)).includes('etcd'));
  await refuses();
  await cp2.sh(`mv /srv/etcd.yaml ${manifest}`);

  const resetting = succeed(cp2, 'reset --force');
  await cp1.sh('sleep 8; ip link set eth0 up');
  await resetting;
  t.false(await hasData());
  t.deepEqual(await etcdMembers(cp1), ['cp1']);
  t.truthy(
    await eventually('a write', () => cp1.kubectl('--request-timeout 5s label --overwrite node cp1 after=reset')),
  );
});
