import { once } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import test from 'ava';
import { keepServices } from '../../src/daemon/supervisor/services.ts';

function supervising(t) {
  const files = {};
  const children = [];
  const stop = new AbortController();
  t.teardown(() => stop.abort());
  let started = () => {};
  const start = (word, signal) => new Promise((end) => started(children.push({ word, signal, end })));
  const update = keepServices({ start, signatureOf: (path) => files[path] ?? '' }, stop.signal, [
    { word: 'network', file: 'record', reads: ['certificate'] },
  ]);
  const change = (changes) => (Object.assign(files, changes), update(), setImmediate());
  return { children, change, stop, nextStart: () => new Promise((resolve) => (started = resolve)) };
}

test('a child runs while its file exists, and its successor waits for its end', async (t) => {
  const { children, change } = supervising(t);
  await change({});
  t.is(children.length, 0);
  await change({ record: '1' });
  await change({ certificate: 'renewed' });
  t.deepEqual([children.length, children[0].signal.aborted], [1, true]);
  children[0].end({ exitCode: 0 });
  await change({});
  t.like(children[1], { word: 'network', signal: { aborted: false } });
  await change({ record: '' });
  t.true(children[1].signal.aborted);
});

test('a child that fails is started again, and one with nothing to do waits for a change', async (t) => {
  const { children, change, stop, nextStart } = supervising(t);
  await change({ record: '1' });
  children[0].end({ exitCode: 1 });
  await nextStart();
  children[1].end({ exitCode: 0 });
  await change({});
  await change({});
  t.is(children.length, 2);
  await change({ certificate: 'new' });
  t.is(children.length, 3);
  await Promise.all([once(children[2].signal, 'abort'), stop.abort()]);
});
