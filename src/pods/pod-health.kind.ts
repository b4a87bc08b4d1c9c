import { askCluster, askFor, listSystemPods } from '../cluster/admin-api.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { Container } from '../host/cri/cri.ts';
import { type Api, find } from '../kube/api.ts';
import { type Lease, leasePath } from '../kube/objects.ts';
import { probeOfPod } from '../manifests/read-pod.ts';
import { withRuntime } from '../runtime/connection.ts';
import { adminClient } from '../state/admin.ts';
import { readPod } from '../state/pods.observe.ts';
import { explainTimeout, sleep } from '../support/waiting.ts';
import {
  type PodTarget,
  REPLACED_WITHIN_MS,
  awaitPod,
  containersAfter,
  containersOf,
  isRunning,
  probeClient,
} from './await-pod.observe.ts';
import { explainExit } from './logs.observe.ts';
import { proveNewerEtcd } from './newer-etcd.apply.ts';
import { startOf } from './running-pod.kind.ts';

/** Proof that a static pod would pass its liveness probe. It needs the pod to be running. */
export interface PodHealth extends Resource, PodTarget {
  /** It has settings of the user's. A bad one may crash it after its probe has passed, so it is watched for longer. */
  isCustom?: boolean;
  /** It is checked again if the run has started a kubelet that is, or may be, of another minor version. */
  followsKubelet?: keyof typeof KUBELET_REPLACES_WITHIN_MS;
}

const STAYS_MS = 3000;
/** A kubelet that leaves the pods as they are costs the whole of this wait. */
const KUBELET_REPLACES_WITHIN_MS = { 'other-minor': REPLACED_WITHIN_MS, unknown: 15_000 };
/** A controller manager has had the lease of its predecessor, and has started its controllers, within this time. */
const CONTROLLERS_START_WITHIN_MS = 45_000;

export const kind: Kind<PodHealth> = {
  scope: 'host',
  async verify(pod, step) {
    const kubelet = step.outputs.get(KUBELET_SERVICE) as { since: number } | undefined;
    const start = pod.followsKubelet
      ? kubelet && { since: kubelet.since, replacedWithinMs: KUBELET_REPLACES_WITHIN_MS[pod.followsKubelet] }
      : startOf(pod, step);
    if (!start) return;
    if (pod.component === 'etcd') await proveNewerEtcd(step);
    for (let isProved = false; !isProved;) {
      await awaitPod(step, pod, 'healthy', start);
      const isElected = pod.component === 'kube-controller-manager' || pod.component === 'kube-scheduler';
      if (isElected && start.replacedWithinMs > 0) await releaseLease(step, pod);
      const containers = pod.isCustom ? await containersAfter(step, pod, start) : [];
      const latest = containers
        .filter(({ createdAt }) => createdAt >= start.since)
        .sort((a, b) => b.createdAt - a.createdAt)[0];
      const unproved = `${pod.component} was running, but had not shown that it stays up`;
      isProved = !latest || (await staysUp(step, pod, latest).catch(explainTimeout('CONTROL_PLANE_FAILED', unproved)));
    }
  },
};

/** Rejects with its last error if it exits. False if it was stopped or lost its lease, so that its successor must be checked. */
async function staysUp(run: Run, pod: PodTarget, container: Container): Promise<boolean> {
  const began = Date.now();
  const isManager = pod.component === 'kube-controller-manager';
  if (isManager) run.reporter.step(`Waiting for ${pod.component} to start its controllers`);
  for (let hasStarted = !isManager; ; await sleep(250, run.signal)) {
    const isOver = Date.now() - began >= (hasStarted ? STAYS_MS : CONTROLLERS_START_WITHIN_MS);
    if (!(await containersOf(run, pod)).some((item) => item.id === container.id && isRunning(item))) break;
    if (isOver) return true;
    hasStarted ||= await hasStartedControllers(run);
  }
  const failure = await withRuntime(run, pod.socket, (cri) =>
    explainExit(run, cri, container, { count: 1, wasHealthy: true }),
  );
  return failure ? Promise.reject(failure) : false;
}

/** Each controller adds a check of its own. A manager that stands by for another host's starts none. */
async function hasStartedControllers(run: Run): Promise<boolean> {
  const probe = probeOfPod(await readPod(run.host.target, 'kube-controller-manager'));
  if (!probe) return true;
  const checks = await askCluster(run, probeClient(run, probe.server, true), (api, signal) =>
    api.call<string>('GET', '/healthz?verbose', { signal, isText: true }),
  );
  if (checks?.answer.includes('-controller ')) return true;
  const lease = (await askFor<Lease>(run, leasePath('kube-controller-manager', 'kube-system')))?.answer;
  return !!lease?.spec?.holderIdentity && !isHeldHere(run, lease);
}

// A leader renews every 2 s.
const SILENT_MS = 3000;

const isHeldHere = ({ host }: Run, lease: Lease | undefined): boolean =>
  lease?.spec?.holderIdentity?.startsWith(`${host.system.hostname()}_`) ?? false;

/**
 * Frees the lease of a component's stopped predecessor, which it would otherwise wait 15 s for.
 * A holder is known only by its hostname, which another control plane may share, and a leader works on for 10 s without a
 * renewal. So the lease is freed only where no other node has that component, and only if nobody renews it meanwhile.
 */
async function releaseLease(run: Run, target: PodTarget): Promise<void> {
  const path = leasePath(target.component, 'kube-system');
  const since = (await containersOf(run, target)).find(isRunning)?.createdAt ?? 0;
  const release = async (api: Api, signal: AbortSignal): Promise<void> => {
    const lease = await find<Lease>(api, path, signal);
    const renewedAt = Date.parse(lease?.spec?.renewTime ?? '');
    if (!isHeldHere(run, lease) || !(renewedAt < since)) return;
    const pods = await listSystemPods(api, `component=${target.component}`, signal);
    if (new Set(pods.map(({ spec }) => spec?.nodeName)).size > 1) return;
    await sleep(Math.max(0, renewedAt + SILENT_MS - Date.now()), signal);
    const body = { metadata: { resourceVersion: lease?.metadata?.resourceVersion }, spec: { holderIdentity: '' } };
    await api.call('PATCH', path, { body, signal });
  };
  await askCluster(run, adminClient(run), release, 2 * SILENT_MS);
}
