import { readFile } from 'node:fs/promises';
import test from 'ava';
import { manifest, untilHealthy } from '../helpers/breakages.js';
import { argsOf, etcdMembers, interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, runPod, startHost, startKubeadmControlPlane } from '../helpers/lab.js';
import { reboot, untilWritten } from '../helpers/recovery-lab.js';

test.afterEach.always(removeHosts);

const RESTORE = 'restore /srv/cluster.tar --yes';
const markersOf = (host) => host.kubectl('get configmap before after --ignore-not-found -o name');

async function carry(from, name, octet, options) {
  const backup = await readFile(await from.path('/srv/cluster.tar'));
  await from.remove();
  const host = await startHost(name, octet, options);
  await host.write('/srv/cluster.tar', backup);
  return host;
}

test('on the same host, a restore is undone at a signal, and finished after a kill and a reboot', async (t) => {
  const cp = await startHost('cp', 10, { containerd: 2 });
  await succeed(cp, 'init --skip-phases addon');
  await untilWritten(cp, 'before');
  await succeed(cp, 'backup /srv/cluster.tar');
  await untilWritten(cp, 'after');

  t.is((await interrupt(cp, RESTORE, said('Starting the kubelet'), 'TERM')).exitCode, 143);
  await untilHealthy(cp);
  t.deepEqual(
    [await markersOf(cp), await cp.sh('ls -A /var/lib/etcd')],
    ['configmap/before\nconfigmap/after', 'member'],
  );

  t.is((await interrupt(cp, RESTORE, said('Making etcd'))).exitCode, 137);
  await reboot(cp);
  t.regex((await cp.nodeboot('status')).json.problems.join(), /^A run of 'nodeboot restore' was interrupted$/);
  const { keptAt } = await succeed(cp, RESTORE);
  await untilHealthy(cp);
  t.deepEqual([await markersOf(cp), await cp.sh(`ls ${keptAt}`)], ['configmap/before', 'nodeboot-cluster\nsnap\nwal']);
});

test("kubeadm's cluster, with encryption added by hand and an image without etcdutl, comes back at its address", async (t) => {
  const cp = await startKubeadmControlPlane('cp', 10, { version: '1.33.4' });
  const w1 = await startHost('w1', 11, { version: '1.33.4' });
  await succeed(w1, `join ${cp.joinArgs}`);
  const providers = [{ secretbox: { keys: [{ name: 'k', secret: btoa('k'.repeat(32)) }] } }, { identity: {} }];
  const config = {
    apiVersion: 'apiserver.config.k8s.io/v1',
    kind: 'EncryptionConfiguration',
    resources: [{ resources: ['secrets'], providers }],
  };
  await cp.write('/etc/kubernetes/pki/encryption.yaml', JSON.stringify(config));
  await cp.sh(
    `sed -i 's#^    - kube-apiserver#&\\n    - --encryption-provider-config=/etc/kubernetes/pki/encryption.yaml#' ${manifest('kube-apiserver')}`,
  );
  await eventually('the new API server', () => cp.sh("pgrep -f '^kube-apiserver --encryption'"));
  await eventually('a Secret', () => cp.kubectl('create secret generic vault --from-literal=word=open-sesame'));
  await succeed(cp, 'backup /srv/cluster.tar');

  const next = await carry(cp, 'cp', 10, { version: '1.33.4', units: true });
  t.false((await next.sh('cat /srv/cluster.tar')).includes('open-sesame'));
  t.like(await succeed(next, RESTORE), { formerMembers: [] });
  t.is(atob(await next.kubectl('get secret vault -o jsonpath={.data.word}')), 'open-sesame');
  t.is(await runPod(next, 'w1', 'echo again'), 'again');
  t.regex(await next.sh('kubeadm token create --print-join-command'), new RegExp(cp.joinArgs.split(' ').at(-1)));
});

test('at another address and with no endpoint, its join command brings the old worker back', async (t) => {
  const cp = await startHost('cp', 10);
  const w1 = await startHost('w1', 11);
  const join = `join ${argsOf((await succeed(cp, 'init')).joinCommand)}`;
  await succeed(w1, join);
  await succeed(cp, 'backup /srv/cluster.tar');

  const next = await carry(cp, 'next', 12);
  const { warnings } = await succeed(next, RESTORE);
  const [, address] = /join command again, with (\S+) as its address/.exec(warnings.join('\n'));
  await succeed(w1, join.replace(`${cp.address}:6443`, address));
  await succeed(next, 'remove cp --yes');
  await next.kubectl('-n kube-system rollout status daemonset kube-proxy --timeout=150s');
  t.is(await runPod(next, 'w1', 'echo again'), 'again');
  for (const host of [next, w1]) await untilHealthy(host);
  const w2 = await startHost('w2', 13);
  await succeed(w2, `join ${argsOf(await next.sh('nodeboot token create --print-join-command'))} --wait ready`);
});

test('the survivor of two recovers after a reboot too, when its etcd answers nobody', async (t) => {
  const cp1 = await startHost('cp1', 10);
  const cp2 = await startHost('cp2', 11);
  const made = await succeed(cp1, `init --control-plane-endpoint ${cp1.address} --upload-certs --skip-phases addon`);
  await succeed(cp2, `join ${argsOf(made.controlPlaneJoinCommand)}`);
  await untilWritten(cp1, 'before');
  await cp2.sh('iptables -I INPUT -p tcp --dport 2380 -j DROP && iptables -I OUTPUT -p tcp --dport 2380 -j DROP');
  await eventually('the comparison of the two', async () => {
    const { hint } = (await cp1.nodeboot('restore --keep-data --dry-run')).json.error;
    return /has the newest data \(this member has applied [1-9]\d+ entries, cp2 has applied [1-9]\d+\)/.test(hint);
  });
  await cp2.remove();
  await reboot(cp1);
  const problems = async () => (await cp1.nodeboot('status')).json.problems.join('\n');
  await eventually('the cause', async () =>
    /^etcd has no quorum: 1 of its 2 members is down: \S+$/.test(await problems()),
  );
  await succeed(cp1, 'restore --keep-data --yes');
  await untilHealthy(cp1);
  t.deepEqual([await etcdMembers(cp1), await markersOf(cp1)], [['cp1'], 'configmap/before']);
});
