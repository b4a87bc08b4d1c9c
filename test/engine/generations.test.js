// A node's history counts what an operator did.
import test from 'ava';
import { pass } from '../helpers/fake-clock.js';
import { APPLY, assertRefused, oldCluster, succeed, tagOf } from '../helpers/fake-upgrade.js';

const CERTIFICATE = '/etc/kubernetes/pki/apiserver.crt';

test.serial(
  'repairs and renewals neither hide an upgrade nor push it out, and stay when it is taken back',
  async (t) => {
    const { cp1 } = await oldCluster(t);
    await succeed(cp1, APPLY);
    for (let round = 0; round < 6; round++) {
      cp1.write({
        '/var/lib/kubelet/config.yaml': `${cp1.read('/var/lib/kubelet/config.yaml')}maxPods: ${round + 1}\n`,
      });
      t.true((await cp1.daemonPass()).changed);
      await succeed(cp1, 'certs renew apiserver');
    }
    const { generations } = await succeed(cp1, 'rollback --list');
    t.deepEqual(
      generations.map(({ command }) => command),
      ['init', 'upgrade apply', 'certs renew'],
    );

    const renewed = cp1.read(CERTIFICATE);
    t.like(await succeed(cp1, 'rollback --yes'), { generation: 2 });
    t.deepEqual([tagOf(cp1, 'kube-apiserver'), cp1.read(CERTIFICATE)], ['v1.33.4', renewed]);
    await succeed(cp1, 'certs renew apiserver');
    t.false((await succeed(cp1, 'rollback --yes')).changed);
    await succeed(cp1, 'rollback --yes --to 4');
    t.is(cp1.read(CERTIFICATE), renewed);
  },
);

for (const isUpgradedBefore of [false, true]) {
  test.serial(
    `a rollback does not cross a restore that ${isUpgradedBefore ? 'kept' : 'replaced'} the manifests`,
    async (t) => {
      const { cp1 } = await oldCluster(t, { files: { '/srv/': '' } });
      const steps = ['backup /srv/cluster.tar', APPLY];
      for (const line of isUpgradedBefore ? steps.toReversed() : steps) await succeed(cp1, line);
      const { keptAt } = await succeed(cp1, 'restore /srv/cluster.tar --yes');
      for (const line of ['rollback --yes', 'rollback --yes --to 2']) {
        const { error } = await assertRefused(t, cp1, line, /A restore has replaced etcd's data/);
        t.true(error.hint.includes(keptAt));
      }

      await pass(2000);
      await succeed(cp1, 'init --apiserver-cert-extra-sans later.example');
      t.true((await succeed(cp1, 'rollback --yes')).changed);
    },
  );
}
