import test from 'ava';
import { parseCertificates } from '../../src/pki/inspect.ts';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster } from '../helpers/fake-control-plane.js';
import { assertRefused, succeed } from '../helpers/fake-upgrade.js';

const TWO_YEARS = 730 * 86_400_000;
const SERVING = '/etc/kubernetes/pki/apiserver.crt';
const SIGNING = ['certs renew all', 'certs renew all --no-restart', 'kubeconfig user --client-name alice'];

async function withClockOff(ms, work) {
  const Right = Date;
  globalThis.Date = new Proxy(Right, { get: (Real, key) => (key === 'now' ? () => Right.now() + ms : Real[key]) });
  try {
    return await work();
  } finally {
    globalThis.Date = Right;
  }
}

const isCurrent = (pem) => Date.parse(parseCertificates(pem)[0].validFrom) <= Date.now();

const REPAIRS = { 'the daemon': (cp1) => cp1.daemonPass(), init: (cp1) => succeed(cp1, 'init') };

for (const [title, repair] of Object.entries(REPAIRS)) {
  test.serial(`${title} replaces certificates that were made while the clock was two years ahead`, async (t) => {
    const { cp1, world } = await fakeCluster(t);
    const names = 'apiserver apiserver-etcd-client etcd-server admin.conf scheduler.conf';
    await withClockOff(TWO_YEARS, () => succeed(cp1, `certs renew ${names} --no-restart`));
    await pass(60_000);
    t.false(isCurrent(cp1.read(SERVING)));

    await repair(cp1);
    await world.settle();
    t.true(isCurrent(cp1.read(SERVING)));
    t.deepEqual((await succeed(cp1, 'status')).problems, []);
    t.false((await cp1.daemonPass()).changed);
  });
}

test.serial('a component that started while the clock was ahead is restarted on its new certificate', async (t) => {
  const { cp1 } = await fakeCluster(t);
  const early = cp1.pods.running('kube-scheduler');
  early.createdAt += TWO_YEARS;
  await succeed(cp1, 'certs renew scheduler.conf');
  t.not(cp1.pods.running('kube-scheduler').id, early.id);
});

test.serial('a rollback does not bring such certificates back', async (t) => {
  const { cp1 } = await fakeCluster(t);
  await withClockOff(TWO_YEARS, () => succeed(cp1, 'certs renew apiserver --no-restart'));
  await succeed(cp1, 'certs renew apiserver');
  const { generations } = await succeed(cp1, 'rollback --list');
  const earlier = Math.max(...generations.map(({ number }) => number));
  await assertRefused(t, cp1, `rollback --to ${earlier} --yes`, /The earlier \S+apiserver\.crt is not yet valid/);
});

test.serial("nothing is signed while the clock is before the CA's start", async (t) => {
  const { cp1 } = await fakeCluster(t);
  await withClockOff(-TWO_YEARS, async () => {
    for (const line of SIGNING) await assertRefused(t, cp1, line, /signs nothing .* before the CA's start/);
    const before = cp1.read(SERVING);
    await cp1.daemonPass().catch(() => {});
    t.is(cp1.read(SERVING), before);
  });
});

test.serial("nothing is signed while the clock is far from the API server's", async (t) => {
  const { cp1 } = await fakeCluster(t);
  const behind = (api) => ({
    ...api,
    call: (method, path, options) => (options?.onDate?.(Date.now() - TWO_YEARS), api.call(method, path, options)),
  });
  cp1.intercept = (context) => ({ ...context, connect: (access) => behind(context.connect(access)) });
  for (const line of [...SIGNING, 'init --apiserver-cert-extra-sans new.example']) {
    const { error } = await assertRefused(t, cp1, line, /signs nothing .* ahead of that of https:\/\/api.example/);
    t.is(error.code, 'CLOCK_SKEW');
  }
});
