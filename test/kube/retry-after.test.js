import test from 'ava';
import { createApi } from '../../src/kube/api.ts';
import { requestCertificate } from '../../src/kube/csr.apply.ts';
import { discoverByToken } from '../../src/kube/discovery.observe.ts';
import { connectEtcd } from '../../src/etcd/members.ts';
import { downloadFailed } from '../../src/kube/file-discovery.observe.ts';
import { follow } from '../../src/kube/follow.ts';
import { awaitHeartbeat } from '../../src/kube/heartbeat.observe.ts';
import { metered } from '../../src/hollow/metered-api.ts';
import { Metrics } from '../../src/hollow/metrics.ts';
import { silentReporter } from '../../src/support/reporter.ts';
import { retry, sleep, withDeadline } from '../../src/support/waiting.ts';
import { useFakeClock } from '../helpers/fake-clock.js';

useFakeClock();

/** Runs `use` until a deadline against a server that is busy for every path that matches. */
async function whileBusy(use, { status = 429, retryAfter = '5', body = {}, paths = /./, deadlineMs = 12_000 } = {}) {
  const asked = [];
  const began = Date.now();
  async function send({ method, path, signal }) {
    signal.throwIfAborted();
    const reply = (more, value) => ({ ...more, body: [Buffer.from(`${JSON.stringify(value)}\n`)] });
    if (paths.test(path)) asked.push(Date.now() - began);
    else if (method === 'POST') return reply({ status: 201 }, { metadata: { name: 'csr-1' } });
    else await sleep(2 ** 30, signal);
    return reply({ status, retryAfter }, body);
  }
  const api = createApi('https://api', { send, close() {} });
  const work = (signal) => use(api, { signal, reporter: silentReporter });
  const error = await withDeadline(undefined, deadlineMs, work).catch((thrown) => thrown);
  return { error, tookMs: Date.now() - began, pauses: asked.slice(1).map((at, index) => at - asked[index]) };
}

const get = (api, waiting) => retry(waiting, () => api.call('GET', '/x', waiting));
const watch = (api, waiting) => retry(waiting, () => api.watch('/x', waiting.signal).next());
const probe = async (api, { signal }) => {
  for (; ; await sleep(50, signal)) await api.call('GET', '/livez', { signal, isText: true }).catch(() => {});
};
const hollow = (api) => metered(api, new Metrics());
const asTold = (t, pauses) =>
  t.deepEqual(
    pauses.map((ms) => ms >= 5000 && ms < 6500),
    [true, true],
    `${pauses}`,
  );

const DISCOVERY = { endpoint: 'api', token: 'abcdef.0123456789abcdef', pins: [] };
const CALLERS = {
  'a call': [get],
  'a watch': [watch],
  discovery: [(api, waiting) => discoverByToken(DISCOVERY, () => api, waiting)],
  'the wait for a certificate': [(api, waiting) => requestCertificate(api, { csr: '' }, waiting), { paths: /watch/ }],
  etcd: [(api, waiting) => connectEtcd([api]).members(waiting)],
  'a hollow node': [(api, waiting) => get(hollow(api), waiting)],
  "a hollow node's watch": [(api, waiting) => watch(hollow(api), waiting)],
};

for (const [name, [use, options]] of Object.entries(CALLERS)) {
  test.serial(`${name} waits as told, and names the 429 at the deadline`, async (t) => {
    const { pauses, error } = await whileBusy(use, { ...options, deadlineMs: 14_000 });
    asTold(t, pauses);
    t.regex(error.message, /answered 429/);
  });
}

test.serial('so do a follower, the poll of a lease, and a download', async (t) => {
  asTold(t, (await whileBusy((api, { signal }) => follow(api, { path: '/x' }, {}, signal))).pauses);
  const heartbeat = (api, waiting) => awaitHeartbeat(api, { nodeName: 'n' }, waiting);
  asTold(t, (await whileBusy(heartbeat, { paths: /leases/ })).pauses);
  t.is(downloadFailed('https://x/y', { status: 503, retryAfter: '5' }).retryAfterMs, 5000);
});

test.serial('a date, a 503, and an error within a watch count too', async (t) => {
  const retryAfter = new Date(Date.now() + 6000).toUTCString();
  t.true((await whileBusy(get, { retryAfter })).pauses[0] >= 5000);
  asTold(t, (await whileBusy(get, { status: 503 })).pauses);
  const body = { type: 'ERROR', object: { code: 429, details: { retryAfterSeconds: 5 } } };
  asTold(t, (await whileBusy(watch, { status: 200, body })).pauses);
});

test.serial('an absurd value holds a run for a minute at a time, and never past its deadline', async (t) => {
  const retryAfter = '9'.repeat(400);
  t.like(await whileBusy(get, { retryAfter }), { tookMs: 12_000, pauses: [], error: { status: 429 } });
  t.is((await whileBusy(get, { retryAfter, deadlineMs: 100_000 })).pauses.length, 1);
  for (const retryAfter of ['soon', '-5', '0', '']) t.true((await whileBusy(get, { retryAfter })).pauses[0] <= 250);
});

test.serial('a probe keeps its pace while a server starts, and yields to one that is overloaded', async (t) => {
  t.deepEqual([...new Set((await whileBusy(probe, { status: 503 })).pauses)], [50]);
  asTold(t, (await whileBusy(probe)).pauses);
});

test.serial("a server's words are cut to one short line", async (t) => {
  const { error } = await whileBusy(get, { status: 403, body: { message: `no\n\u001b[2J${'x'.repeat(800_000)}` } });
  t.regex(error.message, /^https:\/\/api answered 403: no \[2Jx{1,500}…$/);
});
