import test from 'ava';
import { configText } from '../helpers/config-text.js';
import { ENDPOINT, fakeCluster } from '../helpers/fake-control-plane.js';
import { lose } from '../helpers/fake-recovery.js';
import { assertRefused, resultOf, succeed } from '../helpers/fake-upgrade.js';

const INIT = `init --control-plane-endpoint ${ENDPOINT}`;

test.serial('init stops where a cluster answers at its endpoint, also with the same CA', async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const cp2 = await world.machine('cp2');
  for (const more of ['', ' --dry-run', ' --ignore-preflight-errors all --skip-phases preflight']) {
    const { exitCode, error } = await assertRefused(t, cp2, INIT + more, /already answers at https:\/\/api\.example/);
    t.deepEqual([exitCode, error.hint.includes('join --control-plane')], [5, true]);
  }
  const ca = ['crt', 'key'].map((part) => `/etc/kubernetes/pki/ca.${part}`);
  cp2.write(Object.fromEntries(ca.map((path) => [path, cp1.read(path)])));
  await assertRefused(t, cp2, INIT, /already answers/);
  await succeed(cp2, `${INIT} --dry-run --ignore-preflight-errors ControlPlaneEndpoint`);
  t.false((await succeed(cp1, INIT)).changed);
});

test.serial("the daemon's first boot stops too, and does not go on once that cluster is down", async (t) => {
  const { world, cp1 } = await fakeCluster(t);
  const documents = { InitConfiguration: {}, ClusterConfiguration: { controlPlaneEndpoint: ENDPOINT } };
  const cp2 = await world.machine('cp2', { files: { '/etc/nodeboot/config.yaml': configText(documents) } });
  t.like(await resultOf(cp2, 'daemon pass'), { exitCode: 5, error: { code: 'CLUSTER_EXISTS' } });
  await lose(cp1);
  t.regex((await resultOf(cp2, 'daemon pass')).error.message, /already answers/);
  t.deepEqual(cp2.podStarts, []);
});
