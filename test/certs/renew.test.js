import test from 'ava';
import { createNodeKey } from '../../src/pki/keys.ts';
import { warningOfAuthority } from '../../src/certs/host-certificate.ts';
import { killWhen } from '../helpers/disturb.js';
import { pass } from '../helpers/fake-clock.js';
import { TOKEN, sign } from '../helpers/fake-cluster.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { lose } from '../helpers/fake-recovery.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const MINUTE = 60_000;
const SERVING = '/etc/kubernetes/pki/apiserver.crt';
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/nodeboot-disruption';

/** Its certificates live for 18 minutes. `until` lets time pass until this many after the first were made. */
async function shortLived(t, ...names) {
  const [world, began] = [fakeWorld(t), Date.now()];
  const machines = { cp1: await world.machine('cp1') };
  await machines.cp1.init(JOINABLE, { ClusterConfiguration: { certificateValidityPeriod: '18m' } });
  for (const name of names) await (machines[name] = await world.machine(name)).join(AS_CONTROL_PLANE);
  return { world, ...machines, began, until: (minutes) => pass(began + minutes * MINUTE - Date.now()) };
}

test.serial('the daemon renews at two thirds of the life, and is due again two thirds later', async (t) => {
  const { cp1, began, until } = await shortLived(t);
  await until(11.5);
  const early = await cp1.daemonPass();
  t.false(early.changed);
  t.true(Math.abs(early.daemon.dueAt - began - 12 * MINUTE) < 5000);
  t.deepEqual((await succeed(cp1, 'certs renew --if-due')).renewed, []);

  await until(12.1);
  const before = cp1.snapshot();
  t.true((await succeed(cp1, 'certs renew --if-due --dry-run')).renewed.includes('apiserver'));
  t.true((await succeed(cp1, 'certs renew all --dry-run')).renewed.includes('kubelet-client'));
  t.deepEqual(cp1.snapshot(), before);
  const { changes, daemon } = await cp1.daemonPass();
  t.deepEqual(
    changes.flatMap(({ action, target }) => (action === 'restart' ? target : [])),
    ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kube-scheduler'],
  );
  t.deepEqual([daemon.problems, (await cp1.api()).get(LEASE).spec.holderIdentity], [[], '']);
  t.false((await cp1.daemonPass()).changed);
});

test.serial('control planes that are due together restart one after the other', async (t) => {
  const { cp1, cp2, cp3, until } = await shortLived(t, 'cp2', 'cp3');
  await until(13);
  const machines = [cp1, cp2, cp3];
  let [least, isOver] = [3, false];
  const watching = (async () => {
    for (; !isOver; await pass(200))
      least = Math.min(least, machines.filter(({ pods }) => pods.running('kube-apiserver')?.isUp()).length);
  })();
  const results = await Promise.all(machines.map((machine) => succeed(machine, 'certs renew --if-due')));
  isOver = true;
  await watching;
  t.deepEqual([least, results.map(({ renewed }) => renewed.includes('apiserver'))], [2, [true, true, true]]);
});

test.serial('a renewal waits while a member of etcd is down, until it can wait no longer', async (t) => {
  const { cp1, cp3, until } = await shortLived(t, 'cp2', 'cp3');
  await lose(cp3);
  await until(13);
  const { changed, warnings, daemon } = await cp1.daemonPass();
  t.deepEqual([changed, daemon.next], [false, 'soon']);
  t.true(daemon.dueAt - Date.now() < 15_000);
  t.regex(warnings[0], /renewal is put off: .* is down: cp3/);
  t.like(await resultOf(cp1, 'certs renew --if-due --timeout 10s'), {
    exitCode: 4,
    error: { code: 'RENEWAL_DEFERRED' },
  });
  await until(16.8);
  const annotations = { 'nodeboot/renewal-failed': `cp2 ${new Date().toISOString()}` };
  (await cp1.api()).put(LEASE, { metadata: { annotations }, spec: {} });
  t.true((await cp1.daemonPass()).changes.some(({ target }) => target === SERVING));
});

