import test from 'ava';
import { kubeReserved } from '../../../src/kubelet/profiles/reserve.ts';

const host = { cpus: 2, memoryMiB: 8192, maxPods: 110 };

test('both formulas reserve a falling share of each further CPU', (t) => {
  const expected = { 1: '60m', 2: '70m', 3: '75m', 4: '80m', 5: '82m', 8: '90m', 16: '110m', 64: '230m' };
  for (const formula of ['eks', 'gke']) {
    for (const [cpus, cpu] of Object.entries(expected)) t.is(kubeReserved(formula, { ...host, cpus: +cpus }).cpu, cpu);
  }
});

test('EKS sizes memory from the number of pods', (t) => {
  t.deepEqual(kubeReserved('eks', host), { cpu: '70m', memory: '1465Mi', 'ephemeral-storage': '1Gi' });
  t.is(kubeReserved('eks', { ...host, maxPods: 17 }).memory, '442Mi');
});

test('GKE sizes memory in tiers', (t) => {
  const expected = { 1023: 255, 1024: 256, 4096: 1024, 8192: 1843, 16_384: 2662, 131_072: 9543, 262_144: 12_165 };
  for (const [memoryMiB, reserved] of Object.entries(expected)) {
    t.is(kubeReserved('gke', { ...host, memoryMiB: +memoryMiB }).memory, `${reserved}Mi`);
  }
});
