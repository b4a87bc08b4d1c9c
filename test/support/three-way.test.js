import test from 'ava';
import fc from 'fast-check';
import { mergeThreeWay } from '../../src/support/three-way.ts';

test('a change is made in a list of named items, and in YAML text, beside an edit', (t) => {
  const pod = (image, more) => ({ containers: [{ name: 'a', image, ...more }] });
  t.deepEqual(mergeThreeWay(pod('1'), pod('2'), pod('1', { tty: true }), 'live'), pod('2', { tty: true }));
  t.is(mergeThreeWay('a: 1\nb: 1\n', 'a: 2\n', 'a: 1\nb: 1\nc: 1\n', 'live'), 'a: 2\nc: 1\n');
});

test('where both have changed, the winner decides', (t) => {
  t.deepEqual(mergeThreeWay({ a: 1 }, { a: 2 }, { a: 3 }, 'live'), { a: 3 });
  t.deepEqual(mergeThreeWay({ a: 1 }, { a: 2 }, { a: 3 }, 'change'), { a: 2 });
});

test('a change that is made twice is made once', (t) => {
  const value = fc.dictionary(
    fc.constantFrom('a', 'b'),
    fc.oneof(fc.nat(2), fc.dictionary(fc.constantFrom('a', 'b'), fc.nat(2))),
  );
  const property = fc.property(value, value, value, fc.constantFrom('live', 'change'), (from, to, live, winner) => {
    const once = mergeThreeWay(from, to, live, winner);
    t.is(JSON.stringify(mergeThreeWay(from, to, once, winner)), JSON.stringify(once));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});
