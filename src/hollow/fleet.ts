import { NotYet } from '../support/errors.ts';
import type { Reporter } from '../support/reporter.ts';
import { type Waiting, sleep, withDeadline } from '../support/waiting.ts';
import type { Api } from '../cluster/api.ts';
import { isReady } from '../cluster/objects.ts';
import { addressOf } from './addresses.ts';
import type { Life } from './chore.ts';
import { systemClock } from './clock.ts';
import type { NodeConfig } from './config.ts';
import type { Feed } from './feeds.ts';
import { type HollowNode, register, startNode } from './node.ts';
import type { Machine } from './node-object.ts';
import type { NodeObject } from './objects.ts';
import { type FleetSpec, nodeNameOf } from './options.ts';
import type { StaticPod } from './pods/static.ts';
import { type Gate, eachAtMost } from './pool.ts';
import type { Member } from './removal.ts';
import type { Tally } from './tally.ts';

/** How nodes get into a cluster. */
export interface Entrance {
  /** The client that a node uses for the rest of its life. */
  connect(name: string, waiting: Waiting): Promise<Api>;
  feed: Feed;
  /** Every renewal of a Lease passes here. */
  renewals: Gate;
}

export interface Census {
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

export interface Fleet {
  readonly census: Census;
  /** Milliseconds from the first join until the last node had been Ready, and schedulable. */
  readonly milestones: { ready?: number; schedulable?: number };
  /** Every node that may have a Node, with the client to remove it by. */
  readonly members: ReadonlySet<Member>;
  /** Ends when every node has registered. */
  join(reporter: Reporter): Promise<void>;
  /** Ends when every node that is left has been Ready, or schedulable. */
  until(milestone: 'ready' | 'schedulable', signal: AbortSignal): Promise<void>;
  setStaticPods(pods: StaticPod[]): void;
  stop(): void;
}

const STARTING_TAINTS = ['node.kubernetes.io/not-ready', 'node.kubernetes.io/unreachable'];

export function createFleet(spec: FleetSpec, config: NodeConfig, entrance: Entrance, tally: Tally, life: Life): Fleet {
  const wanted = spec.indexes.length;
  const census: Census = { wanted, registered: 0, ready: 0, schedulable: 0, lapses: 0, deleted: 0 };
  const milestones: Fleet['milestones'] = {};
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
    const api = await entrance.connect(name, waiting);
    const member: Member = { name, api };
    members.add(member);
    const registered = await tally.time('register', () => register(api, machine, systemClock, waiting));
    member.uid = registered.node.metadata.uid;
    life.signal.throwIfAborted();
    census.registered++;

    const track = tracker(started);
    const node = startNode(
      api,
      machine,
      registered,
      { clock: systemClock, renewals: entrance.renewals },
      {
        seen: track,
        failed: (error) => life.fail(error),
        deleted() {
          track(undefined);
          nodes.delete(node);
          members.delete(member);
        },
      },
    );
    nodes.add(node);
    track(registered.node);
    giveStaticPods(node);
    entrance.feed(node, api);
  }

  /** Keeps the census for one node, from each state of its Node. */
  function tracker(started: number): (node: NodeObject | undefined) => void {
    const passed = { ready: false, schedulable: false };
    let wasReady = false;
    const pass = (milestone: 'ready' | 'schedulable', reached: boolean): void => {
      if (passed[milestone]) return;
      passed[milestone] = true;
      if (reached) tally.samples[milestone].push(performance.now() - started);
      if (--outstanding[milestone] === 0) milestones[milestone] = Math.round(performance.now() - began);
    };
    return (node) => {
      const ready = isReady(node);
      census.ready += Number(ready) - Number(wasReady);
      if (!node) census.deleted++;
      else if (wasReady && !ready) census.lapses++;
      wasReady = ready;
      if (ready || !node) pass('ready', ready);
      if (!node || (ready && !node.spec?.taints?.some(({ key }) => STARTING_TAINTS.includes(key)))) {
        pass('schedulable', ready);
      }
      census.schedulable = tally.samples.schedulable.length;
    };
  }

  function giveStaticPods(node: HollowNode): void {
    node.pods.setStaticPods(staticPods.map((podOn) => podOn(node.name)));
  }

  return {
    census,
    milestones,
    members,
    async join(reporter) {
      began = performance.now();
      let nextTurn = began;
      await eachAtMost(spec.maxJoining, spec.indexes, life, async (index) => {
        // Turns that were missed while every slot was taken are not made up for in a burst.
        const turn = Math.max(nextTurn, performance.now());
        nextTurn = turn + 1000 / spec.rate;
        if (turn > performance.now()) await sleep(turn - performance.now(), life.signal);
        await withDeadline(life.signal, spec.timeoutMs, (signal) => joinOne(index, { signal, reporter }));
      });
    },
    async until(milestone, signal) {
      while (outstanding[milestone] > 0) await sleep(100, signal);
    },
    setStaticPods(pods) {
      staticPods = pods;
      nodes.forEach(giveStaticPods);
    },
    stop() {
      for (const node of nodes) node.stop();
    },
  };
}

export const notAllReady = ({ ready, wanted }: Census): NotYet =>
  new NotYet(
    'NODE_NOT_READY',
    `Only ${ready} of ${wanted} nodes were Ready at the deadline`,
    'Look at the API errors in the report, or allow more time with --timeout.',
  );
