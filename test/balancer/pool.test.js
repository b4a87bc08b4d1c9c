import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { TICK_MS, createPool } from '../../src/balancer/pool.ts';
import { withListed } from '../../src/balancer/record.ts';

/** `answers` has each server's verdict by its name. One that has none does not answer until it gets one. */
async function poolOf(targets, answers) {
  const [checks, waiting] = [[], []];
  const check = (url) => (checks.push(url), new Promise((resolve) => waiting.push({ url, resolve })));
  const pool = createPool({ check, log() {} });
  pool.setTargets({ spare: [], ...targets });
  async function run(ms, each = () => {}) {
    for (let left = ms; left > 0; left -= TICK_MS) {
      pool.tick();
      for (const asked of waiting.splice(0)) {
        const answer = answers[asked.url];
        if (answer) asked.resolve(answer.state ? answer : { state: answer });
        else waiting.push(asked);
      }
      each();
      await setImmediate();
    }
  }
  function connect(url = pool.candidates()[0]) {
    const link = { url, bytesRead: 0, isOpen: true, destroy: () => ((link.isOpen = false), detach()) };
    const detach = pool.attach(url, link);
    return link;
  }
  await run(1000);
  return { pool, checks, run, connect };
}

const THREE = { listed: ['a', 'b', 'c'] };
const allReady = () => ({ a: 'ready', b: 'ready', c: 'ready' });

for (const [fault, answer] of [
  ['falls silent', undefined],
  ['fails its check', 'failing'],
])
  test(`the connections to a server that ${fault} are closed within 4 s, and no others`, async (t) => {
    const answers = allReady();
    const { pool, run, connect } = await poolOf(THREE, answers);
    const [other, link] = [connect('b'), connect('a')];
    await run(20_000);
    answers.a = answer;
    await run(1500);
    t.true(link.isOpen, 'one missed check is no fault');
    t.is(pool.candidates().at(-1), 'a');
    await run(2500);
    t.deepEqual([link.isOpen, other.isOpen], [false, true]);
  });

test('a server whose checks are late keeps its connections while they carry data', async (t) => {
  const answers = allReady();
  const { run, connect } = await poolOf(THREE, answers);
  const link = connect('a');
  answers.a = undefined;
  await run(20_000, () => (link.bytesRead += 1));
  t.true(link.isOpen);
});

for (const answer of [undefined, 'failing'])
  test(`when all are ${answer ?? 'silent'}, no connection is closed, and each is tried in turn`, async (t) => {
    const answers = allReady();
    const { run, connect } = await poolOf(THREE, answers);
    const link = connect();
    Object.assign(answers, { a: answer, b: answer, c: answer });
    await run(60_000);
    t.true(link.isOpen);
    t.deepEqual([connect(), connect(), connect()].map(({ url }) => url).sort(), ['a', 'b', 'c']);
  });

test('servers that come back from an election a second apart keep their connections', async (t) => {
  const answers = allReady();
  const { run, connect } = await poolOf(THREE, answers);
  const link = connect('a');
  Object.assign(answers, { a: 'failing', b: 'failing', c: 'failing' });
  await run(5000);
  answers.b = 'ready';
  await run(1000);
  answers.a = 'ready';
  await run(5000);
  t.true(link.isOpen);
});

test('a server that is stopping gets no new connection, and keeps those that it has until it is gone', async (t) => {
  const answers = allReady();
  const { run, connect } = await poolOf({ ...THREE, own: 'a' }, answers);
  const link = connect();
  answers.a = 'stopping';
  await run(1000);
  t.not(connect().url, 'a');
  await run(30_000);
  t.like(link, { url: 'a', isOpen: true });
  answers.a = 'failing';
  await run(3000);
  t.false(link.isOpen);
});

test('a node keeps to one server, and checks the others seldom', async (t) => {
  const { checks, run, connect } = await poolOf(THREE, allReady());
  const { url } = connect();
  checks.length = 0;
  await run(60_000);
  t.is(connect().url, url);
  t.deepEqual([checks.filter((other) => other === url).length, checks.length], [60, 72]);
});

test('a spare server is not contacted until no listed one is ready', async (t) => {
  const answers = { a: 'ready', old: 'ready' };
  const { pool, checks, run } = await poolOf({ listed: ['a'], spare: ['old'] }, answers);
  checks.length = 0;
  await run(60_000);
  t.deepEqual([[...new Set(checks)], pool.candidates()], [['a'], ['a']]);
  answers.a = 'failing';
  await run(12_000);
  t.deepEqual(pool.candidates(), ['old', 'a']);
});

for (const [minor, isOpen] of [
  [33, false],
  [34, true],
])
  test(`when a control plane's own server of 1.34 is back, a connection to one of 1.${minor} ${isOpen ? 'stays' : 'ends'}`, async (t) => {
    const answers = { a: 'failing', b: { state: 'ready', minor } };
    const { run, connect } = await poolOf({ own: 'a', listed: ['b'] }, answers);
    const link = connect();
    answers.a = { state: 'ready', minor: 34 };
    await run(2000);
    t.like(link, { url: 'b', isOpen });
    t.is(connect().url, 'a');
  });

test('servers that the cluster no longer lists are remembered, up to a limit', (t) => {
  const known = withListed({ listed: ['a', 'b'], former: ['c', 'd'] }, ['c', 'b']);
  t.deepEqual(known, { listed: ['b', 'c'], former: ['a', 'd'] });
  t.is(withListed(known, []), known);
  t.is([...'efghijklmnopq'].reduce((list, url) => withListed(list, [url]), known).former.length, 9);
});
