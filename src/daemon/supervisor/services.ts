// The children that run for as long as the node needs them. They wait for no reconcile, since a join may be waiting for them.
import * as paths from '../../support/paths.ts';
import { sleep } from '../../support/waiting.ts';
import { keepRunning } from './keep-running.ts';

interface Service {
  /** The word after `nodeboot daemon`. */
  word: string;
  /** It runs while this file exists. */
  file: string;
  /** It is started anew when one of these files changes. */
  reads: string[];
}

const SERVICES: Service[] = [
  {
    word: 'network',
    file: paths.NETWORK_FILE,
    reads: [paths.NETWORK_FILE, paths.KUBELET_KUBECONFIG, paths.KUBELET_CLIENT_PEM],
  },
  {
    word: 'groups',
    file: paths.CONTROL_PLANE_FILE,
    reads: [paths.STATE_FILE, paths.CONTROL_PLANE_FILE, paths.ADMIN_KUBECONFIG],
  },
];

export interface ServiceDependencies {
  start(word: string, stop: AbortSignal): Promise<{ exitCode?: number }>;
  signatureOf(path: string): string;
}

const PAUSE_MS = { first: 500, longest: 30_000 };

/** Gives the function that starts and stops children as the files say now. A child that exits with 0 has nothing to do. */
export function keepServices(deps: ServiceDependencies, stop: AbortSignal, services = SERVICES): () => void {
  const updates = services.map(({ word, file, reads }) => {
    let last: Promise<unknown> = Promise.resolve();
    async function serve(signal: AbortSignal): Promise<void> {
      for (let pauseMs = PAUSE_MS.first; !signal.aborted; pauseMs = Math.min(2 * pauseMs, PAUSE_MS.longest)) {
        const began = performance.now();
        if ((await deps.start(word, signal)).exitCode === 0 && !signal.aborted)
          return new Promise((resolve) => signal.addEventListener('abort', () => resolve()));
        if (performance.now() - began > PAUSE_MS.longest) pauseMs = PAUSE_MS.first;
        await sleep(pauseMs, signal).catch(() => {});
      }
    }
    // A successor starts only when the child before it has ended.
    const keep = keepRunning<string[]>(`No ${word}`, (_, signal) => (last = last.then(() => serve(signal))), stop);
    return () => keep(deps.signatureOf(file) ? reads.map((path) => deps.signatureOf(path)) : undefined);
  });
  return () => updates.forEach((update) => update());
}
