import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { Step } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { type InitSystem, type ServiceStatus, requireInitSystem } from '../host/init-system.ts';
import { findCrash, findErrorLine } from '../kubelet/log.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { TimedOut, sleep } from '../support/waiting.ts';

/** A kubelet that a run has started. */
export interface KubeletProcess {
  pid: number;
  startedAt: number;
  /** When its start was asked for. */
  since: number;
  /** The run that started it was killed, so it may have reported before this run looked at the cluster. */
  isResumed?: boolean;
  /** Another kubelet may have run until this one started. */
  isSuccessor?: boolean;
}

export const startedKubelet = (outputs: ReadonlyMap<string, unknown>): KubeletProcess | undefined =>
  outputs.get(KUBELET_SERVICE) as KubeletProcess | undefined;

/** A fault in the kubelet's own code, such as a race, which says nothing against its settings unless it recurs. */
export class KubeletCrashed extends NodebootError {}

/** The kubelet whose restart was asked for at `since`. Throws with its own error line if it has exited already. */
export async function awaitProcess({ host, signal, reporter }: Run, since: number): Promise<KubeletProcess> {
  const initSystem = await requireInitSystem(host);
  const held = new RetryableError(
    'KUBELET_SILENT',
    "The kubelet's start is held up by a unit that it is ordered after",
    initSystem.kind === 'systemd'
      ? "'systemctl list-jobs' shows which. Under cloud-init, no unit of the kubelet may be ordered after cloud-final.service."
      : "'rc-status' shows which.",
  );
  for (let round = 0; ; round++) {
    const { busy, pid } = await initSystem.status('kubelet');
    // OpenRC's supervisor is up a moment before its child.
    if (!busy && (pid || initSystem.kind === 'systemd' || round >= 10)) {
      const process = pid && (await host.system.process(pid));
      if (pid && process) return { pid, since, startedAt: process.startedAt };
      throw await exited(initSystem, since);
    }
    if (round === 20) reporter.step(`Waiting: ${held.message}`);
    await sleep(round < 20 ? 50 : 250, signal).catch((error: Error) =>
      Promise.reject(error instanceof TimedOut ? held : error),
    );
  }
}

/** Rejects with the kubelet's own error line as soon as it exits. */
export async function awaitExit({ host, signal }: Run, { pid, since }: KubeletProcess): Promise<never> {
  while (await host.system.process(pid)) await sleep(50, signal);
  throw await exited(await requireInitSystem(host), since);
}

/** Waits for proof that the kubelet works, if this run started it. */
export async function proveKubelet(step: Step, proof: (started: KubeletProcess) => Promise<unknown>): Promise<void> {
  const current = (): KubeletProcess | undefined => startedKubelet(step.outputs);
  const started = current();
  if (!started) return;
  try {
    await proof(started);
    // A kubelet that has exited meanwhile is about to fail the run, or to be started again.
    while (current() === started && !(await step.host.system.process(started.pid))) await sleep(50, step.signal);
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    const initSystem = await requireInitSystem(step.host);
    const line = findErrorLine(await initSystem.log('kubelet', (current() ?? started).since));
    throw new NodebootError(
      'KUBELET_SILENT',
      `The kubelet is running, but did not report to the cluster before the deadline${line ? `. Its last error: ${line}` : ''}`,
      `${seeLog(initSystem)} If this host needs a proxy, the kubelet's service needs it too.`,
    );
  }
  if (current() !== started) await proveKubelet(step, proof);
}

async function exited(initSystem: InitSystem, since: number): Promise<NodebootError> {
  let lines: string[] = [];
  // The journal may be a moment behind; systemd's own note of the exit comes after the kubelet's last line.
  for (let round = 0; round < 5 && !lines.some((line) => /Main process exited|Deactivated/.test(line)); round++) {
    await sleep(100);
    lines = await initSystem.log('kubelet', since);
  }
  const crash = findCrash(lines);
  if (crash) {
    const hint = `If its settings are not the cause, try a later patch release of the kubelet. ${seeLog(initSystem)}`;
    return new KubeletCrashed('KUBELET_EXITED', `The kubelet crashed: ${crash}`, hint);
  }
  const cause = findErrorLine(lines) ?? lines.findLast((line) => /exited|skipped/.test(line)) ?? 'it logged nothing';
  const hint = `Fix what it names, and run the command again. ${seeLog(initSystem)}`;
  return new NodebootError('KUBELET_EXITED', `The kubelet exited: ${cause}`, hint);
}

/** A kubelet has shown within this time whether it will stay. */
export const STABILITY_WAIT_MS = 8000;

/** Whether the init system keeps starting a kubelet that keeps exiting. A kubelet that has just restarted is watched. */
export async function isCrashLooping({ host, signal }: Run, service: ServiceStatus): Promise<boolean> {
  const { active, pid, restarts = 0 } = service;
  const startedAt = pid && (await host.system.process(pid))?.startedAt;
  if (!pid || !startedAt) return active;
  if (restarts >= 3 && Date.now() - startedAt < 60_000) return true;
  while (restarts > 0 && Date.now() - startedAt < STABILITY_WAIT_MS) {
    await sleep(100, signal);
    if (!(await host.system.process(pid))) return true;
  }
  return false;
}

export const seeLog = ({ kind }: InitSystem): string =>
  kind === 'systemd' ? "Its log: 'journalctl -u kubelet'." : 'Its log is in /var/log/kubelet.';
