// The times are those of the fake clock, on which the fake kubelet waits as the real one does.
import test from 'ava';
import { argList } from '../helpers/config-text.js';
import { JOINABLE, fakeCluster } from '../helpers/fake-control-plane.js';
import { API_SERVER, outagesOf } from '../helpers/fake-upgrade.js';

const init = (cp1, ClusterConfiguration, how) => cp1.init(JOINABLE, { ClusterConfiguration }, how);
const flags = (args) => ({ extraArgs: argList(args) });

const CHANGES = {
  'a new flag': (cp1) => init(cp1, { apiServer: flags({ v: '2' }) }),
  'a new flag, by its phase': (cp1) => init(cp1, { apiServer: flags({ v: '2' }) }, { phase: 'control-plane' }),
  "a new flag of etcd's": (cp1) => init(cp1, { etcd: { local: flags({ 'log-level': 'warn' }) } }),
  'a flag that is refused': (cp1) => init(cp1, { apiServer: flags({ 'no-such': '2' }) }).catch(() => {}),
  'a third renewal in a row': async (cp1) => (await cp1.renew(), await cp1.renew(), cp1.renew()),
};

for (const [title, change] of Object.entries(CHANGES)) {
  test.serial(`${title} waits for neither a grace period nor a back-off`, async (t) => {
    const { cp1, world } = await fakeCluster(t);
    const outages = await outagesOf(cp1, async () => (await change(cp1), world.settle()));
    t.true(outages.length > 0 && outages.every((seconds) => seconds < 8), String(outages));
  });
}

test.serial('the same edit, left to the kubelet, waits for both', async (t) => {
  const { cp1, world } = await fakeCluster(t);
  cp1.edit(API_SERVER, 'NodeRestriction', 'NodeRestriction,AlwaysPullImages');
  t.true((await outagesOf(cp1, world.settle))[0] > 40);
});

test.serial('an API server that waits for its etcd gets its manifest back to the letter', async (t) => {
  const { cp1 } = await fakeCluster(t);
  cp1.write({ [API_SERVER]: `# A note\n${cp1.read(API_SERVER)}` });
  const text = cp1.read(API_SERVER);
  const { changes } = await CHANGES["a new flag of etcd's"](cp1);
  t.is(cp1.read(API_SERVER), text);
  t.true(changes.some(({ action, target }) => `${action} ${target}` === 'restart kube-apiserver'));
});

test.serial('an API server gets the delay that its flag asks for', async (t) => {
  const { cp1 } = await fakeCluster(t);
  await init(cp1, { apiServer: flags({ 'shutdown-delay-duration': '20s' }) });
  const [apiServer, began] = [cp1.pods.running('kube-apiserver'), Date.now()];
  await cp1.renew(['apiserver']);
  t.true(apiServer.finishedAt - began > 20_000);
});

test.serial("a stopped leader's lease is freed, and one that is held elsewhere is not", async (t) => {
  const { cp1 } = await fakeCluster(t);
  const api = await cp1.api();
  const holders = { 'kube-controller-manager': 'cp1_a', 'kube-scheduler': 'cp2_a' };
  const pathOf = (name) => `/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/${name}`;
  for (const [name, holderIdentity] of Object.entries(holders))
    api.put(pathOf(name), { metadata: { name }, spec: { holderIdentity, renewTime: new Date().toISOString() } });
  await cp1.renew();
  t.deepEqual(
    Object.keys(holders).map((name) => api.get(pathOf(name)).spec.holderIdentity),
    ['', 'cp2_a'],
  );
});
