import { type Observation, type Probing, ask, describeFailure, failing, healthy, warning } from '../health/probe.ts';
import type { Container } from '../host/cri/cri.ts';
import { hasStatus } from '../kube/api.ts';
import { probeOfPod, tagOfPod } from '../manifests/read-pod.ts';
import { type Component, manifestPath } from '../manifests/static-pod.render.ts';
import { withRuntime } from '../runtime/connection.ts';
import { socketOf } from '../runtime/runtime.probe.ts';
import { formatSpan } from '../support/duration.ts';
import { containersOf, isRunning, probeClient } from './await-pod.observe.ts';
import { explainAbsence, hadNoSignalHandler, readExitLog } from './logs.observe.ts';

const STARTS_WITHIN_MS = 30_000;
const RECENT_MS = 300_000;

const logOf = (component: Component): string => `Its log is in /var/log/pods/kube-system_${component}-*.`;

/** One of the Kubernetes components of a control plane. */
export async function probeComponent(probing: Probing, component: Component): Promise<Observation[]> {
  const { pods, expects } = probing.subject;
  if (!(pods[component] ?? expects(component))) return [];
  return [await assessComponent(probing, component, await askComponent(probing, component))];
}

/** What is wrong with its answer to the kubelet's probe, if anything. */
async function askComponent(probing: Probing, component: Component): Promise<string | undefined> {
  const pod = probing.subject.pods[component];
  const probe = (component === 'kube-apiserver' && probeOfPod(pod, 'readinessProbe')) || probeOfPod(pod);
  if (!probe) return undefined;
  const { server, path } = probe;
  const question = async ({ signal }: Probing): Promise<unknown> =>
    (await probeClient(probing, server, component === 'kube-apiserver')).call('GET', path, { signal, isText: true });
  // The runtime is asked meanwhile, and the rest of the time is for a log.
  const [{ error }] = await Promise.all([ask(probing, question, 0.9), listContainers(probing, component)]);
  return error && !hasStatus(error, 401, 403) ? describeFailure(server, error) : undefined;
}

/** Newest first. Undefined if the runtime does not say. */
export async function listContainers(probing: Probing, component: Component): Promise<Container[] | undefined> {
  const target = { component, socket: socketOf(probing) };
  const list = (): ReturnType<typeof ask<Container[]>> => ask(probing, () => containersOf(probing, target), 0.9);
  return (await probing.keep(`containers of ${component}`, list)).value?.toSorted((a, b) => b.createdAt - a.createdAt);
}

/** Weighs its manifest and containers, and the `failure` about its answer. */
export async function assessComponent(
  probing: Probing,
  component: Component,
  failure: string | undefined,
): Promise<Observation> {
  const { pods, runAgain } = probing.subject;
  const path = manifestPath(component);
  if (!pods[component]) {
    const isThere = await probing.host.target.stat(path);
    const hint = `Put it back, or have it written anew. ${runAgain}${isThere ? ', with --overwrite-edits' : ''}.`;
    return failing(`${path} ${isThere ? 'is not a YAML mapping' : 'is missing'}`, hint, { path, isTransient: true });
  }
  const containers = await listContainers(probing, component);
  const running = containers?.find(isRunning);
  const ageMs = Date.now() - (running?.createdAt ?? 0);
  const exited = !running || ageMs < STARTS_WITHIN_MS ? containers?.find(({ state }) => state === 'exited') : undefined;
  const exit = exited && (await ask(probing, () => describeExit(probing, exited))).value;

  if (containers && !running) {
    if (!exit) return explainNoContainer(probing, component);
    return failing(
      `${component} ${exit}`,
      `Fix what it names, in ${path} or the ClusterConfiguration. ${logOf(component)}`,
    );
  }
  if (!failure) {
    if (exit) return warning(`${component} is back for ${formatSpan(ageMs)}. It ${exit}`, logOf(component));
    return healthy([tagOfPod(pods[component]), running && `for ${formatSpan(ageMs)}`].filter(Boolean).join(', '));
  }
  if (exit) return failing(`${component} is starting again. It ${exit}`, `Fix what it names. ${logOf(component)}`);
  if (ageMs < STARTS_WITHIN_MS)
    return failing(`${component} is starting: ${failure}`, 'Look again in a moment.', { isTransient: true });
  const hint = `${logOf(component)} If it hangs, end its process, and the kubelet starts it again.`;
  return failing(`${component} ${running ? 'runs, and ' : ''}is not healthy: ${failure}`, hint);
}

/** Undefined for a container that was stopped, as by a restart or a reboot, which is no fault. */
async function describeExit(probing: Probing, container: Container): Promise<string | undefined> {
  const exit = await withRuntime(probing, socketOf(probing), (cri) => cri.containerExit(container.id));
  if (exit?.reason === 'OOMKilled') return 'was killed for lack of memory';
  if (!exit || exit.reason === 'Unknown' || [137, 143].includes(exit.exitCode)) return undefined;
  const { cause, hasCrashed } = await readExitLog(probing, exit);
  if (!hasCrashed && hadNoSignalHandler(container, exit)) return undefined;
  return exit.exitCode === 0 && !cause.includes('removed') ? undefined : `exited with code ${exit.exitCode}: ${cause}`;
}

async function explainNoContainer(probing: Probing, component: Component): Promise<Observation> {
  const { value, error } = await ask(probing, () => explainAbsence(probing, component, Date.now() - RECENT_MS));
  const hint = `Fix what it names in ${manifestPath(component)}, or on this host.`;
  if (error?.code === 'CONTROL_PLANE_FAILED') return failing(error.message, hint);
  if (value) return failing(`${component} ${value}`, hint);
  const look = `If it does not start in a moment, look for ${component} in the kubelet's log.`;
  return failing(`${component} is not running`, look, { isTransient: true });
}
