// Whether the pods that are bound here get their containers. An error counts only while its pod is still stuck.
import { type Observation, type Probing, ask, failing, healthy, unclear, warning } from '../../health/probe.ts';
import type { Sandbox } from '../../host/cri/cri.ts';
import { findCondition } from '../../kube/objects.ts';
import { type ContainerStatus, type Pod, isTerminal } from '../../kube/pod-objects.ts';
import { errorOfLine } from '../../kubelet/log.ts';
import { amountOf } from '../../kubelet/quantity.ts';
import { withRuntime } from '../../runtime/connection.ts';
import { restartCommand } from '../../runtime/hints.ts';
import { socketOf } from '../../runtime/runtime.probe.ts';
import { kubeletLog, kubeletProcess } from './kubelet.probe.ts';
import { unlessOverloaded } from './overload.observe.ts';
import { askForOwnPods } from './own-pods.observe.ts';
import { blameNode, steadyCause } from './pod-errors.ts';

// A pod that needs nothing but the node has its sandbox within this time, even on a busy one.
const SANDBOX_WITHIN_MS = 60_000;

interface Evidence {
  pods: Pod[];
  sandboxes: Sandbox[];
  log: string[];
  kubeletStartedAt: number;
  restart: string;
}

export async function probePods(probing: Probing): Promise<Observation[]> {
  const pods = (await askForOwnPods(probing))?.filter(({ status }) => !isTerminal(status?.phase));
  if (!pods) return [];
  const waiting = pods
    .filter((pod) => isWaiting(pod) && !hasTinyLimit(pod))
    .toSorted((a, b) => waitsSince(a) - waitsSince(b));
  const fine = [healthy('None is held up by this node')];
  if (waiting.length === 0) return fine;
  const [{ value: sandboxes }, log, kubelet, restart] = await Promise.all([
    ask(probing, () => withRuntime(probing, socketOf(probing), (cri) => cri.listSandboxes()), 0.9),
    kubeletLog(probing),
    kubeletProcess(probing),
    restartCommand(probing.host, 'kubelet'),
  ]);
  if (!sandboxes || !kubelet || !log)
    return [unclear('Some pods wait, and neither the runtime nor the kubelet says why in time')];
  const errors = log.filter((line) => /Error syncing pod|MountVolume.* failed/.test(line));
  const evidence = { pods, sandboxes, log: errors, kubeletStartedAt: kubelet.startedAt, restart };
  const found = waiting.flatMap((pod) => assessPod(pod, evidence) ?? []);
  const first = found.find(({ outcome }) => outcome === 'fail') ?? found[0];
  if (first?.outcome === 'fail') return [first];
  const [late] = waiting.flatMap((pod) => (errorsOf(pod, evidence).length === 0 && assessSilence(pod, evidence)) || []);
  if (late) return [await unlessOverloaded(probing, late)];
  return first ? [first] : fine;
}

const containersOf = ({ status }: Pod): ContainerStatus[] => [
  ...(status?.initContainerStatuses ?? []),
  ...(status?.containerStatuses ?? []),
];

/** A container that has run and exited by itself is the workload's business, unless its pod has lost its sandbox. */
const isWaiting = (pod: Pod): boolean =>
  pod.metadata.deletionTimestamp
    ? Date.parse(pod.metadata.deletionTimestamp) < Date.now()
    : containersOf(pod).length === 0 ||
      containersOf(pod).some(({ state }) => !state.running && state.terminated?.exitCode !== 0);

// Below this, runc itself is killed or stalls, in ways that never name the limit.
const RUNC_BYTES = 16 * 2 ** 20;

const hasTinyLimit = ({ spec: { containers = [], ...spec } }: Pod): boolean =>
  [spec, ...containers].some(({ resources }) => amountOf('memory', resources?.limits?.memory ?? '1Gi') < RUNC_BYTES);

function waitsSince({ metadata, status }: Pod): number {
  const condition = findCondition(status, 'Ready') ?? findCondition(status, 'PodScheduled');
  return Date.parse(condition?.lastTransitionTime ?? metadata.creationTimestamp ?? '');
}

const hasSandbox = ({ metadata }: Pod, { sandboxes }: Evidence): boolean =>
  sandboxes.some(
    ({ name, namespace, isStopped }) => !isStopped && name === metadata.name && namespace === metadata.namespace,
  );

