import { spawn } from 'node:child_process';
import type { ReconcileReport } from '../report.ts';
import { signatureOf } from '../../host/signature.ts';
import { messageOf } from '../../support/errors.ts';
import * as paths from '../../support/paths.ts';

const CREDENTIALS = [
  paths.KUBELET_KUBECONFIG,
  paths.KUBELET_CLIENT_PEM,
  paths.ADMIN_KUBECONFIG,
  paths.SUPER_ADMIN_KUBECONFIG,
];

type Keep = (wanted: ReconcileReport['turnWatch']) => void;

/**
 * Gives the function that starts the watch for this node's turns, again when its credentials have changed, and ends it
 * when none is wanted. `catchUp` is the command that a control plane runs for nodes that are back.
 */
export function turnWatchKeeper(
  catchUp: string[],
  env: NodeJS.ProcessEnv,
  onTurn: () => void,
  stop: AbortSignal,
): Keep {
  const back = catchUpKeeper(catchUp, env, stop);
  let watching: { key: string; end: AbortController } | undefined;
  stop.addEventListener('abort', () => watching?.end.abort());

  async function watch(wanted: NonNullable<ReconcileReport['turnWatch']>, signal: AbortSignal): Promise<void> {
    const { watchUpdates } = await import('../../rollout/node/watch-updates.ts');
    const { createFiles } = await import('../../host/files.ts');
    const { networkAdapters } = await import('../../cli/network.ts');
    const { readSystemCas } = await import('../../net/system-cas.ts');
    const files = createFiles();
    const { connect } = networkAdapters(env, () => readSystemCas(files, env));
    await watchUpdates(wanted, { files, connect }, { update: onTurn, back }, signal);
  }

  return (wanted) => {
    const key = JSON.stringify([wanted, CREDENTIALS.map((path) => signatureOf(path))]);
    if (key === watching?.key || stop.aborted) return;
    watching?.end.abort();
    back([]);
    const current = (watching = { key, end: new AbortController() });
    if (!wanted) return;
    watch(wanted, current.end.signal).catch((error: unknown) => {
      process.stderr.write(`warning: No rollout reaches this node until the next pass: ${messageOf(error)}\n`);
      current.key = '';
    });
  };
}

const PAUSE_MS = { first: 30_000, longest: 600_000 };

/** Runs the command while any node is back, and ever less often while those stay the same. */
function catchUpKeeper([program = '', ...args]: string[], env: NodeJS.ProcessEnv, stop: AbortSignal) {
  let isWanted = false;
  let isRunning = false;
  let pauseMs = 0;
  let timer: NodeJS.Timeout | undefined;
  const schedule = (): void => {
    clearTimeout(timer);
    if (isWanted && !isRunning && !stop.aborted) timer = setTimeout(run, pauseMs).unref();
  };
  const run = (): void => {
    isRunning = true;
    pauseMs = Math.min(Math.max(2 * pauseMs, PAUSE_MS.first), PAUSE_MS.longest);
    const child = spawn(program, args, { env, signal: stop, stdio: ['ignore', 'ignore', 'inherit'] });
    child.on('error', () => {}).on('close', () => ((isRunning = false), schedule()));
  };
  return (names: string[]): void => {
    isWanted = names.length > 0;
    pauseMs = isRunning ? PAUSE_MS.first : 1000;
    schedule();
  };
}
