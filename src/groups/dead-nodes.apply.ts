// Deletes the Nodes of workers that are gone. Whether that is safe follows from the cluster's state alone, so several
// control planes together delete no more than one would.
import type { DaemonSettings } from '../config/kinds.ts';
import type { Run } from '../engine/run.ts';
import { type Api, allowStatus } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import { isSilent, watchLease } from '../kube/liveness.observe.ts';
import { HOLLOW, NODES_PATH, type Node, isControlPlane, nodePath } from '../kube/objects.ts';
import { updateOf } from '../rollout/node-labels.ts';
import { parseDuration } from '../support/duration.ts';
import { excerpt } from '../support/text.ts';
import { sleep } from '../support/waiting.ts';

type Rules = NonNullable<DaemonSettings['deleteDeadNodes']>;
/** The Leases that are being watched, by their Node's uid. They outlast a round. */
export type DeadWatches = Map<string | undefined, ReturnType<typeof watchLease>>;

const LOOK_MS = 10_000;
const LIST_MS = 60_000;

export async function deleteDeadNodes(run: Run, api: Api, rules: Rules, watches: DeadWatches): Promise<never> {
  const { signal, reporter } = run;
  const afterMs = parseDuration(rules.after ?? '') ?? Infinity;
  let wasTooMany = false;
  async function findDue(): Promise<Node['metadata'][]> {
    const { dead, limit } = await findDead(api, rules, signal);
    const isTooMany = dead.length > limit;
    if (isTooMany && !wasTooMany) {
      const names = excerpt(dead.map(({ metadata }) => metadata.name).join(', '));
      const why = `${dead.length} workers are silent, and more than ${limit} may be a partition`;
      reporter.warn(`No dead Node is deleted: ${why}. Delete those that are gone by hand: ${names}`, 'MANUAL_STEP');
    }
    wasTooMany = isTooMany;
    const due = isTooMany ? [] : dead.flatMap((node) => (updateOf(node)?.step === 'apply' ? [] : node.metadata));
    // When a partition heals, the last nodes to come back get their whole time again.
    for (const uid of watches.keys()) if (!due.some((node) => node.uid === uid)) watches.delete(uid);
    for (const { uid, name } of due) if (!watches.has(uid)) watches.set(uid, watchLease(name));
    return due;
  }

  for (let listedAt = -Infinity; ; await sleep(LOOK_MS, signal)) {
    const expired = new Set<string | undefined>();
    for (const [uid, look] of watches) if ((await look(api, signal)).ms >= afterMs) expired.add(uid);
    // A list of all Nodes is large, so it is read seldom, but always just before a deletion.
    if (expired.size === 0 && performance.now() - listedAt < Math.min(LIST_MS, afterMs)) continue;
    listedAt = performance.now();
    for (const { name, uid, resourceVersion } of (await findDue()).filter((node) => expired.has(node.uid))) {
      const body = { preconditions: { uid, resourceVersion } };
      if (await api.call<object>('DELETE', nodePath(name), { body, signal }).catch(allowStatus(404, 409)))
        reporter.step(`Deleted the Node ${name}, which has been dead for ${rules.after}`);
    }
  }
}

async function findDead(api: Api, rules: Rules, signal: AbortSignal): Promise<{ dead: Node[]; limit: number }> {
  let workers = 0;
  const keep = (node: Node): boolean => {
    if (isControlPlane(node) || node.metadata.labels?.[HOLLOW] !== undefined) return false;
    workers++;
    return isSilent(node);
  };
  const { items: dead } = await listAll(api, NODES_PATH, keep, signal);
  const given = String(rules.maxAtOnce ?? '10%');
  const limit = given.endsWith('%') ? Math.floor((workers * Number.parseInt(given)) / 100) : Number(given);
  return { dead, limit: Math.max(1, limit) };
}
