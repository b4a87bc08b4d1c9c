// What a drain means for the pods of a node.
import type { Api } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import { type Pod, isTerminal } from '../kube/pod-objects.ts';
import { type Amounts, requestsOf, sum } from '../kube/pod-resources.ts';

export interface Load {
  requests: Amounts;
  /** Those that a drain evicts: all but static pods and those of DaemonSets. */
  movable: { name: string; namespace: string; uid: string; isLeaving: boolean }[];
  /** The names of those among them whose emptyDir volumes would be lost, and of those that nothing would make again. */
  withData: string[];
  unowned: string[];
}

export const emptyLoad = (): Load => ({ requests: new Map(), movable: [], withData: [], unowned: [] });

export function addPod(load: Load, { metadata, spec, status }: Pod): void {
  if (isTerminal(status?.phase)) return;
  const { name, namespace, uid, deletionTimestamp, ownerReferences = [] } = metadata;
  load.requests = sum([load.requests, requestsOf(spec, ({ resources }) => resources)]);
  const owner = ownerReferences.find(({ controller }) => controller)?.kind;
  if (owner === 'DaemonSet' || metadata.annotations?.['kubernetes.io/config.mirror'] !== undefined) return;
  load.movable.push({ name, namespace, uid, isLeaving: deletionTimestamp !== undefined });
  if (deletionTimestamp) return;
  if (!owner) load.unowned.push(`${namespace}/${name}`);
  if (spec.volumes?.some(({ emptyDir }) => emptyDir)) load.withData.push(`${namespace}/${name}`);
}

export async function readLoad(api: Api, nodeName: string, signal: AbortSignal): Promise<Load> {
  const load = emptyLoad();
  const path = `/api/v1/pods?fieldSelector=spec.nodeName%3D${nodeName}`;
  await listAll<Pod>(api, path, (pod) => (addPod(load, pod), false), signal);
  return load;
}
