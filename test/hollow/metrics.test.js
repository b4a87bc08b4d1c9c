import test from 'ava';
import fc from 'fast-check';
import { distributionOf } from '../../src/hollow/metrics.ts';

test('percentiles are by nearest rank, and buckets follow 1, 2, 5', (t) => {
  t.deepEqual(distributionOf(Array.from({ length: 100 }, (_, index) => 110 - index)), {
    count: 100,
    min: 11,
    p50: 60,
    p90: 100,
    p99: 109,
    max: 110,
    histogram: [
      { upTo: 20, count: 10 },
      { upTo: 50, count: 30 },
      { upTo: 100, count: 50 },
      { upTo: 200, count: 10 },
    ],
  });
});

test('every sample is in one bucket', (t) => {
  const property = fc.property(fc.array(fc.nat(1e7)), (samples) => {
    const counted = distributionOf(samples).histogram.reduce((total, { count }) => total + count, 0);
    t.is(counted, samples.length);
  });
  fc.assert(property, { seed: 1 });
});
