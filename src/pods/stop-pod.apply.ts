// Left to the kubelet, a new manifest costs 40 s of outage. An API server that has stopped listening waits for its
// watches until it is killed after 30 s, and the new pod, which found the old one still there, is tried again after 10
// to 15 s. So nodeboot stops the old pod itself, and writes the new manifest only when the kubelet has let go of it.
import { isMap, parseDocument } from 'yaml';
import { askFor } from '../cluster/admin-api.ts';
import type { Step } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { enforce } from '../health/preflight.ts';
import type { Container, Sandbox } from '../host/cri/cri.ts';
import { requireInitSystem } from '../host/init-system.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { flagOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { POLL_MS, retryOnRuntime, runtimePauseImage, withRuntime } from '../runtime/connection.ts';
import { imagesToPull, pullImages } from '../runtime/image.kind.ts';
import { readPod } from '../state/pods.observe.ts';
import { parseDuration } from '../support/duration.ts';
import { sleep, withAbort } from '../support/waiting.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { type PodTarget, containersOf, isRunning } from './await-pod.observe.ts';

/** After a sandbox has stopped, the kubelet lists the containers once a second, and looks for volumes every 300 ms. */
const RELEASE_MS = 1500;
const SANDBOX_STOPS_WITHIN_MS = 5000;

/** A pod that the kubelet was told to end. */
export interface EndedPod {
  /** When the kubelet will have let go of it. */
  releasedAt: number;
  /** Whether the kubelet never will. */
  isHeld: boolean;
}

/** Ends a pod whose manifest the run is about to write, and waits until the kubelet would start the new one at once. */
export async function stopBeforeWrite(step: Step, target: PodTarget): Promise<EndedPod | undefined> {
  const end = (await hasKubelet(step)) ? endPlannedPod : removePlannedPod;
  if (target.component === 'etcd') await end(step, { ...target, component: 'kube-apiserver' });
  await end(step, target);
  const ended = step.outputs.get(releaseId(target)) as EndedPod | undefined;
  await awaitRelease(step, ended);
  return ended;
}

const hasKubelet = async ({ host }: Run): Promise<boolean> =>
  (await (await host.initSystem())?.status('kubelet'))?.pid !== undefined;

/** The next kubelet would leave the old pod running until it has heard from an API server, which may be the new pod. */
async function removePlannedPod(step: Step, target: PodTarget): Promise<void> {
  if (!step.planned(manifestPath(target.component)) || !(await step.host.initSystem())) return;
  // Whether a runtime answers is for preflight to say.
  await restartPod(step, target, await containersOf(step, target).catch(() => []));
}

const releaseId = ({ component }: PodTarget): string => `release/${component}`;

/** Ends a pod now, if the run is going to write its manifest. Says whether it is. */
export async function endPlannedPod(step: Step, target: PodTarget): Promise<boolean> {
  const path = manifestPath(target.component);
  const change = step.planned(path);
  const text = (await step.read(path)) ?? '';
  const now = new Date().toISOString();
  const ended = change && (await endPod(step, target, text, (temporary) => step.write(change, temporary), now));
  if (ended) step.outputs.set(releaseId(target), ended);
  return change !== undefined;
}

export async function awaitRelease({ signal }: Run, ended: EndedPod | undefined): Promise<void> {
  const { releasedAt = 0 } = ended ?? {};
  if (releasedAt > performance.now()) await sleep(releasedAt - performance.now(), signal);
}

/**
 * A kubelet that has not reached an API server since it started drops no pod, and starts no other of the same name.
 * So it would never run the manifest that brings its own API server back. A new kubelet knows only that manifest.
 */
export async function freeHeldPod(run: Run, target: PodTarget): Promise<void> {
  const initSystem = await requireInitSystem(run.host);
  const { pid } = await initSystem.status('kubelet');
  if (!pid) return;
  run.reporter.step('Restarting the kubelet, which replaces no pod before it has reached an API server');
  const held = (await allSandboxesOf(run, target)).map(({ id }) => id);
  await initSystem.restart('kubelet');
  while (await run.host.system.process(pid)) await sleep(POLL_MS, run.signal);
  await removeSandboxes(run, target.socket, held);
}

/** Asked once, before the run stops anything. */
const wasServing = async (run: Run): Promise<boolean> =>
  (await run.keep('API server served', async () => [await askFor(run, API_ENDPOINTS_PATH)]))[0] !== undefined;

type Write = (text: string) => Promise<void>;

/**
 * Has the kubelet end a static pod, if there is one. `write` is given the
 * temporary manifest for `text`. The kubelet starts that after 10 s, so a run that is killed here leaves no component down.
 */
export async function endPod(
  run: Run,
  target: PodTarget,
  text: string,
  write: Write,
  when?: string,
): Promise<EndedPod | undefined> {
  // Whether a runtime answers is for preflight to say.
  const old = (await hasKubelet(run)) && parseYamlFields(text) ? await sandboxesOf(run, target).catch(() => []) : [];
  if (old.length === 0) return undefined;

  enforce((await pullImages(run, target.socket, await missingPause(run, target), {})).findings, run.reporter);
  const [seconds, mayHold] = await Promise.all([graceOf(run, target), wasServing(run).then((served) => !served)]);
  const stop = async (): Promise<void> => stopContainers(run, target.socket, await containersOf(run, target), seconds);
  // A long drain must not use up the temporary manifest's 10 s.
  const stopping = stop();
  await withAbort(run.signal, (signal) => Promise.race([stopping, sleep((seconds - 1) * 1000, signal)]));
  await Promise.all([stopping, write(temporaryManifestOf(text, when))]);

  const until = performance.now() + SANDBOX_STOPS_WITHIN_MS;
  const isOld = ({ id }: Sandbox): boolean => old.some((sandbox) => sandbox.id === id);
  while (performance.now() < until && (await sandboxesOf(run, target)).some(isOld)) {
    await sleep(POLL_MS, run.signal);
    // The kubelet may have restarted it just before it saw the temporary manifest.
    await stop();
  }
  // A kubelet that has only just started may hold the temporary manifest's pod instead.
  const isHeld = mayHold && (await sandboxesOf(run, target)).length > 0;
  return { releasedAt: isHeld ? 0 : performance.now() + RELEASE_MS, isHeld };
}

