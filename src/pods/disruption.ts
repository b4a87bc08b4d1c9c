// What a plan would stop of a control plane. The kinds that stop a pod hold the cluster's one lock while they do.
// A static pod that is no component needs neither that lock nor etcd's quorum.
import type { AdminResource } from '../cluster/admin-api.ts';
import { KUBELET_SERVICE } from '../engine/ids.ts';
import type { Applying, Around, JournalEntry, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import { isOutdated } from '../host/system.ts';
import { COMPONENTS, isComponent, manifestPath } from '../manifests/static-pod.render.ts';

/** A resource whose restart goes on though a member of etcd is down, as its certificates are about to expire. */
export interface Urgency {
  isUrgent?: boolean;
}

export const withDisruptionLock: Around = async (run, plan, work) => {
  const { resources, view, resumed } = plan;
  const entriesOf = (entries: JournalEntry[]): JournalEntry[] =>
    entries.filter(({ kind, target }) => kind === 'static-pod' && isComponent(target));
  const planned = entriesOf(resources.flatMap(({ id }) => view.changesOf(id)).flatMap(({ entries = [] }) => entries));
  const ofKilled = entriesOf(resumed?.entries ?? []);
  const running = [...planned, ...ofKilled].filter(({ wasRunning }) => wasRunning).map(({ target }) => target);
  const stopped = (await replacesAllPods(run, plan)) ? [...COMPONENTS] : running;
  if (stopped.length === 0) return work();

  const touched = [...stopped, ...planned.map(({ target }) => target)];
  const disruption = {
    stopsEtcd: stopped.includes('etcd'),
    isRepair: ofKilled.length > 0 || touched.includes('kube-apiserver') || touched.includes('etcd'),
    isUrgent: resources.some((resource: Resource & Urgency) => resource.isUrgent),
    kubeconfig: resources.map(({ kubeconfig }: AdminResource) => kubeconfig).find(Boolean),
  };
  return (await import('../etcd/disruption-lock.ts')).whileLocked(run, disruption, work);
};

/** A kubelet of another minor version replaces every static pod as it starts. */
async function replacesAllPods({ host }: Run, { resources, view }: Applying): Promise<boolean> {
  const service = resources.find(({ id }) => id === KUBELET_SERVICE) as { status?: ServiceStatus } | undefined;
  const pid = view.changesOf(KUBELET_SERVICE).some(({ action }) => action === 'restart') && service?.status?.pid;
  if (!pid || !(await host.target.stat(manifestPath('kube-apiserver')))) return false;
  const running = await host.system.process(pid);
  return running !== undefined && (!!view.planned(running.args[0] ?? '') || (await isOutdated(host.files, running)));
}

/** Whether this host is a control plane whose kubelet, once it is restarted, is of another minor version than this process. */
export async function changesMinorOnControlPlane({ host }: Run, pid: number): Promise<boolean> {
  const running = (await host.target.stat(manifestPath('kube-apiserver'))) && (await host.system.process(pid));
  if (!running || !(await isOutdated(host.files, running))) return false;
  const ask = async (program: string): Promise<string | undefined> =>
    /v1\.\d+/.exec((await host.exec.run(program, ['--version'])).stdout)?.[0];
  const [from, to] = await Promise.all([`/proc/${pid}/exe`, running.args[0]!].map(ask));
  return from !== to;
}