function assessPod(pod: Pod, evidence: Evidence): Observation | undefined {
  const errors = errorsOf(pod, evidence);
  const error = errors.at(-1);
  if (!error) return undefined;
  const blame = blameNode(error);
  if (!blame) return undefined;
  const isStop = /Kill(PodSandbox|Container)/.test(error);
  const isLeaving = !!pod.metadata.deletionTimestamp;
  const isOfContainer = !isStop && /"(Start|Create)Container"|ErrImagePull|ContainerError|StartError/.test(error);
  // The step that failed has succeeded since, or is no longer wanted.
  if (isLeaving ? !isStop : hasSandbox(pod, evidence) !== isOfContainer) return undefined;
  const cause = steadyCause(error, pod);
  const hint = `${blame.hint} ${isOfContainer ? `Then ${evidence.restart} ends the back-off.` : 'The kubelet tries again within a minute.'}`;
  if (!blame.isCertain && errors.length < 2) return undefined;
  if (blame.isCertain || isLeaving || !hasLaterPodStarted(pod, evidence))
    return failing(`Pods cannot ${isLeaving ? 'be stopped' : 'start'} here: ${cause}`, hint);
  const { namespace, name } = pod.metadata;
  return warning(
    `The pod ${namespace}/${name} gets no sandbox, though later pods do: ${cause}`,
    'Look at what it asks for.',
  );
}

/** Oldest first, without the lines that only say that the kubelet waits to try again. */
function errorsOf(pod: Pod, { log }: Evidence): string[] {
  // The kubelet knows a static pod by another ID than its mirror has.
  const uid = pod.metadata.annotations?.['kubernetes.io/config.mirror'] ?? pod.metadata.uid;
  const all = log
    .filter((line) => line.includes(uid))
    .map((line) => errorOfLine(line) ?? line.replace(/^.*?, skipping: /, '').replaceAll(/\\+"/g, '"'));
  const errors = all.filter(
    (error) => !/BackOff: "back-off|BackOff: "Back-off pulling image "[^"]*""|unmounted volumes=/i.test(error),
  );
  // A container that has run since then has got past the error.
  const hasRun = containersOf(pod).every(
    ({ state, lastState }) => state.running ?? ((state.terminated ?? lastState?.terminated)?.exitCode ?? 128) !== 128,
  );
  const current = hasRun ? errors.filter((error) => !error.includes('"StartContainer"')) : errors;
  return current.length > 0 ? current : all.filter((error) => error.includes('unmounted volumes='));
}

/** Shows that the node can do what this pod waits for. A pod on the host's network shows nothing of the pod network. */
const hasLaterPodStarted = (pod: Pod, evidence: Evidence): boolean =>
  evidence.pods.some(
    (other) =>
      Date.parse(other.status?.startTime ?? '') > waitsSince(pod) &&
      (pod.spec.hostNetwork || !other.spec.hostNetwork) &&
      hasSandbox(other, evidence),
  );

/** A call that hangs is logged only after minutes, and a kubelet that hangs logs nothing. */
function assessSilence(pod: Pod, evidence: Evidence): Observation | undefined {
  const isLate = Date.now() - Math.max(waitsSince(pod), evidence.kubeletStartedAt) > SANDBOX_WITHIN_MS;
  if (!isLate || pod.metadata.deletionTimestamp || pod.status?.phase !== 'Pending' || pod.status.reason)
    return undefined;
  if (hasSandbox(pod, evidence) || hasLaterPodStarted(pod, evidence)) return undefined;
  if (!pod.status.startTime)
    return failing(
      'The kubelet does not take up the pods that are bound here',
      `Look at its log, then run ${evidence.restart}.`,
    );
  if (!needsOnlyNode(pod)) return undefined;
  return failing(
    'Pods wait for their sandbox for over a minute, and nothing has failed: a step of the runtime hangs',
    "'ps axf' shows what the runtime waits for, such as a CNI plugin or runc. Without one, look for a pull of the pause image in its log.",
  );
}

const needsOnlyNode = ({ spec: { volumes = [], resourceClaims = [] } }: Pod): boolean =>
  resourceClaims.length === 0 &&
  volumes.every(({ name, emptyDir }) => emptyDir ?? name?.startsWith('kube-api-access-'));
