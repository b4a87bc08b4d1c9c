import { type Run, clientOf } from '../engine/run.ts';
import type { Container } from '../host/cri/cri.ts';
import { type Api, ApiBusy, ApiError, hasStatus } from '../kube/api.ts';
import { probeOfPod } from '../manifests/read-pod.ts';
import { isComponent } from '../manifests/static-pod.render.ts';
import { POLL_MS, withRuntime } from '../runtime/connection.ts';
import { adminAccess } from '../state/admin.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError, RetryableError, messageOf } from '../support/errors.ts';
import { TimedOut, sleep, withDeadline } from '../support/waiting.ts';
import { explainAbsence, explainExit } from './logs.observe.ts';

/** The static pod that a resource is about: a control plane's component, or any other pod in kube-system. */
export interface PodTarget {
  /** The name of the pod, of its main container and of its manifest. */
  component: string;
  socket: string;
}

/** When a component was last told to start. */
export interface PodStart {
  /** Containers from before this time are on their way out, or failed for reasons of their own. */
  since: number;
  /** How long such a container is not taken for the new one. */
  replacedWithinMs: number;
  /** The start is that of a manifest which was written at `since`. */
  hasNewManifest?: boolean;
}

// The kubelet keeps a pod whose new manifest means the same to it. Any other has been replaced within this time.
export const REPLACED_WITHIN_MS = 90_000;

/** `running`: it has a container. `answering`: it replies at all. `healthy`: its liveness probe, if over HTTPS, would pass. */
type PodState = 'running' | 'answering' | 'healthy';

export async function containersOf(run: Run, { component, socket }: PodTarget): Promise<Container[]> {
  const all = await withRuntime(run, socket, (cri) => cri.listContainers());
  const own = all.filter(
    ({ name, namespace, pod }) => name === component && namespace === 'kube-system' && pod.startsWith(`${name}-`),
  );
  // A container from the future was made before the clock was put back, and so before all that a run does.
  return own.map((container) =>
    container.createdAt > Date.now() + 60_000 ? { ...container, createdAt: 0 } : container,
  );
}

/**
 * The kubelet may be starting the pod of the earlier manifest just as the new one is written, and stops it again at once.
 * Its container is newer than the start, but is neither proof nor failure of it, so it gets the age of its pod.
 */
export async function containersAfter(run: Run, target: PodTarget, start: PodStart): Promise<Container[]> {
  const containers = await containersOf(run, target);
  if (!start.hasNewManifest || containers.every(({ createdAt }) => createdAt < start.since)) return containers;
  const sandboxes = await withRuntime(run, target.socket, (cri) => cri.listSandboxes());
  return containers.map((container) => {
    const seenAt = sandboxes.find(({ id }) => id === container.sandboxId)?.seenAt ?? Infinity;
    return seenAt < start.since ? { ...container, createdAt: seenAt } : container;
  });
}

export const isRunning = ({ state }: Container): boolean => state === 'running';

/** Waits for a static pod, if the host has its manifest. */
export async function awaitPod(run: Run, target: PodTarget, until: PodState, start: PodStart): Promise<void> {
  const { component } = target;
  const pod = await readPod(run.host.target, component);
  if (!pod) return;
  let state = 'has no container';
  const isCurrent = ({ createdAt }: Container): boolean =>
    createdAt >= start.since || Date.now() - start.since >= start.replacedWithinMs;
  // While an old container runs beside the new one, the old one may answer the probe.
  const isReplaced = (running: Container[]): boolean => running.length > 0 && running.every(isCurrent);
  try {
    for (let round = 1; !isReplaced((await containersAfter(run, target, start)).filter(isRunning)); round++) {
      const cause = round % 25 === 0 && (await explainAbsence(run, component, start.since));
      if (cause && cause !== state) run.reporter.step(`Waiting: ${component} ${(state = cause)}`);
      await sleep(POLL_MS, run.signal);
    }
    const probe = until === 'running' ? undefined : probeOfPod(pod);
    if (!probe) return;
    const api = await probeClient(run, probe.server, isComponent(component) && until === 'healthy');
    state = 'is running, and does not answer';
    for (; ; await sleep(50, run.signal)) {
      const failure = await findProbeFailure(run, api, probe.path, until);
      if (!failure) return;
      state = `is not healthy: ${failure.message}`;
    }
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError(
      'CONTROL_PLANE_FAILED',
      `At the deadline, ${component} ${state}`,
      `Its log is in /var/log/pods/kube-system_${component}-*. On a slow host, allow more time with --timeout.`,
    );
  }
}

/** An API server may not let just anyone ask, so the client can have an administrator's certificate. */
export async function probeClient(run: Run, server: string, asAdmin: boolean): Promise<Api> {
  const admin = asAdmin ? await adminAccess(run.host.target).catch(() => undefined) : undefined;
  // As the kubelet's own probe does, this takes any certificate: two of the components sign their own.
  return clientOf(run, { certificate: admin?.certificate, key: admin?.key, server, insecure: true, direct: true });
}

async function findProbeFailure({ signal }: Run, api: Api, path: string, until: PodState): Promise<Error | undefined> {
  try {
    return void (await api.call('GET', path, { signal, isText: true }));
  } catch (error) {
    if (!(error instanceof RetryableError || error instanceof ApiError)) throw error;
    return until === 'answering' && (error instanceof ApiBusy || hasStatus(error, 401, 403)) ? undefined : error;
  }
}

/** Rejects with its last error when a component's containers since a time show that it will not stay up. */
export async function awaitCrash(run: Run, target: PodTarget, start: PodStart): Promise<never> {
  const exits = new Set<string>();
  const began = Date.now();
  for (; ; await sleep(250, run.signal)) {
    const containers = await containersAfter(run, target, start);
    // What exited before this run looked, as at a reboot, says nothing against a container that runs now.
    const from = containers.some((item) => isRunning(item) && item.createdAt < began) ? began : start.since;
    for (const container of containers) {
      if (container.state !== 'exited' || container.createdAt < from || exits.has(container.id)) continue;
      const count = exits.add(container.id).size;
      const failure = await withRuntime(run, target.socket, (cri) => explainExit(run, cri, container, { count }));
      if (failure) throw failure;
    }
  }
}

const SERVES_WITHIN_MS = 30_000;
const BACK_WITHIN_MS = 150_000;

type PodCheck = (run: Run) => Promise<unknown>;

/** For an undo: whether a pod that was started at `since` passes `check` in time, and before it crashes. */
export function comesUp(run: Run, target: PodTarget, since: number, check: PodCheck): Promise<boolean> {
  const race = (signal: AbortSignal): Promise<unknown> =>
    Promise.race([check({ ...run, signal }), awaitCrash({ ...run, signal }, target, { since, replacedWithinMs: 0 })]);
  return withDeadline(undefined, SERVES_WITHIN_MS, race).then(
    () => true,
    () => false,
  );
}

/** For an undo: rejects unless a pod that was put back passes `check` in time. */
export async function awaitReturn(run: Run, component: string, check: PodCheck): Promise<void> {
  await withDeadline(undefined, BACK_WITHIN_MS, (signal) => check({ ...run, signal })).catch((error: unknown) => {
    throw new Error(`${component} is not serving again. ${messageOf(error)}`);
  });
}
