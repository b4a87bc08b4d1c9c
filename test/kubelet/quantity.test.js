import test from 'ava';
import { amountOf } from '../../src/kubelet/quantity.ts';

test('CPU is counted in thousandths, exactly, and rounded up', (t) => {
  const amounts = ['1', '1.1', '250m', '.5', '100u', '2k'].map((text) => amountOf('cpu', text));
  t.deepEqual(amounts, [1000, 1100, 250, 500, 1, 2_000_000]);
});

test('anything else is counted in whole units', (t) => {
  const amounts = ['1Ki', '1.5Gi', '1M', '12e3', '1E', '1E2', '1500m'].map((text) => amountOf('memory', text));
  t.deepEqual(amounts, [1024, 1.5 * 2 ** 30, 1e6, 12_000, 1e18, 100, 2]);
});

test('what is not a quantity is NaN', (t) => {
  for (const text of ['', 'Gi', '1GB', '1K', '-1', '1 ', '0x10']) t.is(amountOf('memory', text), NaN, text);
});
