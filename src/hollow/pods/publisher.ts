import type { Api } from '../../kube/api.ts';
import { isOlder, slim } from '../../kube/follow.ts';
import { findCondition } from '../../kube/objects.ts';
import { type Pod, type PodStatus, STRATEGIC_MERGE, podPath } from '../../kube/pod-objects.ts';
import { RESIZE_CONDITIONS } from './conditions.render.ts';

/** The last status that was written to a pod, and the version of the pod that came of it. */
export interface Published {
  text: string;
  metadata: { uid: string; resourceVersion?: string };
}

/** Writes the status unless the pod has it already. Gives the pod as the server then had it. */
export async function publishStatus(
  api: Api,
  pod: Pod,
  status: PodStatus,
  last: Published | undefined,
  signal: AbortSignal,
): Promise<{ pod: Pod; published: Published } | undefined> {
  const { uid } = pod.metadata;
  const text = JSON.stringify(status);
  if (last?.metadata.uid === uid && last.text === text && !(isOlder(last, pod) && wasOverwritten(pod, status))) {
    return undefined;
  }
  // Conditions merge by type, so what no longer holds must be removed by name.
  const conditions = status.conditions && [
    ...status.conditions.map((condition) => ({ reason: null, message: null, ...condition })),
    ...RESIZE_CONDITIONS.filter((type) => !findCondition(status, type) && findCondition(pod.status, type)).map(
      (type) => ({ type, $patch: 'delete' }),
    ),
  ];
  // The UID keeps the write away from a later pod of the same name.
  const body = { metadata: { uid }, status: { ...status, conditions } };
  const result = await api.call<Pod>('PATCH', `${podPath(pod)}/status`, { body, contentType: STRATEGIC_MERGE, signal });
  return {
    pod: slim(result),
    published: { text, metadata: { uid, resourceVersion: result.metadata.resourceVersion } },
  };
}

// The node controller marks the pods of a silent node as not ready, and leaves it to the node to undo that.
const wasOverwritten = (pod: Pod, { phase, conditions = [] }: PodStatus): boolean =>
  pod.status?.phase !== phase ||
  conditions.some(({ type, status }) => findCondition(pod.status, type)?.status !== status);

/**
 * Removes this very pod at once. A 404 is thrown like any refusal, and only the watch may say that the pod has gone:
 * just after a restart, NodeRestriction answers 404 from a cache that is still empty.
 */
export async function deletePod(api: Api, pod: Pod, signal: AbortSignal): Promise<void> {
  const body = { gracePeriodSeconds: 0, preconditions: { uid: pod.metadata.uid } };
  await api.call('DELETE', podPath(pod), { body, signal });
}
