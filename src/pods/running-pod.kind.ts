import { KUBELET_SERVICE, runningId } from '../engine/ids.ts';
import type { Change, Kind, Resource, View } from '../engine/resource.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { allow } from '../support/errors.ts';
import {
  type PodStart,
  type PodTarget,
  REPLACED_WITHIN_MS,
  awaitCrash,
  awaitPod,
  containersOf,
  isRunning,
} from './await-pod.observe.ts';
import { type Urgency, withDisruptionLock } from './disruption.ts';
import { mountedFilesOf } from './mounted-files.observe.ts';
import { planPodEntry } from './pod-journal.apply.ts';
import { endPlannedPod, restartPod } from './stop-pod.apply.ts';

/**
 * A static pod that runs with its present manifest, certificates and mounted files. Its output is a `PodStart`. The pod
 * needs a restart whenever its container is older than one of those files, whoever wrote the file.
 */
export interface RunningPod extends Resource, PodTarget, Urgency {
  certificates: string[];
  /** A reason to restart that the host does not show. */
  reason?: string;
  /** The run restarts the kubelet once this is healthy. An exit after that restart is not a failure. */
  precedesKubelet?: boolean;
}

export interface PodRestart extends Change {
  /** The mounted file that has changed since the pod started. */
  staleFile?: string;
}

// The time of a file lags the clock by up to a tick of the kernel's.
const TICK_MS = 20;

export const kind: Kind<RunningPod, PodRestart> = {
  scope: 'host',
  around: withDisruptionLock,
  async compare(pod, view) {
    const { target } = view.host;
    const { id, component } = pod;
    const manifest = await target.stat(manifestPath(component));
    const killedAt = view.entry('static-pod', component)?.since as number | undefined;
    const isReplacing = manifest && killedAt !== undefined && manifest.modifiedAt > killedAt - TICK_MS;
    const since = Math.max(killedAt ?? Date.now(), isReplacing ? manifest.modifiedAt : 0);
    const replacedWithinMs = isReplacing ? REPLACED_WITHIN_MS : 0;
    const hasNewManifest = isReplacing && since === manifest.modifiedAt;
    view.outputs.set(id, { since, replacedWithinMs, hasNewManifest } satisfies PodStart);
    if (!manifest || view.planned(manifestPath(component))) return [];
    const mounted = await mountedFilesOf(view, component);
    const isAsked = pod.reason !== undefined || [...pod.certificates, ...mounted].some(view.planned);
    const restart = async (staleFile?: string): Promise<PodRestart[]> => [
      { action: 'restart', target: component, staleFile, entries: await planPodEntry(view, pod) },
    ];
    // The pod of a killed run may start at any moment, with the files that are there then.
    if (isReplacing) return isAsked ? restart() : [];

    const followsEtcd = component === 'kube-apiserver' && view.changesOf(runningId('etcd')).length > 0;
    // Whether a runtime answers is for preflight to say.
    const containers = await containersOf(view, pod).catch(() => []);
    // A pod that has been failing on its old files would wait out a back-off of up to five minutes.
    if ((isAsked && containers.length > 0) || (followsEtcd && containers.some(isRunning))) return restart();
    const startedAt = Math.min(...containers.filter(isRunning).map(({ createdAt }) => createdAt));
    for (const path of [...pod.certificates, ...mounted])
      if (startedAt < (await newestOf(view, [path]))) return restart(mounted.includes(path) ? path : undefined);
    return [];
  },
  async apply(pod, _, step) {
    const restart = async (target: PodTarget, since: number): Promise<void> => {
      const all = await containersOf(step, target);
      const stale = all.filter(
        (item) => item.createdAt < since && (isRunning(item) || all.every(({ createdAt }) => createdAt < since)),
      );
      step.outputs.set(runningId(target.component), { since, replacedWithinMs: REPLACED_WITHIN_MS } satisfies PodStart);
      if (stale.some(isRunning)) step.reporter.step(`Restarting ${target.component}`);
      await restartPod(step, target, stale);
    };
    // An API server goes on taking requests while its etcd is away, and they stall.
    const apiServer = { ...pod, component: 'kube-apiserver' } as const;
    if (pod.component === 'etcd' && step.has(runningId(apiServer.component)) && !(await endPlannedPod(step, apiServer)))
      await restart(apiServer, Date.now());
    // An API server that was restarted with its etcd may have its files already.
    const { since, replacedWithinMs } = startOf(pod, step);
    const files = [...pod.certificates, ...(await mountedFilesOf(step, pod.component))];
    await restart(pod, replacedWithinMs > 0 ? Math.max(since, await newestOf(step, files)) : Date.now());
  },
  watch: (pod, step) =>
    awaitCrash(step, pod, startOf(pod, step)).catch(
      allow(() => !!pod.precedesKubelet && step.outputs.has(KUBELET_SERVICE)),
    ),
  verify: (pod, step) =>
    awaitPod(step, pod, pod.component === 'kube-apiserver' ? 'answering' : 'running', startOf(pod, step)),
};

async function newestOf({ host: { target } }: View, paths: string[]): Promise<number> {
  const times = await Promise.all(paths.map(async (path) => (await target.stat(path))?.modifiedAt ?? 0));
  return Math.max(...times.filter((time) => time <= Date.now()));
}

export const startOf = ({ component }: PodTarget, { outputs }: View): PodStart =>
  (outputs.get(manifestPath(component)) ?? outputs.get(runningId(component))) as PodStart;
