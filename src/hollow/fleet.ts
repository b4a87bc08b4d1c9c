import { type Node, isReady } from '../kube/objects.ts';
import { eachAtMost } from '../support/pool.ts';
import type { Reporter } from '../support/reporter.ts';
import { type Waiting, sleep, withDeadline } from '../support/waiting.ts';
import { addressOf } from './addresses.ts';
import type { Connector } from './connectors.ts';
import type { Metrics, MetricsReport } from './metrics.ts';
import type { Machine } from './node-object.ts';
import { type HollowNode, register, startNode } from './node.ts';
import { type FleetSpec, nodeNameOf } from './options.ts';
import type { StaticPod } from './pods/static.ts';
import type { Member } from './removal.ts';
import type { Scope } from './task.ts';

export interface NodeCounts {
  wanted: number;
  registered: number;
  /** Ready at this moment. */
  ready: number;
  /** Have been Ready and free of the `not-ready` taint. */
  schedulable: number;
  /** How many times a node that was Ready was seen not to be. */
  lapses: number;
  /** Deleted from the cluster by someone else. */
  deleted: number;
}

export interface FleetReport extends MetricsReport {
  nodes: NodeCounts;
  /** Milliseconds from the first join until every node had been Ready, and schedulable. Absent until then. */
  timings: { ready?: number; schedulable?: number };
}

export type Milestone = 'ready' | 'schedulable';

export interface Fleet {
  readonly counts: NodeCounts;
  /** Every node that may have a Node, with the client to remove it by. */
  readonly members: ReadonlySet<Member>;
  /** Ends when every node has registered. */
  join(reporter: Reporter): Promise<void>;
  /** Whether every node that is left has been Ready, or schedulable, within `ms`. */
  reaches(milestone: Milestone, ms: number): Promise<boolean>;
  setStaticPods(pods: StaticPod[]): void;
  report(): FleetReport;
  stop(): void;
}

const STARTING_TAINTS = ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'];

export function createFleet(spec: FleetSpec, connector: Connector, metrics: Metrics, scope: Scope): Fleet {
  const config = { ...spec.node, kubeletVersion: spec.node.kubeletVersion ?? connector.serverVersion };
  const wanted = spec.indexes.length;
  const counts: NodeCounts = { wanted, registered: 0, ready: 0, schedulable: 0, lapses: 0, deleted: 0 };
  const milestones: FleetReport['timings'] = {};
  const outstanding = { ready: wanted, schedulable: wanted };
  const members = new Set<Member>();
  const nodes = new Set<HollowNode>();
  let staticPods: StaticPod[] = [];
  let began = 0;

  async function joinOne(index: number, waiting: Waiting): Promise<void> {
    const started = performance.now();
    const name = nodeNameOf(spec.prefix, index);
    const address = addressOf(config.nodeCidr, index);
    const machine: Machine = { name, address, config, networkReady: config.networkDelayMs === 0 };
    const api = await connector.connect(name, waiting);
    const member: Member = { name, api };
    members.add(member);
    const registered = await metrics.time('register', () => register(api, machine, waiting));
    member.uid = registered.node.metadata.uid;
    scope.signal.throwIfAborted();
    counts.registered++;

    const track = tracker(started);
    const node = startNode(api, machine, registered, connector.renewals, {
      seen: track,
      failed: (error) => scope.fail(error),
      deleted() {
        track(undefined);
        nodes.delete(node);
        members.delete(member);
      },
    });
    nodes.add(node);
    track(registered.node);
    applyStaticPods(node);
    connector.watch(node, api);
  }

  /** Updates the counts for one node, from each state of its Node. */
  function tracker(started: number): (node: Node | undefined) => void {
    const settled = { ready: false, schedulable: false };
    let wasReady = false;
    const settle = (milestone: Milestone, reached: boolean): void => {
      if (settled[milestone]) return;
      settled[milestone] = true;
      if (reached) metrics.samples[milestone].push(performance.now() - started);
      if (--outstanding[milestone] === 0) milestones[milestone] = Math.round(performance.now() - began);
    };
    return (node) => {
      const ready = isReady(node);
      counts.ready += Number(ready) - Number(wasReady);
      if (!node) counts.deleted++;
      else if (wasReady && !ready) counts.lapses++;
      wasReady = ready;
      if (ready || !node) settle('ready', ready);
      if (!node || (ready && !node.spec?.taints?.some(({ key }) => STARTING_TAINTS.includes(key)))) {
        settle('schedulable', ready);
      }
      counts.schedulable = metrics.samples.schedulable.length;
    };
  }

  function applyStaticPods(node: HollowNode): void {
    node.pods.setStaticPods(staticPods.map((podOn) => podOn(node.name)));
  }

  return {
    counts,
    members,
    async join(reporter) {
      began = performance.now();
      let nextStart = began;
      await eachAtMost(spec.maxJoining, spec.indexes, scope, async (index) => {
        // Starts that were missed while every slot was taken are not made up for in a burst.
        const start = Math.max(nextStart, performance.now());
        nextStart = start + 1000 / spec.rate;
        if (start > performance.now()) await sleep(start - performance.now(), scope.signal);
        await withDeadline(scope.signal, spec.timeoutMs, (signal) => joinOne(index, { signal, reporter }));
      });
    },
    async reaches(milestone, ms) {
      const end = performance.now() + ms;
      while (outstanding[milestone] > 0 && performance.now() < end) await sleep(100, scope.signal);
      return outstanding[milestone] === 0;
    },
    setStaticPods(pods) {
      staticPods = pods;
      nodes.forEach(applyStaticPods);
    },
    report: () => ({ nodes: { ...counts }, timings: { ...milestones }, ...metrics.report() }),
    stop() {
      for (const node of nodes) node.stop();
    },
  };
}
