import test from 'ava';
import { supervise } from '../../../src/daemon/supervisor/supervisor.ts';

const INTERVAL_MS = 600_000;
const outcome = (next, ok = true) => ({
  ok,
  daemon: { next, intervalMs: INTERVAL_MS, problems: [], watch: ['a', 'b'] },
});

/** Runs the supervisor on a pretended clock, and gives the time of each reconcile. `events` are by the time that they happen. */
async function reconcileTimes(reconcile, untilMs, events = {}) {
  const times = [];
  const files = {};
  const pending = Object.entries(events);
  let clock = 0;
  const deps = {
    now: () => clock,
    signatureOf: (path) => files[path] ?? '',
    publish() {},
    reconcile: async () => reconcile(times.push(clock), files),
    async pause(ms) {
      clock += ms;
      if (clock > untilMs) return 'stop';
      return clock >= Number(pending[0]?.[0]) ? pending.shift()[1](files) : undefined;
    },
  };
  await supervise(deps, { passes: { ok: 0, failed: 0 } }, ['a']);
  return times;
}

const gaps = (times) => times.slice(1).map((time, index) => time - times[index]);
const isNear = (ms, expected) => ms >= expected * 0.74 && ms <= expected * 1.26;

test('a failure that is transient is tried again with backoff and jitter, and so is a reconcile that crashed', async (t) => {
  for (const failure of [outcome('soon', false), { ok: false }]) {
    const found = gaps(await reconcileTimes(() => failure, 1_500_000));
    t.true(found.length > 12);
    t.true(found.every((gap, index) => isNear(gap, Math.min(1000 * 2 ** index, 120_000))));
    t.true(new Set(found.slice(8).map(Math.round)).size > 1);
  }
});

test('a healthy node gets a reconcile at each interval', async (t) => {
  const found = gaps(await reconcileTimes(() => outcome('interval'), 4 * INTERVAL_MS));
  t.true(found.length >= 3 && found.every((gap) => isNear(gap, INTERVAL_MS)));
});

test('a lasting failure waits for a watched file to settle, or for SIGHUP', async (t) => {
  const events = {
    3_000_000: (files) => void (files.b = 'half'),
    3_000_001: (files) => void (files.b = 'whole'),
    4_000_000: (files) => void (files.other = 'unwatched'),
    5_000_000: () => 'reconcile',
  };
  t.deepEqual(await reconcileTimes(() => outcome('change', false), 9_000_000, events), [0, 3_000_600, 5_000_600]);
});

test('a host that waits for its config joins as soon as that has settled', async (t) => {
  const waiting = { ok: true, daemon: { ...outcome('change').daemon, phase: 'waiting' } };
  const events = { 5050: (files) => void (files.a = 'config') };
  t.deepEqual(await reconcileTimes(() => waiting, 9000, events), [0, 5400]);
});

test('a change during a reconcile is not missed', async (t) => {
  const reconcile = (_, files) => ((files.a = 'written'), outcome('change'));
  t.deepEqual(await reconcileTimes(reconcile, 60_000), [0, 1300]);
});

test("a reconcile waits for another run's lock, but not long for one that a killed run has left", async (t) => {
  const join = (files) => void Object.assign(files, { a: 'written', '/run/nodeboot/lock': 'claim' });
  const release = (files) => void delete files['/run/nodeboot/lock'];
  const times = (events) => reconcileTimes(() => outcome('change'), 60_000, events);
  t.deepEqual(await times({ 1000: join, 2200: release }), [0, 2200]);
  t.deepEqual(await times({ 1000: join }), [0, 4300]);
});
