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

// The pause between rounds doubles up to the last.
const PAUSE_MS = { first: 250, last: 4000 };
const REFUSAL_HINT = 'For a budget, add replicas or room for them, or loosen it. For a webhook, see its log.';
const TIMEOUT_HINT = 'Look there, or allow more with --timeout.';

/** Cordons a node and evicts its pods, if its change needs that. Throws DRAIN_BLOCKED if they are not gone in time. */
export async function drainIfNeeded(run: Coordinator, name: string, disruption: Disruption): Promise<void> {
  const { timeoutMs, skipDrain } = run.rollout.pace;
  if (skipDrain || (!disruption.drain && isEmpty(disruption.room ?? {}))) return;
  const reason = disruption.drain ?? reasonToDrain(disruption, await loadOf(run, name));
  if (!reason) return;
  run.show(name, 'draining', reason);
  await writeNode(run, 'cordon', name, cordon(run.rollout.id));

  const atCordon = await loadOf(run, name);
  const losses = lossesOf([atCordon], run.rollout.pace);
  if (losses.length > 0)
    throw blocked(name, losses.map(({ message }) => message).join('. '), losses.map(({ hint }) => hint).join(' '));

  // A pod that tolerates the cordon may come back here as often as it is evicted, so later pods are left alone.
  const uids = new Set(atCordon.movable.map(({ uid }) => uid));
  let { movable } = atCordon;
  const until = performance.now() + timeoutMs;
  for (let pauseMs = PAUSE_MS.first; ; pauseMs = Math.min(2 * pauseMs, PAUSE_MS.last)) {
    if (movable.length === 0) return;

    const refusals: string[] = [];
    for (const pod of movable.filter(({ isLeaving }) => !isLeaving)) {
      run.stopping.throwIfAborted();
      const podName = `${pod.namespace}/${pod.name}`;
      const refusal = await write(run, 'evict', `pod/${podName}`, (api, signal) => evict(api, pod, signal));
      if (refusal) refusals.push(`${podName} may not be evicted. ${refusal}`);
    }
    if (refusals[0]) run.show(name, 'draining', refusals[0]);
    if (performance.now() >= until) {
      if (refusals[0]) throw blocked(name, refusals[0], REFUSAL_HINT);
      const left = someOf(movable.map((pod) => `${pod.namespace}/${pod.name}`));
      throw blocked(name, `${left} did not end in ${formatSpan(timeoutMs)}`, TIMEOUT_HINT);
    }
    await sleep(pauseMs, run.stopping);
    movable = (await loadOf(run, name)).movable.filter(({ uid }) => uids.has(uid));
  }
}

const blocked = (name: string, why: string, hint: string): NodebootError =>
  new NodebootError('DRAIN_BLOCKED', `${name} cannot be drained: ${why}`, hint);

const loadOf = ({ call }: Coordinator, name: string): Promise<Load> =>
  call((api, signal) => readLoad(api, name, signal));
