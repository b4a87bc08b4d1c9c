import test from 'ava';
import { APPLY, NEW, assertRefused, oldCluster, succeed, tagsOf } from '../helpers/fake-upgrade.js';
import { withWebhook } from '../helpers/fake-webhook.js';

const DEAD = [
  500,
  'Internal error occurred: failed calling webhook "gate.example": failed to call webhook: connection refused',
];
const DENIED = [400, 'admission webhook "gate.example" denied the request: not today'];

test.serial('a dead webhook stops an upgrade before any restart, whichever of its writes it guards', async (t) => {
  const { cp1 } = await oldCluster(t);
  for (const resource of ['configmaps', 'pods', 'nodes', 'daemonsets', 'deployments']) {
    withWebhook(cp1, ({ path }) => path.includes(`/${resource}`) && DEAD);
    const { exitCode } = await assertRefused(
      t,
      cp1,
      APPLY,
      /^\[AdmissionWebhooks] The webhook gate.example would stop/,
    );
    t.is(exitCode, 3);
  }
  withWebhook(cp1, ({ path }) => path.includes('/configmaps') && DENIED);
  await assertRefused(t, cp1, 'upgrade plan 1.34.3', /gate.example would stop the change of kubeadm-config/);
});

test.serial('the check stores nothing, and a policy for pods that is alive is no obstacle', async (t) => {
  const { cp1 } = await oldCluster(t);
  const { objects } = await cp1.api();
  const written = () => [...objects].filter(([path]) => !/\/(nodes|leases)\//.test(path));
  const before = written();
  await succeed(cp1, 'upgrade plan 1.34.3');
  t.deepEqual(written(), before);

  withWebhook(cp1, ({ method, path }) => method === 'POST' && path.includes('/pods') && DENIED);
  await succeed(cp1, APPLY);
  t.deepEqual(tagsOf(cp1), NEW);
});
