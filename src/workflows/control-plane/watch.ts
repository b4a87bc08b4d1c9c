import { ApiBusy, ApiError, hasStatus } from '../../cluster/api.ts';
import { probeOfPod } from '../../control-plane/read-pod.ts';
import type { Component } from '../../control-plane/static-pod.ts';
import type { Container, Cri } from '../../host/cri/cri.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import type { Fields } from '../../support/data.ts';
import { NodebootError, NotYet } from '../../support/errors.ts';
import { TimedOut, type Waiting, sleep, withAbort } from '../../support/waiting.ts';
import type { Run } from '../run.ts';
import { explainAbsence, explainExit } from './diagnose.ts';

export interface Watch {
  component: Component;
  pod: Fields;
  /** Containers from before this time are on their way out, or failed for reasons of their own. */
  since: number;
  /** Its present container must be replaced first. */
  replaced: boolean;
  /** `running`: it has a container. `answering`: it replies at all. `healthy`: its liveness probe would pass. */
  until: 'running' | 'answering' | 'healthy';
  /** For an API server that does not let just anyone ask. */
  credentials?: Pick<Access, 'certificate' | 'key'>;
}

export const containersOf = (all: Container[], component: Component): Container[] =>
  all.filter(
    ({ name, namespace, pod }) => name === component && namespace === 'kube-system' && pod.startsWith(`${component}-`),
  );

const POLL_MS = 100;

/** A client whose watchers share each list of containers, since the pods that they wait for need the CPU. */
export function sharingLists(cri: Cri): Cri {
  let latest: { at: number; list: Promise<Container[]> } | undefined;
  const listContainers = (): Promise<Container[]> => {
    const now = performance.now();
    if (!latest || now - latest.at >= POLL_MS) latest = { at: now, list: cri.listContainers() };
    return latest.list;
  };
  return { ...cri, listContainers };
}

// The kubelet keeps a pod whose new manifest means the same to it. Any other has been replaced within this time.
const REPLACED_WITHIN_MS = 90_000;

/** Waits for a static pod, and throws with its own last words as soon as it is plain that it will not come up. */
export async function awaitComponent(run: Run, cri: Cri, watch: Watch, waiting: Waiting): Promise<void> {
  const { component, since } = watch;
  let state = 'has no container';
  const awaitRunning = async (signal: AbortSignal): Promise<void> => {
    for (let round = 1; ; round++) {
      const own = containersOf(await cri.listContainers(), component);
      const mayBeOld = !watch.replaced || Date.now() - since > REPLACED_WITHIN_MS;
      if (own.some((item) => item.state === 'running' && (mayBeOld || item.createdAt >= since))) return;
      const cause = round % 25 === 0 && (await explainAbsence(run, component, since));
      if (cause && cause !== state) waiting.reporter.step(`Waiting: ${component} ${(state = cause)}`);
      await sleep(POLL_MS, signal);
    }
  };

  try {
    await withAbort(waiting.signal, (signal) =>
      Promise.race([
        awaitCrash(run, cri, component, since, signal),
        awaitRunning(signal).then(() => awaitProbe(run, watch, signal, (cause) => (state = cause))),
      ]),
    );
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError(
      'CONTROL_PLANE_FAILED',
      `At the deadline, ${component} ${state}`,
      `Its log is in /var/log/pods/kube-system_${component}-*. On a slow host, allow more time with --timeout.`,
    );
  }
}

/** Rejects when the containers that a component has had since a time show that it will not stay up. */
export async function awaitCrash(
  run: Run,
  cri: Cri,
  component: Component,
  since: number,
  signal: AbortSignal,
): Promise<never> {
  const exits = new Set<string>();
  for (; ; await sleep(250, signal)) {
    for (const container of containersOf(await cri.listContainers(), component)) {
      if (container.state !== 'exited' || container.createdAt < since || exits.has(container.id)) continue;
      const failure = await explainExit(run, cri, component, container, exits.add(container.id).size);
      if (failure) throw failure;
    }
  }
}

async function awaitProbe(run: Run, watch: Watch, signal: AbortSignal, note: (cause: string) => void): Promise<void> {
  const probe = watch.until === 'running' ? undefined : probeOfPod(watch.pod);
  if (!probe) return;
  // As the kubelet's own probe does, this takes any certificate: two of the components sign their own.
  const api = run.connect({ ...watch.credentials, server: probe.server, insecure: true, direct: true });
  note('is running, and does not answer');
  try {
    for (; ; await sleep(50, signal)) {
      try {
        return await api.call('GET', probe.path, { signal, isText: true });
      } catch (error) {
        if (!(error instanceof NotYet || error instanceof ApiError)) throw error;
        const hasAnswered = error instanceof ApiBusy || hasStatus(error, 401, 403);
        if (hasAnswered && watch.until === 'answering') return;
        note(`is not healthy: ${error.message}`);
      }
    }
  } finally {
    api.close();
  }
}
