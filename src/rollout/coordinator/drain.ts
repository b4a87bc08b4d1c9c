import { ApiBusy, ApiError, allowStatus, hasStatus } from '../../kube/api.ts';
import { type Node, nodePath } from '../../kube/objects.ts';
import { CORDON_LABEL, type Disruption } from '../node-labels.ts';
import { digString, isEmpty } from '../../support/data.ts';
import { formatSpan } from '../../support/duration.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { excerpt, someOf } from '../../support/text.ts';
import { sleep } from '../../support/waiting.ts';
import { rewriting } from '../api-retry.ts';
import type { Coordination } from './context.ts';
import { lossesOf, reasonToDrain } from '../disruption.ts';
import { type Load, readLoad } from '../../cluster/node-load.observe.ts';

// The pause between rounds doubles up to the last.
const PAUSE_MS = { first: 250, last: 4000 };
const REFUSAL_HINT = 'For a budget, add replicas or room for them, or loosen it. For a webhook, see its log.';

/** Cordons a node and evicts its pods, if its change needs that. Throws DRAIN_BLOCKED if they are not gone in time. */
export async function drainIfNeeded(run: Coordination, name: string, disruption: Disruption): Promise<void> {
  const { timeoutMs, skipDrain } = run.rollout.pace;
  if (skipDrain || (!disruption.drain && isEmpty(disruption.room ?? {}))) return;
  const reason = disruption.drain ?? reasonToDrain(disruption, await loadOf(run, name));
  if (!reason) return;
  run.show(name, 'draining', reason);
  await cordon(run, name);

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
      const refusal = await evict(run, pod);
      if (refusal) refusals.push(`${pod.namespace}/${pod.name} may not be evicted. ${refusal}`);
    }
    if (refusals[0]) run.show(name, 'draining', refusals[0]);
    if (performance.now() >= until) {
      if (refusals[0]) throw blocked(name, refusals[0], REFUSAL_HINT);
      const left = someOf(movable.map((pod) => `${pod.namespace}/${pod.name}`));
      throw blocked(
        name,
        `${left} did not end in ${formatSpan(timeoutMs)}`,
        'Look there, or allow more with --timeout.',
      );
    }
    await sleep(pauseMs, run.stopping);
    movable = (await loadOf(run, name)).movable.filter(({ uid }) => uids.has(uid));
  }
}

const blocked = (name: string, why: string, hint: string): NodebootError =>
  new NodebootError('DRAIN_BLOCKED', `${name} cannot be drained: ${why}`, hint);

const loadOf = ({ call }: Coordination, name: string): Promise<Load> =>
  call((api, signal) => readLoad(api, name, signal));

/** The label is set with the cordon and by the same write, so it never claims one that somebody else has made. */
const cordon = ({ call, nodes, rollout }: Coordination, name: string): Promise<void> =>
  rewriting(call, async (api, signal) => {
    const node = await api.call<Node>('GET', nodePath(name), { signal }).catch(allowStatus(404));
    if (!node || node.spec?.unschedulable) return nodes.see(name, node);
    const metadata = { resourceVersion: node.metadata?.resourceVersion, labels: { [CORDON_LABEL]: rollout.id } };
    nodes.see(
      name,
      await api.call('PATCH', nodePath(name), { body: { metadata, spec: { unschedulable: true } }, signal }),
    );
  });

/** Gives the refusal, if there is one. */
const evict = (
  { call }: Coordination,
  { name, namespace, uid }: Load['movable'][number],
): Promise<string | undefined> =>
  call(async (api, signal) => {
    const body = {
      apiVersion: 'policy/v1',
      kind: 'Eviction',
      metadata: { name, namespace },
      deleteOptions: { preconditions: { uid } },
    };
    try {
      await api.call('POST', `/api/v1/namespaces/${namespace}/pods/${name}/eviction`, { body, signal });
    } catch (error) {
      if (hasStatus(error, 404, 409)) return undefined;
      const causes = error instanceof ApiBusy ? error.causes : [];
      const budget = causes.find((cause) => digString(cause, 'reason') === 'DisruptionBudget');
      // A webhook may refuse with a bare 429, a pod under two budgets gets a 500, and one in a dying namespace a 403.
      const isRefusal = error instanceof ApiError || (error instanceof ApiBusy && [429, 500].includes(error.status));
      if (!isRefusal) throw error;
      return excerpt(digString(budget, 'message') ?? messageOf(error));
    }
  });
