import type { AdminResource } from '../cluster/admin-api.ts';
import type { Kind } from '../engine/resource.ts';
import { whileLocked } from '../etcd/disruption-lock.ts';
import { type Cri, CriError, type Sandbox } from '../host/cri/cri.ts';
import { retryOnRuntime } from '../runtime/connection.ts';
import { NO_RUNTIME, detectRunningRuntime } from '../runtime/runtime.observe.ts';
import { readPod } from '../state/pods.observe.ts';

/** All pods of the runtime, for a reset. A runtime that is down is only a warning: broken hosts get reset. */
export interface Sandboxes extends AdminResource {
  /** Detected, unless it is known. */
  socket: string | undefined;
  /** Only the static pod of this component. */
  component?: string;
}

// All pods share it, so that many which can never be removed do not each use it up.
const RUNTIME_WAIT_MS = 10_000;

export const kind: Kind<Sandboxes> = {
  scope: 'host',
  // Most of a pod's removal is waiting for its network to be torn down.
  removesAtOnce: 16,
  // A member of etcd that leaves the cluster takes the lock for that. One that stays a member is stopped for good here.
  async around(run, { resources }, work) {
    const pods = resources.find(({ kind }) => kind === 'sandboxes') as Sandboxes | undefined;
    const leaves = resources.some(({ kind }) => kind === 'etcd-member');
    if (!pods || leaves || !(await readPod(run.host.target, 'etcd'))) return work();
    return whileLocked(run, { isRepair: true, kubeconfig: pods.kubeconfig }, work);
  },
  async remove({ socket, component }: Sandboxes, run) {
    const criSocket = socket ? { value: socket, source: 'given' } : undefined;
    const { facts, findings } = await detectRunningRuntime(run.host, { criSocket });
    const until = performance.now() + RUNTIME_WAIT_MS;
    const attempt = <T>(what: string, call: (cri: Cri) => Promise<T>): Promise<T | false> =>
      retryOnRuntime(run, facts.criSocket.value, until, call).catch((error: unknown) => {
        if (!(error instanceof CriError)) throw error;
        run.reporter.warn(`Cannot ${what}: ${error.message}`, 'LEFT_OVER');
        return false;
      });

    const failure = findings.find(({ check, outcome }) => check === 'CRI' && outcome === 'fail');
    const hint = failure?.message === NO_RUNTIME ? 'If one runs, name it with --cri-socket.' : failure?.hint;
    if (failure) run.reporter.warn(`No pods were stopped: ${failure.message}. ${hint}`, 'LEFT_OVER');
    const sandboxes = (!failure && (await attempt('list the pods', (cri) => cri.listSandboxes()))) || [];
    const isMeant = ({ name, namespace }: Sandbox): boolean =>
      !component || (namespace === 'kube-system' && name.startsWith(`${component}-`));
    return sandboxes.filter(isMeant).map(({ id, name, namespace }) => ({
      action: 'remove-sandbox',
      target: `${namespace}/${name}`,
      perform: () => attempt(`remove the pod ${namespace}/${name}`, (cri) => cri.removeSandbox(id)),
    }));
  },
};
