// A restore brings back the record, labels and Leases of whatever was under way when its backup was taken.
import type { Change } from '../engine/resource.ts';
import { type Api, find } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import { deleteAt } from '../kube/objects.apply.ts';
import { type Lease, NODES_PATH, type Node, leasePath } from '../kube/objects.ts';
import { REVISION_MARGIN } from '../state/restored.ts';
import { allowCode } from '../support/errors.ts';
import { release } from './coordinator/node.apply.ts';
import { CORDON_LABEL, UPDATE_LABEL, updateOf } from './node-labels.ts';
import { ROLLOUT_PATH, ROLLOUT_TARGET, type Stored, readRollout, rolloutObject } from './record.ts';

/**
 * Whether a running rollout came back with restored data. A node asks, since it may hear from the API server before the
 * restore does. A restore raises etcd's revision by more than any rollout lasts, and leaves each object's as it was.
 */
export async function isRevived(api: Api, nodeName: string, stored: Stored, signal: AbortSignal): Promise<boolean> {
  if (stored.rollout.phase !== 'running') return false;
  const now = await find<Node>(api, `${NODES_PATH}?fieldSelector=metadata.name%3D${nodeName}`, signal);
  return Number(now?.metadata?.resourceVersion) - Number(stored.resourceVersion) >= REVISION_MARGIN;
}

/** Ends the updates and cordons, frees nodeboot's locks, and aborts the record last, so that a second try sees what is left. */
export async function endRevivedWork(api: Api, signal: AbortSignal, note: (change: Change) => void): Promise<void> {
  const stored = await readRollout(api, signal).catch(allowCode('STATE_UNREADABLE'));
  const isLabelled = ({ metadata }: Node): boolean =>
    [UPDATE_LABEL, CORDON_LABEL].some((key) => metadata?.labels?.[key]);
  for (const node of (await listAll(api, NODES_PATH, isLabelled, signal)).items) {
    const { name, labels = {} } = node.metadata;
    const { id = '', isBehind } = updateOf(node) ?? {};
    // A rollout that is done has stored its settings, and a node that it left behind still needs them.
    const update = isBehind && stored?.rollout.phase === 'done' ? { id, isBehind } : undefined;
    await release({ update, uncordons: !!labels[CORDON_LABEL] })(api, name, signal);
    note({ action: 'update', target: `Node/${name}` });
  }
  const isOwn = ({ metadata }: Lease): boolean => !!metadata?.name?.startsWith('nodeboot-');
  for (const { metadata: { name = '' } = {} } of (await listAll(api, LEASES, isOwn, signal)).items)
    if (await deleteAt(api, leasePath(name, 'kube-system'), signal))
      note({ action: 'delete', target: `Lease/kube-system/${name}` });
  if (stored?.rollout.phase !== 'running') return;
  const { data } = rolloutObject({ rollout: { ...stored.rollout, phase: 'aborted' } });
  await api.call('PATCH', ROLLOUT_PATH, { body: { data }, signal });
  note({ action: 'abort', target: ROLLOUT_TARGET });
}

const LEASES = leasePath('', 'kube-system').slice(0, -1);
