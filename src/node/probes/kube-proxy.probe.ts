import { clientOf } from '../../engine/run.ts';
import { type Observation, type Probing, askForReply, failing, healthy, unclear } from '../../health/probe.ts';
import type { ContainerExit } from '../../host/cri/cri.ts';
import { ApiBusy, ApiError, find } from '../../kube/api.ts';
import { API_SERVICE_PATH } from '../../kube/objects.ts';
import type { ContainerStatus } from '../../kube/pod-objects.ts';
import { findErrorLine } from '../../kubelet/log.ts';
import { readExitLog, readLogLines } from '../../pods/logs.observe.ts';
import { withRuntime } from '../../runtime/connection.ts';
import { socketOf } from '../../runtime/runtime.probe.ts';
import { joinHostPort } from '../../support/address.ts';
import { type Fields, digString } from '../../support/data.ts';
import { allow, messageOf } from '../../support/errors.ts';
import { TimedOut } from '../../support/waiting.ts';
import { unlessOverloaded } from './overload.observe.ts';
import { askAsNode, askForOwnPods } from './own-pods.observe.ts';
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
  // After a boot, the pod's status still tells of the container from before.
  const id = container.containerID?.replace(/^.*\/\//, '');
  const exit = id ? await withRuntime(probing, socketOf(probing), (cri) => cri.containerExit(id)) : undefined;
  const isRunning = container.state.running && exit?.finishedAt === 0;
  const faults = await Promise.all([findFault(probing, container, exit), isRunning && tryService(probing, container)]);
  const fault = faults.find(Boolean);
  if (!fault) return [isRunning ? healthy('Running') : unclear('kube-proxy has yet to start')];
  const hint = `${hintOfNode(fault.text) ?? fault.hint} ${ANEW}`;
  const found = failing(`Services do not work here: kube-proxy ${steadyCause(fault.text, pod)}`, hint);
  return [fault.isSilence ? await unlessOverloaded(probing, found) : found];
}

interface Fault {
  text: string;
  hint: string;
  isSilence?: boolean;
}

// A new kube-proxy has written its rules within this time.
const SYNCS_WITHIN_MS = 30_000;

/** kube-proxy does not notice for up to an hour that its rules were taken away. */
async function tryService(probing: Probing, { state }: ContainerStatus): Promise<Fault | undefined> {
  if (!(Date.now() - Date.parse(state.running?.startedAt ?? '') > SYNCS_WITHIN_MS)) return undefined;
  const service = await askAsNode(probing, (api, signal) => find<Fields>(api, API_SERVICE_PATH, signal));
  const address = digString(service, 'spec', 'clusterIP');
  if (!address) return undefined;
  const api = clientOf(probing, { server: `https://${joinHostPort(address, 443)}`, insecure: true, direct: true });
  const reach = (signal: AbortSignal): Promise<unknown> =>
    api.call('GET', '/livez', { signal, isText: true }).catch(allow(isReply));
  // Each connection may go to another API server, of which one may be down.
  const { error } = await askForReply(probing, ({ signal }) =>
    Promise.any([reach(signal), reach(signal), reach(signal)]).catch(({ errors }: AggregateError) =>
      Promise.reject(errors[0] as Error),
    ),
  );
  const hint =
    "Look for what has flushed or overrides its rules, such as a firewall's reload, and for a route to that address.";
  return error && { text: `runs, and the Service address ${address} leads nowhere`, hint };
}

/** The rules refuse a connection to a Service that has no endpoint, as just after a restart of the API server. */
const isReply = (error: unknown): boolean =>
  error instanceof ApiError || error instanceof ApiBusy || /was (refused|reset)/.test(messageOf(error));

async function findFault(
  probing: Probing,
  { state, image }: ContainerStatus,
  exit?: ContainerExit,
): Promise<Fault | undefined> {
  const { reason = '', message } = state.waiting ?? {};
  if (/Image/.test(reason))
    return { text: `cannot get its image ${image}`, hint: 'Make it possible to pull that image, or import it.' };
  if (/^CreateContainer/.test(reason)) return { text: `cannot start: ${message}`, hint: FIX };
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
  if (error instanceof TimedOut) return { text: 'does not answer', hint: 'Look at its log.', isSilence: true };
  if (!(error instanceof ApiBusy)) return undefined;
  const lines = await readLogLines(probing, exit, LOG_BYTES);
  const line = findErrorLine(lines.filter((text) => /^E\d{4} /.test(text)));
  return { text: `cannot apply its rules${line ? `: ${line}` : ''}`, hint: FIX };
}
