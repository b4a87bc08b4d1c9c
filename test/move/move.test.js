import { X509Certificate } from 'node:crypto';
import { cpSync } from 'node:fs';
import test from 'ava';
import { moveText } from '../../src/manifests/moved-address.ts';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { balancedCluster, publishedIn, readdress, serverIn } from '../helpers/fake-balanced.js';
import { JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { marker, markersOf } from '../helpers/fake-recovery.js';
import { nodeIn } from '../helpers/fake-rollout.js';
import { API_SERVER, assertRefused, configMap, resultOf, succeed } from '../helpers/fake-upgrade.js';

const NEW = '10.0.0.99';
const MOVE = `init --apiserver-advertise-address ${NEW}`;
const SINGLE = { ...JOINABLE, '--control-plane-endpoint': undefined };

const filesWith = (machine, address) =>
  Object.entries(machine.tree()).flatMap(([path, text]) => {
    const names = path.endsWith('.crt') ? new X509Certificate(text).subjectAltName : text;
    return names?.includes(address) && !/generations|move\.json|\/member\/|\/var\/log|^\/etc\/nodeboot/.test(path)
      ? path
      : [];
  });

test.serial(
  'the only control plane moves with its data, its edits and its options, and its worker follows',
  async (t) => {
    const { cp1, w1 } = await balancedCluster(t, ['w1'], {
      ...SINGLE,
      '--node-ip': '10.0.0.11',
      '--node-label': ['kept=yes'],
    });
    (await cp1.api()).put(marker('before'), { metadata: { name: 'before' } });
    await assertRefused(t, cp1, MOVE, /serves at https:\/\/10\.0\.0\.11:6443, and cannot move/);
    readdress(cp1, NEW);
    const { error } = await outcome(cp1.status());
    t.is(error.message, "This control plane was at 10.0.0.11, and the host's address has changed to 10.0.0.99");
    t.true(error.hint.endsWith(`nodeboot ${MOVE}`));
    await assertRefused(
      t,
      cp1,
      'init --apiserver-advertise-address 10.0.0.98',
      /not an address at which others can reach this host/,
    );
    const before = cp1.snapshot();
    t.regex((await succeed(cp1, `${MOVE} --dry-run`)).diff, /^\+ +- --advertise-address=10\.0\.0\.99$/m);
    t.deepEqual(cp1.snapshot(), before);

    const { warnings } = await succeed(cp1, MOVE);
    const api = await cp1.api();
    t.deepEqual(
      [await markersOf(cp1), filesWith(cp1, '10.0.0.11'), (await cp1.status()).problems],
      [['before'], [], []],
    );
    t.deepEqual(cp1.pods.running('etcd').member.peerURLs, [`https://${NEW}:2380`]);
    t.deepEqual(publishedIn(api), Array(2).fill(`https://${NEW}:6443`));
    t.false((await succeed(cp1, MOVE)).changed);
    t.is(nodeIn(api, 'cp1').metadata.labels.kept, 'yes');
    await assertRefused(t, cp1, 'rollback --yes', /has moved since/);

    t.regex(warnings.join(), /join command again, with 10\.0\.0\.99:6443/);
    await succeed(w1, `join ${NEW}`);
    t.deepEqual([serverIn(w1, 'kubelet'), (await w1.status()).problems], [`https://${NEW}:6443`, []]);
  },
);

test.serial(
  'an endpoint that is the old address moves too, an edit stays, and a config file does not take it back',
  async (t) => {
    const file = configText({
      Init: { localAPIEndpoint: { advertiseAddress: '10.0.0.11' } },
      Cluster: { controlPlaneEndpoint: '10.0.0.11', encryptionAlgorithm: 'ECDSA-P256' },
      Nodeboot: { nodeIP: '10.0.0.11' },
    });
    const world = fakeWorld(t);
    const cp1 = await world.machine('cp1', { files: { '/etc/nodeboot/config.yaml': file } });
    await succeed(cp1, 'init');
    cp1.edit(API_SERVER, '--allow-privileged=true', '--allow-privileged=false');
    await world.settle();
    readdress(cp1, NEW);
    t.regex((await succeed(cp1, MOVE)).warnings.join(), /config\.yaml\S* still has the old address/);
    t.regex(
      (await cp1.api()).get(configMap('kubeadm-config')).data.ClusterConfiguration,
      /controlPlaneEndpoint: 10\.0\.0\.99:6443/,
    );
    t.is(cp1.pods.running('kube-apiserver').flag('allow-privileged'), 'false');
    await cp1.daemonPass();
    t.regex(cp1.read('/var/lib/kubelet/kubeadm-flags.env'), /--node-ip=10\.0\.0\.99/);
  },
);

test.serial('one of three moves by join, and a worker with the balancer follows by itself', async (t) => {
  const { world, cp1, cp2, cp3, w1 } = await balancedCluster(t, ['cp2', 'cp3', 'w1']);
  readdress(cp2, NEW);
  t.deepEqual((await succeed(cp2, `join --apiserver-advertise-address ${NEW}`)).warnings, []);
  await world.settle();
  const { members } = await succeed(cp1, 'etcd status');
  t.deepEqual(
    members.flatMap(({ peerURLs }) => peerURLs),
    ['10.0.0.11', NEW, '10.0.0.13'].map((ip) => `https://${ip}:2380`),
  );
  for (const machine of [cp1, cp2, cp3, w1]) t.deepEqual((await machine.status()).problems, []);
  t.deepEqual(filesWith(cp2, '10.0.0.12'), []);
});

test.serial('a copy of a control plane that still runs does not take its place', async (t) => {
  const { world, cp1 } = await balancedCluster(t, [], SINGLE);
  const copy = await world.machine('cp1');
  cpSync(cp1.root, copy.root, { recursive: true, verbatimSymlinks: true, filter: (path) => !path.includes('/run/') });
  await assertRefused(
    t,
    copy,
    'init --apiserver-advertise-address 10.0.0.12',
    /still answers at 10\.0\.0\.11, so this host is a copy/,
  );
});

test.serial('a move that was not finished goes on to a third address', async (t) => {
  const { cp1 } = await balancedCluster(t, [], SINGLE);
  readdress(cp1, '10.0.0.50');
  const isDue = (change) => change.includes('/member/update');
  await killWhen(cp1, isDue, () => resultOf(cp1, 'init --apiserver-advertise-address 10.0.0.50'));
  t.regex((await outcome(cp1.status())).problems.join(), /move to 10\.0\.0\.50 is not finished/);
  readdress(cp1, NEW);
  await succeed(cp1, MOVE);
  t.deepEqual(publishedIn(await cp1.api()), Array(2).fill(`https://${NEW}:6443`));
  t.deepEqual([...filesWith(cp1, '10.0.0.11'), ...filesWith(cp1, '10.0.0.50')], []);
});

test.serial('an address is replaced only where it stands as a whole', (t) => {
  const text = '10.0.0.1 https://10.0.0.1/ 10.0.0.1:6443 10.0.0.10 110.0.0.1 10.0.0.1/24 10.0.0.1.example';
  t.is(
    moveText(text, { from: ['10.0.0.1'], to: 'X' }),
    'X https://X/ X:6443 10.0.0.10 110.0.0.1 10.0.0.1/24 10.0.0.1.example',
  );
  t.is(moveText('[fd00::1]:2380,fd00::10,fd00::1', { from: ['fd00::1'], to: 'X' }), '[X]:2380,fd00::10,X');
});
