import { type Container, allContainers, isSidecar } from '../../kube/pod-objects.ts';
import { resizedResources } from '../../kube/pod-resources.ts';
import { type Run, type Sandbox, isRunning } from './sandbox.ts';
import { type Worker, allocatedTo } from './worker.ts';

const FIRST_BACKOFF_MS = 10_000;
const MAX_BACKOFF_MS = 300_000;
const SANDBOX_RETRY_MS = 10_000;
const MIN_GRACE_SECONDS = 2;

/**
 * Takes a pod's next step. Gives the time at which it needs another even if nothing happens.
 * `startSandbox` gives nothing when the node has no address left.
 */
export function advance(
  worker: Worker,
  startSandbox: () => Sandbox | undefined,
  networkReady: boolean,
  now: number,
): number {
  const { metadata, spec } = worker.pod;
  const { sandbox } = worker;
  const deadline = worker.startTime + (spec.activeDeadlineSeconds ?? Infinity) * 1000;
  const done = sandbox !== undefined && hasCompleted(worker, sandbox);
  if (now >= deadline && !done && worker.killAt === undefined) {
    const message = 'Pod was active on the node longer than the specified deadline';
    worker.finalStatus ??= { phase: 'Failed', reason: 'DeadlineExceeded', message };
  }
  if (done || worker.finalStatus || worker.removed || metadata.deletionTimestamp) return stop(worker, now);

  if (sandbox?.state === 'ready') return Math.min(deadline, runContainers(worker, sandbox, now));
  if (sandbox || !(networkReady || spec.hostNetwork)) return deadline;
  worker.sandbox = startSandbox();
  return worker.sandbox ? deadline : Math.min(deadline, now + SANDBOX_RETRY_MS);
}

/** The init containers that the others still wait for. */
export function unfinishedInit({ pod: { spec }, sandbox }: Worker): Container[] {
  if (spec.containers.some(({ name }) => sandbox?.runs.has(name))) return [];
  return (spec.initContainers ?? []).filter((container) => {
    const run = sandbox?.runs.get(container.name);
    return isSidecar(spec, container) ? !isRunning(run) : run?.exit?.code !== 0;
  });
}

function hasCompleted(worker: Worker, { runs }: Sandbox): boolean {
  const { initContainers = [], containers } = worker.pod.spec;
  const exitOf = (container: Container): number | undefined => {
    const code = runs.get(container.name)?.exit?.code;
    return code === undefined || restarts(worker, container, code) ? undefined : code;
  };
  return initContainers.some(exitOf) || containers.every((container) => exitOf(container) !== undefined);
}

function restarts({ pod: { spec }, replacing }: Worker, container: Container, exitCode: number): boolean {
  if (replacing.has(container.name) || isSidecar(spec, container)) return true;
  if (spec.restartPolicy === 'Never') return false;
  return exitCode !== 0 || (spec.restartPolicy !== 'OnFailure' && spec.containers.includes(container));
}

function runContainers(worker: Worker, sandbox: Sandbox, now: number): number {
  let wakeAt = Infinity;
  for (const container of allContainers(worker.pod.spec)) {
    const run = sandbox.runs.get(container.name);
    if (isRunning(run)) keepCurrent(worker, sandbox, container, run);
    else wakeAt = Math.min(wakeAt, start(worker, sandbox, container, run, now));
    if (unfinishedInit(worker).includes(container)) break;
  }
  return wakeAt;
}

function start(worker: Worker, sandbox: Sandbox, container: Container, last: Run | undefined, now: number): number {
  const { name } = container;
  if (last?.exit) {
    if (!restarts(worker, container, last.exit.code)) return Infinity;
    const wasHealthy = last.exit.at - last.startedAt > 2 * MAX_BACKOFF_MS || worker.replacing.has(name);
    const pauseMs = wasHealthy ? 0 : (worker.backoffMs.get(name) ?? 0);
    if (now < last.exit.at + pauseMs) {
      const { metadata } = worker.pod;
      const pod = `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
      const message = `back-off ${goDuration(pauseMs)} restarting failed container=${name} pod=${pod}`;
      worker.waiting.set(name, { reason: 'CrashLoopBackOff', message });
      return last.exit.at + pauseMs;
    }
    worker.backoffMs.set(name, Math.min(pauseMs * 2 || FIRST_BACKOFF_MS, MAX_BACKOFF_MS));
  }
  const problem = sandbox.startContainer(worker.pod, container, allocatedTo(worker, container));
  if (problem) {
    worker.waiting.set(name, problem);
  } else {
    worker.waiting.delete(name);
    worker.replacing.delete(name);
  }
  return Infinity;
}

function keepCurrent(worker: Worker, sandbox: Sandbox, container: Container, run: Run): void {
  const allocated = allocatedTo(worker, container);
  const resized = resizedResources(run.resources, allocated);
  const needsRestart = container.resizePolicy?.some(
    ({ resourceName, restartPolicy }) => restartPolicy === 'RestartContainer' && resized.includes(resourceName),
  );
  if (needsRestart || run.image !== container.image) {
    worker.replacing.add(container.name);
    sandbox.stopContainer(run, graceMsOf(worker));
  } else if (resized.length > 0) {
    sandbox.resizeContainer(run, allocated);
  }
}

function stop(worker: Worker, now: number): number {
  const { pod, sandbox } = worker;
  worker.killAt = Math.min(worker.killAt ?? Infinity, now + graceMsOf(worker));
  worker.waiting.clear();
  const running = allContainers(pod.spec).filter(({ name }) => isRunning(sandbox?.runs.get(name)));
  // Sidecars outlive the others, and then stop one by one, the last first.
  const others = running.filter((container) => !isSidecar(pod.spec, container));
  for (const { name } of others.length > 0 ? others : running.slice(-1)) {
    sandbox?.stopContainer(sandbox.runs.get(name)!, Math.max(0, worker.killAt - now));
  }
  if (running.length === 0) {
    sandbox?.stop();
    worker.finished = true;
  }
  return Infinity;
}

const graceMsOf = ({ pod: { metadata, spec } }: Worker): number =>
  Math.max(metadata.deletionGracePeriodSeconds ?? spec.terminationGracePeriodSeconds ?? 30, MIN_GRACE_SECONDS) * 1000;

const goDuration = (ms: number): string => `${ms >= 60_000 ? `${Math.floor(ms / 60_000)}m` : ''}${(ms / 1000) % 60}s`;
