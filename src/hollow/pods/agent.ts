import { type Api, hasStatus } from '../../kube/api.ts';
import { type Follower, isOlder, slim } from '../../kube/follow.ts';
import type { Node } from '../../kube/objects.ts';
import { type Pod, podPath, podsPath } from '../../kube/pod-objects.ts';
import { type Scope, backgroundTask } from '../task.ts';
import { type PodHost, createPodManager } from './manager.ts';
import { type Published, deletePod, publishStatus } from './publisher.ts';
import type { Worker } from './worker.ts';

export interface PodAgent extends Follower<Pod> {
  setStaticPods(pods: Pod[]): void;
  resync(): void;
  close(): void;
}

const MIRROR = 'kubernetes.io/config.mirror';

/** The UID of the static pod that this pod stands for, if it is a mirror. */
const mirrored = (pod: Pod): string | undefined => pod.metadata.annotations?.[MIRROR];

/** Joins a node's pods to the API server: specs come in, and statuses, deletions and mirror pods go out. */
export function createPodAgent(api: Api, host: Omit<PodHost, 'changed'>, scope: Scope): PodAgent {
  const mirrors = new Map<string, Pod>();
  const reporters = new WeakMap<Worker, () => void>();
  let staticPods: Pod[] = [];
  // Nothing starts or is removed before the first list, which may hold what an earlier process left.
  let listed = false;

  const manager = createPodManager({
    ...host,
    changed(worker) {
      if (!reporters.has(worker)) reporters.set(worker, reporterFor(worker));
      reporters.get(worker)?.();
      if (worker.isStatic) syncStaticPods();
    },
  });
  const staticWorkers = (): Worker[] => [...manager.workers.values()].filter(({ isStatic }) => isStatic);
  const mirrorOf = ({ metadata }: Pod): Pod | undefined =>
    [...mirrors.values()].find((mirror) => mirrored(mirror) === metadata.uid);

  function reporterFor(worker: Worker): () => void {
    let last: Published | undefined;
    let deleted = false;
    return backgroundTask(scope, async () => {
      const target = worker.isStatic ? mirrorOf(worker.pod) : worker.pod;
      if (!target || worker.removed) return;
      const { status, finished } = worker;
      try {
        const written = status && (await publishStatus(api, target, status, last, scope.signal));
        last = written?.published ?? last;
        if (written && (worker.isStatic ? mirrors.has(target.metadata.uid) : !worker.removed)) update(written.pod);
      } catch (error) {
        if (!hasStatus(error, 404)) throw error;
        return remove(target);
      }
      if (!finished || !target.metadata.deletionTimestamp || deleted) return;
      await deletePod(api, target, scope.signal);
      deleted = true;
    });
  }

  function startStaticPods(): void {
    const wanted = new Set(staticPods.map(({ metadata }) => metadata.uid));
    for (const { pod, removed } of staticWorkers()) {
      if (!removed && !wanted.has(pod.metadata.uid)) manager.remove(pod.metadata.uid);
    }
    // A changed manifest's pod starts only when the one that it replaces has stopped.
    const taken = new Set(staticWorkers().map(({ pod }) => podPath(pod)));
    const fresh = staticPods.filter((pod) => !taken.has(podPath(pod)));
    const restored = fresh.map((pod) => ({ ...pod, status: mirrorOf(pod)?.status }));
    manager.apply(restored, 'file');
  }

  const syncStaticPods = backgroundTask(scope, async () => {
    if (!listed) return;
    startStaticPods();
    for (const mirror of [...mirrors.values()]) {
      if (manager.workers.has(mirrored(mirror) ?? '') && !mirror.metadata.deletionTimestamp) continue;
      await deletePod(api, mirror, scope.signal);
      mirrors.delete(mirror.metadata.uid);
    }
    for (const { pod, removed } of staticWorkers()) {
      if (removed || mirrorOf(pod)) continue;
      const body = mirrorFor(pod, host.node());
      update(slim(await api.call<Pod>('POST', podsPath(pod), { body, signal: scope.signal })));
    }
  });

  function update(pod: Pod): void {
    const { uid } = pod.metadata;
    if (isOlder(pod, mirrors.get(uid) ?? manager.workers.get(uid)?.pod)) return;
    const original = mirrored(pod);
    if (original === undefined) return manager.apply([pod], 'api');
    mirrors.set(uid, pod);
    const worker = manager.workers.get(original);
    if (worker) reporters.get(worker)?.();
    syncStaticPods();
  }

  function remove({ metadata: { uid } }: Pod): void {
    if (mirrors.delete(uid)) syncStaticPods();
    else manager.remove(uid);
  }

  return {
    update,
    remove,
    replace(pods) {
      const present = new Set(pods.map(({ metadata }) => metadata.uid));
      const known = [...manager.workers.values()].flatMap(({ pod, isStatic }) => (isStatic ? [] : [pod]));
      for (const pod of [...known, ...mirrors.values()]) if (!present.has(pod.metadata.uid)) remove(pod);
      const isNew = (pod: Pod): boolean => mirrored(pod) === undefined && !manager.workers.has(pod.metadata.uid);
      for (const pod of pods) if (!isNew(pod)) update(pod);
      listed = true;
      startStaticPods();
      manager.apply(pods.filter(isNew), 'api');
    },
    setStaticPods(pods) {
      staticPods = pods;
      syncStaticPods();
    },
    resync: () => manager.resync(),
    close: () => manager.close(),
  };
}

function mirrorFor({ metadata: { uid, ...metadata }, spec }: Pod, node: Node): object {
  const owner = { apiVersion: 'v1', kind: 'Node', name: node.metadata.name, uid: node.metadata.uid, controller: true };
  const annotations = { ...metadata.annotations, [MIRROR]: uid };
  return { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, annotations, ownerReferences: [owner] }, spec };
}
