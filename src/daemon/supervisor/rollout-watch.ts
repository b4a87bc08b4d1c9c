import { signatureOf } from '../../host/signature.ts';
import type { UpdateWatch } from '../../rollout/node/watch-updates.ts';
import * as paths from '../../support/paths.ts';
import { loadAdapters } from './adapters.ts';
import { startChild } from './child.ts';
import { keepRunning } from './keep-running.ts';

const CREDENTIALS = [
  paths.KUBELET_KUBECONFIG,
  paths.KUBELET_CLIENT_PEM,
  paths.ADMIN_KUBECONFIG,
  paths.SUPER_ADMIN_KUBECONFIG,
  `${paths.PKI_FOLDER}/nodeboot-client.crt`,
];

/**
 * Keeps the watch for this node's updates running, and restarts it when the node's credentials change. `catchUp` is the
 * command that a control plane runs for nodes that have missed a rollout and are back.
 */
export function keepRolloutWatch(
  catchUp: string[],
  update: () => void,
  stop: AbortSignal,
): (target?: UpdateWatch) => void {
  const back = catchUpScheduler(catchUp, stop);
  async function watch(target: UpdateWatch, signal: AbortSignal): Promise<void> {
    signal.addEventListener('abort', () => back([]));
    const { watchUpdates } = await import('../../rollout/node/watch-updates.ts');
    await watchUpdates(target, await loadAdapters(), { update, back }, signal);
  }
  const keep = keepRunning<UpdateWatch & { credentials: string[] }>('No rollout reaches this node', watch, stop);
  return (target) => keep(target && { ...target, credentials: CREDENTIALS.map((path) => signatureOf(path)) });
}

const PAUSE_MS = { first: 30_000, longest: 600_000 };

/** Runs the command while any node is back, with a growing pause while those nodes stay the same. */
function catchUpScheduler(command: string[], stop: AbortSignal): (names: string[]) => void {
  let isWanted = false;
  let isRunning = false;
  let pauseMs = 0;
  let timer: NodeJS.Timeout | undefined;
  const schedule = (): void => {
    clearTimeout(timer);
    if (isWanted && !isRunning && !stop.aborted) timer = setTimeout(() => void run(), pauseMs).unref();
  };
  const run = async (): Promise<void> => {
    isRunning = true;
    pauseMs = Math.min(Math.max(2 * pauseMs, PAUSE_MS.first), PAUSE_MS.longest);
    await startChild(command, stop);
    isRunning = false;
    schedule();
  };
  return (names) => {
    isWanted = names.length > 0;
    pauseMs = isRunning ? PAUSE_MS.first : 1000;
    schedule();
  };
}
