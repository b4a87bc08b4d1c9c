import type { Server } from 'node:http';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { notifySystemd } from '../../host/notify.ts';
import { ownCommand } from '../../host/own-command.ts';
import { signatureOf } from '../../host/signature.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONFIG_FOLDER, DEFAULT_CONFIG } from '../../support/paths.ts';
import { approverKeeper } from './approver.ts';
import { serveMetrics } from './metrics.ts';
import { runPass } from './reconcile-process.ts';
import { turnWatchKeeper } from './rollout-watch.ts';
import { type ReconcileResult, type DaemonState, type Dependencies, problemsOf, supervise } from './supervisor.ts';

/** The daemon with its real dependencies. It ends on SIGTERM or SIGINT, once a pass under way has undone its changes. */
export async function runDaemon(verbose: boolean): Promise<DaemonState> {
  if (process.geteuid?.() !== 0) {
    const message = '[IsPrivilegedUser] The daemon is not running as root';
    throw new NodebootError('PREFLIGHT_FAILED', message, "Start it with 'systemctl start nodeboot'.");
  }
  const { env } = process;
  const { pause, askForPass, stopping } = listenForSignals();
  // At once: multi-user.target waits for this, and cloud-init's runcmd waits for that.
  notifySystemd(env, 'READY=1');
  const watchdogMs = Number(env.WATCHDOG_USEC) / 1000;
  if (watchdogMs > 0) setInterval(() => notifySystemd(env, 'WATCHDOG=1'), watchdogMs / 3).unref();

  const own = [...(await ownCommand()), 'daemon'];
  const command = [...own, 'pass', '--output', 'json', ...(verbose ? ['--verbose'] : [])];
  // Left to itself, V8 lets the remains of some hundred passes pile up before it collects them.
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc') as () => void;
  const pass = (): Promise<ReconcileResult> => runPass(command, childEnv(), stopping).finally(() => collectGarbage());
  const announce = createPublisher();
  const keepApprover = approverKeeper([...own, 'approve'], childEnv(), stopping);
  const keepTurnWatch = turnWatchKeeper([...own, 'catch-up'], childEnv(), askForPass, stopping);
  const publish = (state: DaemonState): void => {
    announce(state);
    keepApprover(state.last?.daemon?.approval);
    keepTurnWatch(state.last?.daemon?.turnWatch);
  };
  const deps = { runPass: pass, signatureOf, pause, now: () => performance.now(), publish };
  return supervise(deps, [DEFAULT_CONFIG, CONFIG_FOLDER]);
}

function listenForSignals(): Pick<Dependencies, 'pause'> & { askForPass: () => void; stopping: AbortSignal } {
  const controller = new AbortController();
  let reloading = false;
  let wake = (): void => {};
  const askForPass = (): void => ((reloading = true), wake());
  process.on('SIGHUP', askForPass);
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => (controller.abort(), wake()));
  return {
    askForPass,
    stopping: controller.signal,
    async pause(ms) {
      if (!reloading && !controller.signal.aborted) {
        await new Promise<void>((resolve) => {
          const timer = setTimeout(resolve, ms);
          wake = () => (clearTimeout(timer), resolve());
        });
      }
      const asked = controller.signal.aborted ? 'stop' : reloading ? 'pass' : undefined;
      reloading = false;
      return asked;
    },
  };
}

function childEnv(): NodeJS.ProcessEnv {
  const { NOTIFY_SOCKET, WATCHDOG_PID, WATCHDOG_USEC, ...env } = process.env;
  return env;
}

/** Says what is new to the log and to systemd, and keeps the metrics port as the config has it. */
function createPublisher(): Dependencies['publish'] {
  let lastSummary = '';
  let listening = '';
  let server: Promise<Server> | undefined;
  return (state) => {
    const summary = (problemsOf(state).join('; ') || `${state.last?.nodeName} is as configured`).replaceAll('\n', '; ');
    if (summary !== lastSummary) {
      process.stderr.write(`${summary}\n`);
      notifySystemd(process.env, `STATUS=${summary.slice(0, 500)}`);
    }
    lastSummary = summary;

    const { metricsPort: port = 0, metricsAddress: address } = state.last?.daemon ?? {};
    if (listening === `${address} ${port}`) return;
    void server?.then((open) => open.close().closeAllConnections());
    listening = `${address} ${port}`;
    const failed = ({ message }: Error): void => {
      process.stderr.write(`warning: No metrics until the next pass: ${message}\n`);
      listening = '';
    };
    server = port ? serveMetrics(port, state, failed, address) : undefined;
  };
}
