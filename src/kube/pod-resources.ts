import { amountOf } from '../kubelet/quantity.ts';
import type { Quantities } from './objects.ts';
import { type Container, type PodSpec, type Resources, isSidecar } from './pod-objects.ts';

export type Amounts = Map<string, number>;

/** What a pod takes from its node: the most that its containers need at any one time, its overhead, and one of `pods`. */
export function requestsOf(spec: PodSpec, resourcesOf: (container: Container) => Resources | undefined): Amounts {
  const requested = (container: Container): Amounts => amountsOf(resourcesOf(container)?.requests);
  let sidecars: Amounts = new Map();
  let peak: Amounts = new Map();
  for (const container of spec.initContainers ?? []) {
    const during = sum([sidecars, requested(container)]);
    if (isSidecar(spec, container)) sidecars = during;
    peak = combine([peak, during], Math.max);
  }
  const containers = combine([peak, sum([sidecars, ...spec.containers.map(requested)])], Math.max);
  const own = new Map([...containers, ...amountsOf(spec.resources?.requests)]);
  return sum([own, amountsOf(spec.overhead)]).set('pods', 1);
}

export const amountsOf = (quantities: Quantities = {}): Amounts =>
  new Map(Object.entries(quantities).map(([name, quantity]) => [name, amountOf(name, quantity)]));

export const sum = (all: Amounts[]): Amounts => combine(all, (a, b) => a + b);

function combine(all: Amounts[], merge: (a: number, b: number) => number): Amounts {
  const result: Amounts = new Map();
  for (const amounts of all) {
    for (const [name, amount] of amounts) result.set(name, merge(result.get(name) ?? 0, amount));
  }
  return result;
}

/** Of the resources that can be resized in place, those whose request or limit differs. */
export const resizedResources = (a: Resources = {}, b: Resources = {}): string[] =>
  ['cpu', 'memory'].filter((name) =>
    (['requests', 'limits'] as const).some(
      (kind) => amountOf(name, a[kind]?.[name] ?? '0') !== amountOf(name, b[kind]?.[name] ?? '0'),
    ),
  );
