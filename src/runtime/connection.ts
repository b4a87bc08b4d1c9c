// How kinds talk to the container runtime.
import type { Run } from '../engine/run.ts';
import { type Container, type Cri, CriError } from '../host/cri/cri.ts';
import { digString, parseJson } from '../support/data.ts';
import { RetryableError } from '../support/errors.ts';
import { sleep, timedOut } from '../support/waiting.ts';

export const POLL_MS = 100;

type Call<T> = (cri: Cri) => Promise<T>;

/** Runs `work` with the run's client of the container runtime. A call that fails is a `RetryableError`. */
export async function withRuntime<T>(run: Run, socket: string, work: Call<T>): Promise<T> {
  try {
    return await work(await run.keep(socket, () => run.host.cri(socket).then(sharingLists)));
  } catch (error) {
    if (!(error instanceof CriError)) throw error;
    const message = `[CRI] The container runtime at ${socket} failed: ${error.message}`;
    throw new RetryableError('PREFLIGHT_FAILED', message, "Look at the runtime's log.");
  }
}

/** A client whose watchers share each list of containers, since the pods that they wait for need the CPU. */
function sharingLists(cri: Cri): Cri {
  let latest: { at: number; list: Promise<Container[]> } | undefined;
  const listContainers = (): Promise<Container[]> => {
    const now = performance.now();
    if (!latest || now - latest.at >= POLL_MS) latest = { at: now, list: cri.listContainers() };
    return latest.list;
  };
  return { ...cri, listContainers };
}

const MIN_ATTEMPTS = 5;

/**
 * Makes a call again while it fails, until the time `until`, and then rejects with the last `CriError`. It is for
 * removing pods: a runtime refuses to remove a container that it is still starting.
 * An interruption ends the attempts; the run's deadline does not.
 */
export async function retryOnRuntime<T>(run: Run, socket: string, until: number, call: Call<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    const cri = await run.host.cri(socket);
    try {
      return await call(cri);
    } catch (error) {
      if (!(error instanceof CriError) || (attempt >= MIN_ATTEMPTS && performance.now() > until)) throw error;
    } finally {
      cri.close();
    }
    await sleep(200);
    if (!timedOut(run.signal)) run.signal.throwIfAborted();
  }
}

/** The runtime, and not the kubelet, decides which pause image a pod gets. Undefined when it does not say. */
export const runtimePauseImage = async (cri: Cri): Promise<string | undefined> =>
  digString(parseJson((await cri.status()).config ?? ''), 'sandboxImage');