test.serial('a renewal that was undone is not tried again at once, and one that was killed is finished', async (t) => {
  const { world, cp1, until } = await shortLived(t);
  await until(12.1);
  const old = cp1.read(SERVING);
  const { podError } = cp1;
  cp1.podError = (name) => name === 'kube-apiserver' && cp1.read(SERVING) !== old && 'Error: no';
  t.is((await outcome(cp1.daemonPass())).error.code, 'CONTROL_PLANE_FAILED');
  await world.settle();
  const starts = cp1.podStarts.length;
  t.regex((await cp1.daemonPass()).warnings.join(), /the renewal of cp1 has just failed/);
  t.deepEqual([cp1.read(SERVING), cp1.podStarts.length], [old, starts]);

  cp1.podError = podError;
  (await cp1.api()).delete(LEASE);
  await killWhen(
    cp1,
    (change) => change.startsWith('cri stopContainer'),
    () => cp1.daemonPass(),
  );
  t.like(await cp1.daemonPass(), { daemon: { problems: [] } });
  t.not(cp1.read(SERVING), old);
});

test.serial(
  'a control plane whose certificates have all expired recovers in one reconcile, unless that is turned off',
  async (t) => {
    const { cp1, until } = await shortLived(t);
    await until(20);
    const { problems, error } = await outcome(cp1.status());
    t.regex(problems.join('|'), /^[^|]* has expired, at [^|]*$/);
    t.is(error.hint, "Run 'nodeboot certs renew all'.");
    t.regex(
      (await resultOf(cp1, 'restore --keep-data --yes')).error.message,
      /^\[Certificates\] .* has expired or is not yet valid$/,
    );

    const state = cp1.read('/var/lib/nodeboot/state.json');
    cp1.edit('/var/lib/nodeboot/state.json', '"uploadCerts"', '"daemon": {"renewCertificates": false}, "uploadCerts"');
    t.false((await outcome(cp1.daemonPass())).changed);
    cp1.write({ '/var/lib/nodeboot/state.json': state });
    t.like(await cp1.daemonPass(), { changed: true, daemon: { problems: [] } });
  },
);

test.serial(
  'a worker whose certificate has expired names the command that renews it, which changes nothing else',
  async (t) => {
    const { world, cp1 } = await shortLived(t);
    const w1 = await world.machine('w1');
    await w1.join({ '--node-label': ['pool=web'] });
    const { key, csr } = await createNodeKey('w1');
    const ca = { certificate: cp1.read('/etc/kubernetes/pki/ca.crt'), key: cp1.read('/etc/kubernetes/pki/ca.key') };
    await w1.disk.write('/var/lib/kubelet/pki/kubelet-client-current.pem', (await sign(ca, csr, -1000)) + key, 0o600);
    const command = /'nodeboot (certs renew kubelet-client --token) TOKEN'/;
    for (const { error } of [await outcome(w1.status()), await outcome(w1.daemonPass())]) t.regex(error.hint, command);

    const state = w1.read('/var/lib/nodeboot/state.json');
    await succeed(w1, `certs renew kubelet-client --token ${TOKEN}`);
    t.deepEqual([(await w1.status()).problems, w1.read('/var/lib/nodeboot/state.json')], [[], state]);
  },
);

test.serial('a CA is warned of a year before it expires, or in the last third of a short life', async (t) => {
  const ca = (daysOld, daysLeft) => {
    const [validFrom, validTo] = [-daysOld, daysLeft].map((days) =>
      new Date(Date.now() + days * 1440 * MINUTE).toUTCString(),
    );
    return warningOfAuthority({ path: 'ca.crt', certificate: { validFrom, validTo } })?.message.replace(/, at .*/, '');
  };
  t.deepEqual(
    [ca(3000, 366), ca(3000, 364), ca(3000, -1)],
    [undefined, 'The CA ca.crt expires in 364 days', 'The CA ca.crt has expired'],
  );

  const cp1 = await fakeWorld(t).machine('cp1');
  await cp1.init({}, { ClusterConfiguration: { caCertificateValidityPeriod: '3m' } });
  for (const count of [0, 3]) {
    for (const line of ['status', 'certs check-expiration', 'certs renew --if-due'])
      t.is(
        (await succeed(cp1, line)).warnings.filter((text) => /The CA \S+ expires in/.test(text)).length,
        count,
        line,
      );
    await pass(125_000);
  }
});
