import type { Run } from '../engine/run.ts';
import type { Container, ContainerExit, Cri } from '../host/cri/cri.ts';
import { readTail } from '../host/read-tail.ts';
import { findCrash, findErrorLine } from '../kubelet/log.ts';
import { isComponent, manifestPath } from '../manifests/static-pod.render.ts';
import { digString, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';

const QUICK_EXIT_MS = 5000;
// Enough for the goroutines that follow the cause of a crash.
const MAX_LOG_BYTES = 4 * 2 ** 20;

/**
 * The error for a container that has exited for the `count`th time, unless it deserves another try. A component that
 * exits at once, or after it was healthy, has bad settings. An etcd, or a component that ran for a while and was never
 * healthy, may only have waited too long for another component.
 */
export async function explainExit(
  run: Run,
  cri: Cri,
  container: Container,
  { count, wasHealthy }: { count: number; wasHealthy?: boolean },
): Promise<Error | undefined> {
  const { name: component } = container;
  // The kubelet may have cleared it away by now.
  const exit = await cri.containerExit(container.id).catch(() => undefined);
  if (!exit) return undefined;
  // These codes are those of a signal, or of a start that the runtime broke off.
  const wasStopped = exit.exitCode >= 128 && exit.exitCode < 255;
  const wasQuick = exit.finishedAt - container.createdAt <= QUICK_EXIT_MS;
  if (count < 2 && (component === 'etcd' || wasStopped || !(wasQuick || wasHealthy))) return undefined;
  const { cause, hasCrashed } = await readExitLog(run, exit);
  // A crash in its own code may be a race that no setting caused, so it gets one more start.
  if (count < 2 && (hasCrashed || hadNoSignalHandler(container, exit))) return undefined;
  // An API server that is told to stop while it starts ends with the failure of some hook.
  if (count < 2 && cause.startsWith('PostStartHook ')) return undefined;
  // A leader gives up when its API server has been away for some seconds.
  if (count < 2 && !wasQuick && (exit.exitCode === 0 || /leaderelection lost/i.test(cause))) return undefined;
  // A kubelet of another minor version starts its pods while their predecessors still have the ports.
  if (count < 3 && cause.includes('address already in use')) return undefined;
  return failed(component, `${component} exited with code ${exit.exitCode}: ${cause}`);
}

/**
 * Whether a container that did not crash was stopped, though its code is not a signal's. A Go program that is process 1
 * exits with 2 on a SIGTERM that it has no handler for, as the controller manager does. etcd gives 2 for a bad flag.
 */
export const hadNoSignalHandler = ({ name }: Container, { exitCode }: ContainerExit): boolean =>
  exitCode === 2 && name !== 'etcd';

/** The last lines of a container's log, without the prefix that the runtime gives each. */
export async function readLogLines({ host }: Run, { logPath }: ContainerExit, maxBytes: number): Promise<string[]> {
  const log = (logPath && (await readTail(host.files, logPath, maxBytes))) ?? '';
  return log.split('\n').map((line) => line.replace(/^\S+ std(out|err) \S+ ?/, ''));
}

/** Why a container exited, by its log. */
export async function readExitLog(run: Run, exit: ContainerExit): Promise<{ cause: string; hasCrashed: boolean }> {
  const lines = await readLogLines(run, exit, MAX_LOG_BYTES);
  return { cause: lastLoggedError(lines) ?? (exit.message || 'it logged no error'), hasCrashed: !!findCrash(lines) };
}

function lastLoggedError(lines: string[]): string | undefined {
  // etcd logs JSON, and follows a bad flag with its whole usage text.
  const entries = lines.map((line) => line.startsWith('{') && parseJson(line));
  const isFatal = (fields: unknown): boolean =>
    /fatal|panic/.test(digString(fields, 'level') ?? '') ||
    /permanently removed/.test(digString(fields, 'error') ?? '');
  // It also logs harmless errors, before a crash and while it shuts down.
  const entry =
    entries.findLast(isFatal) ?? (!findCrash(lines) && entries.findLast((fields) => digString(fields, 'error')));
  const fromEtcd = ['msg', 'error'].flatMap((field) => digString(entry, field) ?? []).join(': ');
  const badFlag = lines.find((line) => /^(flag provided but not defined|invalid .*value)/.test(line));
  return badFlag ?? (fromEtcd || findErrorLine(lines));
}

/** What the kubelet says of a pod that it has not started. Throws if it has refused the manifest. */
export async function explainAbsence({ host }: Run, component: string, since: number): Promise<string | undefined> {
  const lines = (await (await host.initSystem())?.log('kubelet', since)) ?? [];
  const errorIn = (text: string, pattern: RegExp): string | undefined =>
    findErrorLine(lines.filter((line) => line.includes(text) && pattern.test(line)));
  const refusal = errorIn(manifestPath(component), /^E|process manifest/);
  if (refusal) throw failed(component, `The kubelet refuses the manifest of ${component}: ${refusal}`);
  const cause = errorIn(`${component}-`, /Error syncing pod|MountVolume.*failed/)?.replace(/^.*?(MountVolume)/, '$1');
  return cause && `has not started: ${cause}`;
}

function failed(name: string, message: string): NodebootError {
  const settings = isComponent(name) ? 'the ClusterConfiguration or the patches' : `the settings of ${name}`;
  const hint = `Fix what it names in ${settings}, and run the command again. The logs are in /var/log/pods.`;
  return new NodebootError('CONTROL_PLANE_FAILED', message, hint);
}
