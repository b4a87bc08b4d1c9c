import test from 'ava';
import fc from 'fast-check';
import { mergeSettings } from '../../src/manifests/merge-settings.ts';

const args = (...pairs) => ({ extraArgs: pairs.map((pair) => ({ name: pair[0], value: pair.slice(1) })) });

test('lists merge by name and names by value, and a repeated arg keeps its order', (t) => {
  const { merged, conflicts } = mergeSettings(
    { apiServer: { ...args('i1', 'i2', 'v1'), certSANs: ['a', 'b'] }, scheduler: args('v1') },
    { apiServer: { ...args('i2', 'i1'), certSANs: ['a', 'c'] } },
    { apiServer: { ...args('i1', 'i2', 'v1', 'e1'), certSANs: ['a', 'b', 'd'] }, scheduler: args('v1', 'x1') },
  );
  t.deepEqual(conflicts, []);
  t.deepEqual(merged, { apiServer: { ...args('i2', 'i1', 'e1'), certSANs: ['a', 'd', 'c'] }, scheduler: args('x1') });
});

test('each field is the one that changed, and a conflict is named exactly where both did', (t) => {
  const fields = fc.dictionary(fc.constantFrom('a', 'b', 'c'), fc.nat(2), { noNullPrototype: true });
  const property = fc.property(fields, fields, fields, (applied, file, live) => {
    const { merged, conflicts } = mergeSettings(applied, file, live);
    for (const key of 'abc') {
      t.is(merged[key], (applied[key] === file[key] ? live : file)[key]);
      const values = new Set([applied[key], file[key], live[key]]);
      t.is(
        conflicts.some(({ path }) => path[0] === key),
        values.size === 3,
      );
    }
  });
  fc.assert(property, { seed: 1 });
});
