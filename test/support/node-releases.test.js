import test from 'ava';
import { nodeRelease } from '../../src/support/node-releases.ts';

const at = (version, time) => nodeRelease(version, Date.parse(time));

test('a release is supported to the end of its last day', (t) => {
  const release = { version: '20.20.2', endOfLife: '2026-04-30' };
  t.deepEqual(at('20.20.2', '2026-04-30T23:59:59Z'), { ...release, pastEndOfLife: false });
  t.deepEqual(at('20.20.2', '2026-05-01T00:00:00Z'), { ...release, pastEndOfLife: true });
});

test('a newer release may end before an older one', (t) => {
  const ended = [20, 21, 22, 23, 24, 25, 26, 27].filter((major) => at(`${major}.0.0`, '2026-07-01').pastEndOfLife);
  t.deepEqual(ended, [20, 21, 23, 25]);
});

test('a release that is newer than the table has no known end', (t) => {
  t.deepEqual(at('99.0.0', '2100-01-01'), { version: '99.0.0', endOfLife: null, pastEndOfLife: false });
});
