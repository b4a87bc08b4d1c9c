import { setMaxListeners } from 'node:events';
import { type Api, find, hasStatus } from '../kube/api.ts';
import { isOlder } from '../kube/follow.ts';
import { type Node, NODES_PATH, nodePath } from '../kube/objects.ts';
import { STRATEGIC_MERGE } from '../kube/pod-objects.ts';
import { formatTaint, taintId } from '../kubelet/taints.ts';
import { NodebootError } from '../support/errors.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { systemClock as clock } from './clock.ts';
import { OS_LABEL } from './config.ts';
import { renewLease } from './lease.ts';
import { type Machine, trimNode, isStale, newNode, refuseRealNode, statusPatch } from './node-object.ts';
import { type PodAgent, createPodAgent } from './pods/agent.ts';
import type { PodHost } from './pods/manager.ts';
import { followRollouts } from './rollout-updates.ts';
import { type Scope, backgroundTask } from './task.ts';

/** A registered node that keeps itself alive. Whoever made it passes it the events of a watch. */
export interface HollowNode {
  readonly name: string;
  readonly scope: Scope;
  readonly pods: PodAgent;
  /** Takes the Node as a watch or list has it. */
  observe: (node: Node | undefined) => void;
  stop(): void;
}

export interface NodeEvents {
  seen(node: Node): void;
  /** Someone deleted the Node. Like a kubelet, the node does not register again. */
  deleted(): void;
  failed(error: unknown): void;
}

/** Runs the renewal of a Lease, at once or when there is room for it. */
export type Limiter = <T>(renew: () => Promise<T>) => Promise<T>;

type Registered = { node: Node; leaseVersion?: string };

/** Creates the Node and its Lease, or takes over those that a hollow node of this name left. */
export async function register(api: Api, machine: Machine, waiting: Waiting): Promise<Registered> {
  const { signal } = waiting;
  let isNew = true;
  const node = await retry(waiting, async () => {
    try {
      // Not cut short by the signal: a Node that appeared after the clean-up would stay.
      return await api.call<Node>('POST', NODES_PATH, { body: newNode(machine, Date.now()) });
    } catch (error) {
      if (!hasStatus(error, 409)) throw error;
      isNew = false;
      const existing = await api.call<Node>('GET', nodePath(machine.name), { signal });
      refuseRealNode(existing);
      requireTaints(machine, existing);
      return patchStatus(api, machine, statusPatch(machine, existing, Date.now(), true), signal);
    }
  });
  const leaseVersion = await retry(waiting, () => renewLease(api, node, isNew ? '' : undefined, signal));
  return { node: trimNode(node), leaseVersion };
}

export function startNode(
  api: Api,
  machine: Machine,
  { node, leaseVersion }: Registered,
  renewals: Limiter,
  events: NodeEvents,
): HollowNode {
  const { name, address, config } = machine;
  const { leaseRenewalMs, statusCheckMs, statusReportMs } = config.periods;
  const controller = new AbortController();
  const { signal } = controller;
  // Each pod's request in flight listens.
  setMaxListeners(0, signal);
  const scope: Scope = { signal, fail: (error) => events.failed(error) };
  // Spread, so that nodes which joined together do not report together for ever.
  let reportAt = Date.now() + statusReportMs * (0.5 + Math.random());
  let missed = false;

  const podHost: Omit<PodHost, 'changed'> = {
    os: config.labels[OS_LABEL] ?? '',
    address,
    node: () => node,
    networkReady: () => machine.networkReady,
    clock,
  };
  const pods = createPodAgent(api, podHost, scope);

  const heartbeat = backgroundTask(scope, async () => {
    if (!missed) leaseVersion = await renewals(() => renewLease(api, node, leaseVersion, signal));
  });

  const checkStatus = backgroundTask(scope, async () => {
    // A list from a cache may lack a Node that is merely new.
    if (missed && (await find<Node>(api, nodePath(name), signal))?.metadata.uid !== node.metadata.uid) {
      stop();
      return events.deleted();
    }
    missed = false;
    if (Date.now() < reportAt && !isStale(machine, node)) return;
    await reportStatus();
  });

  async function reportStatus(): Promise<void> {
    observe(await patchStatus(api, machine, statusPatch(machine, node, Date.now(), false), signal));
    reportAt = Date.now() + statusReportMs;
  }

  const checkForUpdate = followRollouts({ api, machine, scope, node: () => node, observe, reportStatus });

  function observe(seen: Node | undefined): void {
    if (signal.aborted || (seen && isOlder(seen, node))) return;
    if (!seen || seen.metadata.uid !== node.metadata.uid) {
      missed = true;
      return checkStatus();
    }
    node = trimNode(seen);
    events.seen(node);
    pods.resync();
    checkForUpdate();
  }

  const timers = [
    every(leaseRenewalMs, heartbeat),
    every(statusCheckMs, checkStatus),
    clock.after(machine.networkReady ? Infinity : config.networkDelayMs, () => {
      machine.networkReady = true;
      checkStatus();
      pods.resync();
    }),
  ];

  function stop(): void {
    controller.abort(STOPPED);
    for (const cancel of timers) cancel();
    pods.close();
  }

  return { name, scope, pods, observe, stop };
}

const STOPPED = new Error('The node has stopped');

const patchStatus = (api: Api, { name }: Machine, body: object, signal: AbortSignal): Promise<Node> =>
  api.call('PATCH', `${nodePath(name)}/status`, { body, contentType: STRATEGIC_MERGE, signal });

// A node may not taint itself once it exists, and without its taints it would draw real workloads.
function requireTaints({ name, config }: Machine, existing: Node): void {
  const present = new Set(existing.spec?.taints?.map(taintId));
  const missing = config.taints.filter((taint) => !present.has(taintId(taint)));
  if (missing.length === 0) return;
  throw new NodebootError(
    'NODE_TAINTS_MISSING',
    `The hollow node ${name} is left from an earlier run, and lacks the taint ${missing.map(formatTaint).join(', ')}`,
    "Remove the old nodes with 'nodeboot hollow clean --kubeconfig FILE', and run this again.",
  );
}

/** Repeats an action with a kubelet's jitter of 4%. The result cancels it. */
function every(ms: number, action: () => void): () => void {
  let cancel: () => void;
  const schedule = (): void => {
    cancel = clock.after(ms * (1 + Math.random() * 0.04), () => {
      schedule();
      action();
    });
  };
  schedule();
  return () => cancel();
}
