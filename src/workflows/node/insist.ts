import { type Cri, CriError } from '../../host/cri/cri.ts';
import type { Host } from '../../host/host.ts';
import { sleep, timedOut } from '../../support/waiting.ts';

/** Makes calls to the runtime, again while they fail. Rejects with the last `CriError`. */
export type Insist = <T>(call: (cri: Cri) => Promise<T>) => Promise<T>;

const MIN_ATTEMPTS = 5;
const PAUSE_MS = 200;

/**
 * For removing the pods of a kubelet that has just been stopped: a runtime refuses to remove a container that it is
 * still starting. All calls share `patienceMs`, so that many pods that can never be removed do not each use it up.
 * An interruption through `signal` ends the attempts; the run's deadline does not.
 */
export function insistOnRuntime(host: Host, socket: string, patienceMs: number, signal?: AbortSignal): Insist {
  const until = performance.now() + patienceMs;
  return async (call) => {
    for (let attempt = 1; ; attempt++) {
      const cri = await host.cri(socket);
      try {
        return await call(cri);
      } catch (error) {
        if (!(error instanceof CriError) || (attempt >= MIN_ATTEMPTS && performance.now() > until)) throw error;
      } finally {
        cri.close();
      }
      await sleep(PAUSE_MS);
      if (signal && !timedOut(signal)) signal.throwIfAborted();
    }
  };
}
