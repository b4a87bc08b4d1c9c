import type { InitSystem, ServiceStatus } from '../../host/init-system.ts';
import { effectiveSetting } from '../../kubelet/configuration.ts';
import { findErrorLine } from '../../kubelet/log.ts';
import { requireInitSystem } from '../../plan/apply.ts';
import type { Change } from '../../plan/changes.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { NodebootError, NotYet } from '../../support/errors.ts';
import { TimedOut, type Waiting, sleep, withAbort } from '../../support/waiting.ts';
import type { Run } from '../run.ts';
import type { RenderedNode } from './render.ts';

/** A start or restart of the kubelet's service, and the changes that go just before and just after it. */
export interface KubeletStart {
  service: ServiceStatus;
  reason: string;
  before?: Change[];
  after?: Change[];
}

/** Waits for proof that the kubelet whose process began at `startedAt` works. */
type Verify<T> = (startedAt: number, waiting: Waiting) => Promise<T>;

export const changesOfStart = ({ service, before = [], after = [] }: KubeletStart): Change[] => [
  ...before,
  { action: 'restart', target: 'kubelet', before: service },
  ...after,
];

export async function startKubelet<T>(
  run: Run,
  transaction: Transaction,
  start: KubeletStart,
  verify: Verify<T>,
): Promise<T> {
  run.reporter.step(start.service.pid ? `Restarting the kubelet: ${start.reason}` : 'Starting the kubelet');
  const since = Date.now();
  await transaction.apply(changesOfStart(start));
  return superviseStart(run, since, verify);
}

/**
 * Follows the kubelet whose restart was asked for at `since`, while `verify` waits for proof that it works. If the
 * kubelet exits first, this throws at once with the kubelet's own error line.
 */
export async function superviseStart<T>(run: Run, since: number, verify: Verify<T>): Promise<T> {
  const initSystem = await requireInitSystem(run.host);
  try {
    return await withAbort(run.signal, async (signal) => {
      const waiting = { reporter: run.reporter, signal };
      const pid = await awaitProcess(initSystem, waiting);
      const started = pid && (await run.host.system.process(pid));
      if (!pid || !started) throw await exited(initSystem, since);
      const exit = async (): Promise<never> => {
        while (await run.host.system.process(pid)) await sleep(50, signal);
        throw await exited(initSystem, since);
      };
      const proof = verify(started.startedAt, waiting);
      // At the deadline, `verify` knows best what was being waited for.
      return Promise.race([proof, exit().catch((error: Error) => (signal.aborted ? proof : Promise.reject(error)))]);
    });
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    const line = findErrorLine(await initSystem.log('kubelet', since));
    throw new NodebootError(
      'KUBELET_SILENT',
      `The kubelet is running, but did not report to the cluster before the deadline${line ? `. Its last error: ${line}` : ''}`,
      `${seeLog(initSystem)} If this host needs a proxy, the kubelet's service needs it too.`,
    );
  }
}

type Settings = Pick<RenderedNode, 'flags' | 'config'>;

// A kubelet opens its ports before it sets up its cgroups, which is where it most often exits.
const SETTLE_MS = 1000;

/** Proof for a kubelet that has no API server to report to: it has opened its health port, and is still there later. */
export async function awaitSettled(run: Run, kubelet: Settings, waiting: Waiting): Promise<void> {
  await awaitHealthPort(run, kubelet, waiting);
  await sleep(SETTLE_MS, waiting.signal);
}

export async function awaitHealthPort({ host }: Run, { flags, config }: Settings, { signal }: Waiting): Promise<void> {
  const port = Number(effectiveSetting('healthz-port', flags, config) ?? 10_248);
  const listener = new RegExp(`:${port.toString(16).padStart(4, '0')} \\S+ 0A `, 'i');
  const tables = (): Promise<unknown[]> =>
    Promise.all(['tcp', 'tcp6'].map((name) => host.files.read(`/proc/net/${name}`)));
  while (port > 0 && !listener.test((await tables()).join())) await sleep(50, signal);
}

async function awaitProcess(initSystem: InitSystem, { signal, reporter }: Waiting): Promise<number | undefined> {
  const held = new NotYet(
    'KUBELET_SILENT',
    "The kubelet's start is held up by a unit that it is ordered after",
    "'systemctl list-jobs' shows which. Under cloud-init, no unit of the kubelet may be ordered after cloud-final.service.",
  );
  for (let round = 0; ; round++) {
    const { busy, pid } = await initSystem.status('kubelet');
    // OpenRC's supervisor is up a moment before its child.
    if (!busy && (pid || initSystem.kind === 'systemd' || round >= 10)) return pid;
    if (round === 20) reporter.step(`Waiting: ${held.message}`);
    await sleep(round < 20 ? 50 : 250, signal).catch((error: Error) =>
      Promise.reject(error instanceof TimedOut ? held : error),
    );
  }
}

async function exited(initSystem: InitSystem, since: number): Promise<NodebootError> {
  let lines: string[] = [];
  // The journal may be a moment behind; systemd's own note of the exit comes after the kubelet's last line.
  for (let round = 0; round < 5 && !lines.some((line) => /Main process exited|Deactivated/.test(line)); round++) {
    await sleep(100);
    lines = await initSystem.log('kubelet', since);
  }
  const cause = findErrorLine(lines) ?? lines.findLast((line) => /exited|skipped/.test(line)) ?? 'it logged nothing';
  return new NodebootError(
    'KUBELET_EXITED',
    `The kubelet exited: ${cause}`,
    `Mend what it names, and run the command again. ${seeLog(initSystem)}`,
  );
}

const seeLog = ({ kind }: InitSystem): string =>
  kind === 'systemd' ? "Its log: 'journalctl -u kubelet'." : 'Its log is in /var/log/kubelet.';
