// A hollow node's pods on a clock that the test moves.
import { createPodManager } from '../../src/hollow/pods/manager.ts';

export function fakeClock() {
  let now = Date.parse('2030-01-01T00:00:00Z');
  const timers = new Set();
  return {
    now: () => now,
    after(ms, action) {
      const timer = { at: now + Math.max(0, ms), action };
      if (ms !== Infinity) timers.add(timer);
      return () => timers.delete(timer);
    },
    pending: () => timers.size,
    pass(seconds) {
      const end = now + seconds * 1000;
      for (;;) {
        const [next] = [...timers].sort((a, b) => a.at - b.at);
        if (!next || next.at > end) break;
        timers.delete(next);
        now = next.at;
        next.action();
      }
      now = end;
    },
  };
}

export const container = (name, more) => ({ name, image: 'app:1', ...more });

export const needing = (requests, more) => ({ containers: [container('main', { resources: { requests }, ...more })] });

export const podOf = (name, spec, metadata) => ({
  metadata: { name, namespace: 'default', uid: name, ...metadata },
  spec: { nodeName: 'n', containers: [container('main')], ...spec },
});

export const running = (script, more) => ({ annotations: { 'nodeboot/run': script, ...more } });

export function podBench({ allocatable, spec, labels, clock = fakeClock() } = {}) {
  const node = {
    metadata: { name: 'n', labels: { 'kubernetes.io/os': 'linux', ...labels } },
    spec,
    status: { allocatable: { cpu: '4', memory: '4Gi', pods: '110', ...allocatable } },
  };
  const bench = {
    clock,
    networkReady: true,
    manager: createPodManager({
      os: 'linux',
      address: '192.0.2.1',
      node: () => node,
      networkReady: () => bench.networkReady,
      clock,
      changed() {},
    }),
    /** Adds or updates pods, and lets their sandboxes start. */
    apply(...pods) {
      bench.manager.apply(pods, 'api');
      clock.pass(0.2);
    },
    status: (name) => bench.manager.workers.get(name)?.status,
    /** Such as `Running` or `Failed OutOfcpu`. */
    outcome: (name) => [bench.status(name).phase, bench.status(name).reason].filter(Boolean).join(' '),
    condition: (name, type) => bench.status(name).conditions.find((condition) => condition.type === type),
    /** Each container's state in a word or two, init containers first. */
    states(name) {
      const { initContainerStatuses = [], containerStatuses } = bench.status(name);
      return [...initContainerStatuses, ...containerStatuses].map(
        ({ state: { waiting, terminated } }) =>
          waiting?.reason ?? (terminated ? `${terminated.reason} ${terminated.exitCode}` : 'running'),
      );
    },
  };
  return bench;
}
