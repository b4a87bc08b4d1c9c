import pMap from 'p-map';
import { type Load, readLoad } from '../../cluster/node-load.observe.ts';
import { isEmpty } from '../../support/data.ts';
import { formatSpan } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { someOf } from '../../support/text.ts';
import { sleep } from '../../support/waiting.ts';
import { lossesOf, reasonToDrain } from '../disruption.ts';
import type { Disruption } from '../node-labels.ts';
import type { Coordinator } from './context.ts';
import { cordon, evict } from './node.apply.ts';
import { write, writeNode } from './write.apply.ts';

// Between rounds it waits for a share of the time so far: a small one for pods that are ending, a large one for a budget.
const PAUSE = { minMs: 100, maxMs: 4000, ending: 0.05, refused: 1 };
const EVICTIONS_AT_ONCE = 10;
const REFUSAL_HINT = 'For a budget, add replicas or room for them, or loosen it. For a webhook, see its log.';
const TIMEOUT_HINT = 'Look there, or allow more with --timeout.';

/** Cordons a node and evicts its pods, if its change needs that. Throws DRAIN_BLOCKED if they are not gone in time. */
export async function drainIfNeeded(run: Coordinator, name: string, disruption: Disruption): Promise<void> {
  if (run.rollout.pace.skipDrain || (!disruption.drain && isEmpty(disruption.room ?? {}))) return;
  const reason = disruption.drain ?? reasonToDrain(disruption, await loadOf(run, name));
  if (!reason) return;
  run.show(name, 'draining', reason);
  await run.timed('drain', () => drain(run, name));
}

async function drain(run: Coordinator, name: string): Promise<void> {
  const { timeoutMs } = run.rollout.pace;
  await writeNode(run, 'cordon', name, cordon(run.rollout.id));

  const atCordon = await loadOf(run, name);
  const losses = lossesOf([atCordon], run.rollout.pace);
  if (losses.length > 0)
    throw blocked(name, losses.map(({ message }) => message).join('. '), losses.map(({ hint }) => hint).join(' '));

  // A pod that tolerates the cordon may come back here as often as it is evicted, so later pods are left alone.
  const uids = new Set(atCordon.movable.map(({ uid }) => uid));
  let { movable } = atCordon;
  const began = performance.now();
  while (movable.length > 0) {
    const tryEviction = async (pod: Load['movable'][number]): Promise<string[]> => {
      run.stopping.throwIfAborted();
      const podName = `${pod.namespace}/${pod.name}`;
      const refusal = await write(run, 'evict', `pod/${podName}`, (api, signal) => evict(api, pod, signal));
      return refusal ? [`${podName} may not be evicted. ${refusal}`] : [];
    };
    const staying = movable.filter(({ isLeaving }) => !isLeaving);
    const refusals = (await pMap(staying, tryEviction, { concurrency: EVICTIONS_AT_ONCE })).flat();
    const spentMs = performance.now() - began;
    if (refusals[0]) run.show(name, 'draining', refusals[0]);
    if (spentMs >= timeoutMs) {
      if (refusals[0]) throw blocked(name, refusals[0], REFUSAL_HINT);
      const left = someOf(movable.map((pod) => `${pod.namespace}/${pod.name}`));
      throw blocked(name, `${left} did not end in ${formatSpan(timeoutMs)}`, TIMEOUT_HINT);
    }
    const pauseMs = spentMs * (refusals[0] ? PAUSE.refused : PAUSE.ending);
    await sleep(Math.min(Math.max(pauseMs, PAUSE.minMs), PAUSE.maxMs), run.stopping);
    movable = (await loadOf(run, name)).movable.filter(({ uid }) => uids.has(uid));
  }
}

const blocked = (name: string, why: string, hint: string): NodebootError =>
  new NodebootError('DRAIN_BLOCKED', `${name} cannot be drained: ${why}`, hint);

const loadOf = ({ call }: Coordinator, name: string): Promise<Load> =>
  call((api, signal) => readLoad(api, name, signal));