/**
 * Has the kubelet start a component anew from the same manifest. It backs off while it finds an exited container of the
 * pod, so every sandbox goes, also those that stopped earlier.
 */
export async function restartPod(run: Run, target: PodTarget, containers: Container[]): Promise<void> {
  if (containers.length === 0) return;
  const sandboxes = (await missingPause(run, target)).length > 0 ? [] : await allSandboxesOf(run, target);
  await stopContainers(run, target.socket, containers, await graceOf(run, target));
  const ids = sandboxes.toSorted((a, b) => Number(b.isStopped) - Number(a.isStopped)).map(({ id }) => id);
  await removeSandboxes(run, target.socket, ids);
}

async function removeSandboxes(run: Run, socket: string, ids: string[]): Promise<void> {
  // A container that the kubelet is just starting there fails as the sandbox stops. If it stayed, it would cost a back-off.
  const until = performance.now() + SANDBOX_STOPS_WITHIN_MS;
  for (const id of ids) await retryOnRuntime(run, socket, until, (cri) => cri.removeSandbox(id)).catch(() => {});
}

const REMOVED_WITHIN_MS = 30_000;

/** Removes pods of kube-system by their names, even after an interrupt. Calls that share `since` share their time limit. */
export async function removePods(run: Run, socket: string, names: string[], since = performance.now()): Promise<void> {
  const signal = new AbortController().signal;
  await retryOnRuntime({ ...run, signal }, socket, since + REMOVED_WITHIN_MS, async (cri) => {
    for (const { id, name, namespace } of await cri.listSandboxes())
      if (namespace === 'kube-system' && names.includes(name)) await cri.removeSandbox(id);
  });
}

/** Without the runtime's pause image there is no new sandbox, though the old ones run on. */
async function missingPause(run: Run, { socket }: PodTarget): Promise<string[]> {
  const pause = await withRuntime(run, socket, runtimePauseImage);
  return imagesToPull(run, socket, pause ? [pause] : [], {});
}

const TEMPORARY_NOTE = 'nodeboot began to restart this pod at';

export const isTemporaryManifest = (text: string): boolean => text.includes(TEMPORARY_NOTE);

/** A manifest that means the same. The kubelet tells pods apart by a hash that covers their status, and uses that for nothing else. */
export function temporaryManifestOf(text: string, when = 'an undo'): string {
  const document = parseDocument(text, { schema: 'failsafe', uniqueKeys: false });
  document.set('status', { message: `${TEMPORARY_NOTE} ${when}` });
  // The kubelet takes a file that begins with a brace for strict JSON.
  if (isMap(document.contents)) document.contents.flow = false;
  return document.toString({ lineWidth: 0 });
}

const sandboxesOf = async (run: Run, target: PodTarget): Promise<Sandbox[]> =>
  (await allSandboxesOf(run, target)).filter(({ isStopped }) => !isStopped);

async function allSandboxesOf(run: Run, target: PodTarget): Promise<Sandbox[]> {
  const pods = (await containersOf(run, target)).map(({ pod }) => pod);
  const all = await withRuntime(run, target.socket, (cri) => cri.listSandboxes());
  return all.filter(({ name, namespace }) => namespace === 'kube-system' && pods.includes(name));
}

export async function stopContainers(run: Run, socket: string, list: Container[], seconds: number): Promise<void> {
  for (const { id } of list.filter(isRunning)) {
    // The kubelet may be stopping it too, and the runtime may then fail the call that comes second.
    await withRuntime(run, socket, (cri) => cri.stopContainer(id, seconds)).catch(async (error: unknown) => {
      if (!(await endsSoon(run, socket, id))) throw error;
    });
  }
}

const EXIT_SHOWN_WITHIN_MS = 2000;

async function endsSoon(run: Run, socket: string, id: string): Promise<boolean> {
  for (const until = performance.now() + EXIT_SHOWN_WITHIN_MS; performance.now() < until;) {
    await sleep(POLL_MS, run.signal);
    const containers = await withRuntime(run, socket, (cri) => cri.listContainers());
    if (!containers.some((item) => item.id === id && isRunning(item))) return true;
  }
  return false;
}

const GRACE_SECONDS = 10;
const MAX_DELAY_SECONDS = 100;

/** The others exit as soon as they can, and an etcd that leads first hands over to another member. */
export async function graceOf(run: Run, { component }: PodTarget): Promise<number> {
  if (component !== 'kube-apiserver') return GRACE_SECONDS;
  const delayMs = parseDuration(flagOfPod(await readPod(run.host.target, component), 'shutdown-delay-duration') ?? '0');
  // The only API server gets a second for the requests that it has. One of several stays away until a balancer has seen it.
  const isAlone = serversOf((await askFor<Endpoints>(run, API_ENDPOINTS_PATH))?.answer).length <= 1;
  return Math.min(Math.ceil((delayMs ?? 0) / 1000), MAX_DELAY_SECONDS) + (isAlone ? 1 : GRACE_SECONDS);
}
