import { once } from 'node:events';
import { statSync } from 'node:fs';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import type { ResultPromise } from 'execa';
import { notifySystemd } from '../../host/notify.ts';
import { ownCommand } from '../../host/own-command.ts';
import { signatureOf } from '../../host/signature.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONFIG_FOLDER, DEFAULT_CONFIG, NETWORK_FILE } from '../../support/paths.ts';
import { runReconcile, startChild } from './child.ts';
import { keepRunning } from './keep-running.ts';
import { serveMetrics } from './metrics.ts';
import { keepPublishing } from './publishing.ts';
import { keepRolloutWatch } from './rollout-watch.ts';
import { keepServices } from './services.ts';
import { type DaemonState, type Dependencies, problemsOf, supervise } from './supervisor.ts';

// During a reconcile. Between them, the supervisor looks whenever it wakes to look at its other files.
const SERVICES_POLL_MS = 100;

/** The daemon with its real dependencies. It ends on SIGTERM or SIGINT, once a reconcile under way has undone its changes. */
export async function runDaemon(verbose: boolean): Promise<DaemonState> {
  if (process.geteuid?.() !== 0) {
    const message = '[IsPrivilegedUser] The daemon is not running as root';
    throw new NodebootError('PREFLIGHT_FAILED', message, "Start it with 'systemctl start nodeboot'.");
  }
  const { env } = process;
  const { pause, reload, stop, stopping } = listenForSignals();
  // At once: multi-user.target waits for this, and cloud-init's runcmd waits for that.
  notifySystemd(env, 'READY=1');
  const watchdogMs = Number(env.WATCHDOG_USEC) / 1000;
  if (watchdogMs > 0) setInterval(() => notifySystemd(env, 'WATCHDOG=1'), watchdogMs / 3).unref();

  const program = await ownCommand();
  const own = [...program, 'daemon'];
  const state: DaemonState = { passes: { ok: 0, failed: 0 } };
  const keepWatch = keepRolloutWatch([...own, 'catch-up'], reload, stopping);
  // The approver watches the cluster, so it is a process of its own.
  const approve = (_rules: object, signal: AbortSignal): Promise<unknown> => startChild([...own, 'approve'], signal);
  const keepApprover = keepRunning('No certificate is approved', approve, stopping);
  const keepMetrics = keepRunning<{ port: number; address?: string }>('No metrics', ({ port, address }, signal) => {
    const server = serveMetrics(port, state, address);
    signal.addEventListener('abort', () => server.close().closeAllConnections());
    return once(server, 'close');
  });

  const start = (word: string, signal: AbortSignal): ResultPromise => startChild([...own, word], signal);
  const updateServices = keepServices({ start, signatureOf }, stopping);

  const publishing = keepPublishing();
  const executable = program.at(-1)!;
  const started = signatureOf(executable);

  let lastSummary = '';
  const publish = (): void => {
    const { nodeName, daemon } = state.last ?? {};
    const summary = (problemsOf(state).join('; ') || `${nodeName} is as configured`).replaceAll('\n', '; ');
    if (summary !== lastSummary) {
      process.stderr.write(`${summary}\n`);
      notifySystemd(env, `STATUS=${summary.slice(0, 500)}`);
    }
    lastSummary = summary;
    keepMetrics(daemon?.metricsPort ? { port: daemon.metricsPort, address: daemon.metricsAddress } : undefined);
    keepApprover(daemon?.approval);
    keepWatch(daemon?.turnWatch);
    if (state.last && !stopping.aborted) publishing.update(state.last);
  };
  const command = [...own, 'pass', '--output', 'json', ...(verbose ? ['--verbose'] : [])];
  // Without this, V8 lets the garbage of each child pile up: 103 MiB resident after 1,000 reconciles, in place of 57.
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc') as () => void;
  const reconcile: Dependencies['reconcile'] = async () => {
    const signature = signatureOf(executable);
    updateServices();
    const looking = setInterval(updateServices, SERVICES_POLL_MS);
    const result = await runReconcile(command, stopping).finally(() => (clearInterval(looking), collectGarbage()));
    result.daemon?.watch.push(executable);
    // The new executable has just shown that it works. Only nodeboot's unit, which has the watchdog, is sure to start it.
    if (signature !== started && result.daemon && watchdogMs > 0) {
      process.stderr.write(`${executable} has been replaced, so the daemon starts anew\n`);
      stop();
    }
    return result;
  };
  const wait: Dependencies['pause'] = (ms) => (updateServices(), pause(ms));
  const deps = { reconcile, signatureOf, pause: wait, now: () => performance.now(), publish };
  if ((await waitAfterJoin(wait)) !== 'stop') await supervise(deps, state, [DEFAULT_CONFIG, CONFIG_FOLDER]);
  await publishing.stop();
  return state;
}

const QUIET_MS = 15_000;

/** A join that has just started the daemon for its network has compared everything, and the first pods need the processor. */
async function waitAfterJoin(pause: Dependencies['pause']): Promise<unknown> {
  const ageMs = Date.now() - (statSync(NETWORK_FILE, { throwIfNoEntry: false })?.mtimeMs ?? 0);
  const end = performance.now() + (ageMs >= 0 ? QUIET_MS - ageMs : 0);
  let asked: unknown;
  while (!asked && performance.now() < end) asked = await pause(1000);
  return asked;
}

function listenForSignals(): Pick<Dependencies, 'pause'> & {
  reload: () => void;
  stop: () => void;
  stopping: AbortSignal;
} {
  const controller = new AbortController();
  let reloading = false;
  let wake = (): void => {};
  const reload = (): void => ((reloading = true), wake());
  process.on('SIGHUP', reload);
  const stop = (): void => (controller.abort(), wake());
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, stop);
  return {
    reload,
    stop,
    stopping: controller.signal,
    async pause(ms) {
      if (!reloading && !controller.signal.aborted) {
        await new Promise<void>((resolve) => {
          const timer = setTimeout(resolve, ms);
          wake = () => (clearTimeout(timer), resolve());
        });
      }
      const asked = controller.signal.aborted ? 'stop' : reloading ? 'reconcile' : undefined;
      reloading = false;
      return asked;
    },
  };
}
