// The breakages that take long to show or to pass. test/lab/status.test.js has the others.
import test from 'ava';
import { assertNamed, edit, manifest, untilHealthy, withFlag } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, labHost, removeHosts, startHost } from '../helpers/lab.js';

const [cp, w1] = [labHost('cp', 10), labHost('w1', 11)];

test.before(async () => {
  await startHost('cp', 10);
  await startHost('w1', 11);
  await w1.sh('mount -t tmpfs -o size=200m disk /var/lib/kubelet');
  const { joinCommand } = await succeed(cp, 'init --skip-phases addon');
  await succeed(w1, `join ${argsOf(joinCommand)} --wait ready`);
  await untilHealthy(cp);
});

test.after.always(removeHosts);

const ETCDCTL =
  'etcdctl --cacert /etc/kubernetes/pki/etcd/ca.crt --cert /etc/kubernetes/pki/etcd/peer.crt --key /etc/kubernetes/pki/etcd/peer.key';
const NO_BACK_OFF = 'systemctl restart kubelet';

const ON_CONTROL_PLANE = {
  'an edited manifest': {
    ...withFlag('kube-scheduler', '--v=2'),
    ...{ probes: ['drift'], says: /kube-scheduler.yaml was edited by hand, in --v$/, hint: /--dry-run/ },
  },
  'an API server that exits on a flag': {
    ...withFlag(
      'kube-apiserver',
      '--enable-admission-plugins=Nonesuch',
      `{ pkill -KILL -x kube-apiserver; ${NO_BACK_OFF}; }`,
    ),
    ...{
      probes: ['kube-apiserver', 'drift'],
      says: /exited with code 1: .*Nonesuch.* is unknown/,
      hint: /Fix what it names/,
    },
  },
  'an etcd whose manifest was moved away': {
    ...{ by: `mv ${manifest('etcd')} /root/`, fix: `mv /root/etcd.yaml ${manifest('etcd')} && ${NO_BACK_OFF}` },
    ...{ probes: ['etcd'], says: /etcd.yaml is missing/, hint: /Put it back/ },
  },
  'an image that cannot be pulled': {
    ...edit(manifest('kube-scheduler'), 's#image: .*#image: 127.0.0.1:1/none:1#'),
    ...{ probes: ['kube-scheduler', 'drift'], says: /has not started: .*ImagePull/, hint: /Fix what it names/ },
  },
  'an etcd that is over its quota': {
    async by() {
      await cp.write(
        '/srv/etcd.yaml',
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\netcd: {local: {extraArgs: [{name: quota-backend-bytes, value: '8000000'}]}}",
      );
      await succeed(cp, 'init --skip-phases addon --config /srv/etcd.yaml');
      await cp.sh(`for n in $(seq 20); do head -c 1000000 /dev/zero | ${ETCDCTL} put /fill/$n || break; done`);
    },
    ...{ probes: ['etcd'], says: /takes no writes.*NOSPACE/, hint: /nodeboot etcd defrag/ },
  },
};

test('status names a network plugin that is gone', (t) =>
  assertNamed(t, w1, {
    ...{ by: 'mv /etc/cni/net.d/10-lab.conflist /root/', fix: 'cp /root/10-lab.conflist /etc/cni/net.d/' },
    ...{ probes: ['network'], says: /holds no CNI config/, hint: /network plugin/ },
  }));

test("status and check name a kubelet's disk that is 96 % full, of which DiskPressure is an echo", async (t) => {
  const by = 'head -c 192M /dev/zero >/var/lib/kubelet/fill';
  await assertNamed(t, w1, { by, probes: ['disk'], says: /96 % full/, hint: /df -h/ });
  const echo = async () =>
    (await w1.nodeboot('status')).json.probes.find(({ observed }) => /DiskPressure/.test(observed));
  t.like(await eventually('DiskPressure', echo), { name: 'node', causedBy: 'disk' });
  t.regex((await w1.nodeboot('check')).json.error.message, /^\[Disk\].* 96 % full/);
});

test('status names a clock that is wrong, and not the certificates that then look bad', async (t) => {
  for (const [days, says] of [
    [400, /400 days ahead of that of https/],
    [-2, /before the cluster's CA was made/],
  ]) {
    await w1.write('/root/clock.cjs', `const { now } = Date; Date.now = () => now() + ${days} * 86400e3;`);
    const { stdout } = await w1.attempt('NODE_OPTIONS=--require=/root/clock.cjs nodeboot status -o json');
    const causes = JSON.parse(stdout).problems.filter((problem) => !problem.includes('% full'));
    t.deepEqual(
      causes.map((problem) => says.test(problem)),
      [true],
      String(causes),
    );
  }
});

for (const [title, breakage] of Object.entries(ON_CONTROL_PLANE))
  test(`status names ${title}`, (t) => assertNamed(t, cp, breakage));
