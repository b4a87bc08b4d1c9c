import { clientOf } from '../../engine/run.ts';
import { type Observation, type Probing, ask, askForReply, failing, healthy } from '../../health/probe.ts';
import { readTail } from '../../host/read-tail.ts';
import { ApiBusy } from '../../kube/api.ts';
import type { ContainerStatus } from '../../kube/pod-objects.ts';
import { findErrorLine } from '../../kubelet/log.ts';
import { readExitLog } from '../../pods/logs.observe.ts';
import { withRuntime } from '../../runtime/connection.ts';
import { socketOf } from '../../runtime/runtime.probe.ts';
import { TimedOut } from '../../support/waiting.ts';
import { askForOwnPods } from './own-pods.observe.ts';
import { hintOfNode, steadyCause } from './pod-errors.ts';

const HEALTH_SERVER = 'http://127.0.0.1:10256';
const LOG_BYTES = 2 ** 16;
const ANEW = "Then delete this node's kube-proxy pod, which starts it anew.";
const FIX = 'Fix what it names, on this host or in the ConfigMap kube-proxy.';

/** Nothing for a node that has no such pod, as where the network plugin does its work. */
export async function probeKubeProxy(probing: Probing): Promise<Observation[]> {
  const pod = (await askForOwnPods(probing))?.find(
    ({ metadata }) =>
      metadata.namespace === 'kube-system' &&
      metadata.labels?.['k8s-app'] === 'kube-proxy' &&
      !metadata.deletionTimestamp,
  );
  const container = pod?.status?.containerStatuses?.find(({ name }) => name === 'kube-proxy');
  if (!pod || !container) return [];
  const { value: fault } = await ask(probing, (asking) => findFault(asking, container));
  if (!fault) return container.state.running ? [healthy('Running')] : [];
  const hint = `${hintOfNode(fault.text) ?? fault.hint} ${ANEW}`;
  return [failing(`Services do not work here: kube-proxy ${steadyCause(fault.text, pod)}`, hint)];
}

async function findFault(
  probing: Probing,
  { containerID, state, image }: ContainerStatus,
): Promise<{ text: string; hint: string } | undefined> {
  const { reason = '', message } = state.waiting ?? {};
  if (/Image/.test(reason))
    return { text: `cannot get its image ${image}`, hint: 'Make it possible to pull that image, or import it.' };
  if (/^CreateContainer/.test(reason)) return { text: `cannot start: ${message}`, hint: FIX };
  const id = containerID?.replace(/^.*\/\//, '');
  const exit = id && (await withRuntime(probing, socketOf(probing), (cri) => cri.containerExit(id)));
  if (!exit) return undefined;
  if (exit.finishedAt > 0) {
    if (exit.reason === 'OOMKilled') return { text: 'is killed for lack of memory', hint: 'Raise its limit.' };
    // It was stopped, as by a reboot.
    if (exit.reason === 'Unknown' || ([0, 2, 137, 143].includes(exit.exitCode) && reason !== 'CrashLoopBackOff'))
      return undefined;
    return { text: `exits with code ${exit.exitCode}: ${(await readExitLog(probing, exit)).cause}`, hint: FIX };
  }
  // Its config may have moved or closed that port, so a refusal means nothing.
  const api = clientOf(probing, { server: HEALTH_SERVER, direct: true });
  const { error } = await askForReply(probing, ({ signal }) => api.call('GET', '/livez', { signal, isText: true }));
  if (error instanceof TimedOut) return { text: 'does not answer', hint: 'Look at its log.' };
  if (!(error instanceof ApiBusy)) return undefined;
  const lines = (await readTail(probing.host.files, exit.logPath, LOG_BYTES))?.split('\n') ?? [];
  const line = findErrorLine(
    lines.map((text) => text.replace(/^\S+ std(out|err) \S+ ?/, '')).filter((text) => /^E\d{4} /.test(text)),
  );
  return { text: `cannot apply its rules${line ? `: ${line}` : ''}`, hint: FIX };
}
