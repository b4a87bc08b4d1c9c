// What the engine does for every command, so that none of them can forget it.
import { STORED_DATA, runningId } from '../engine/ids.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { requireMounts } from '../node/required-mounts.apply.ts';
import type { StaticPod } from '../pods/static-pod.kind.ts';
import { DATA_FILE, KUBELET_CONFIG } from '../support/paths.ts';

const SIGNS = [manifestPath('etcd'), manifestPath('kube-apiserver'), DATA_FILE];

const isControlPlane = async ({ host }: Run): Promise<boolean> =>
  (await Promise.all(SIGNS.map((path) => host.target.lstat(path)))).some(Boolean);

export async function guardsFor(resources: Resource[], run: Run): Promise<Resource[]> {
  const has = (...kinds: string[]): boolean => resources.some(({ kind }) => kinds.includes(kind));
  const ids = resources.map(({ id }) => id);
  const mayStartPods = has('service', 'running-pod') || SIGNS.some((path) => ids.includes(path));
  // A worker may have static pods too.
  const hasComponent = resources.some(
    ({ kind, id }) => kind === 'static-pod' && COMPONENTS.map(manifestPath).includes(id),
  );
  if (!hasComponent && !(mayStartPods && (await isControlPlane(run)))) return [];
  const guard = { kind: 'stored-data', id: STORED_DATA, isRestore: has('etcd-restore') };
  // It needs all the others, so that it compares last and sees every file as it will be.
  const guards: Resource[] = [{ ...guard, needs: ids }];
  const apiServer = resources.find(({ kind, id }) => kind === 'static-pod' && id === manifestPath('kube-apiserver'));
  if (!apiServer || !(await run.host.initSystem())) return guards;
  const { id, socket, founds } = apiServer as StaticPod;
  const needs = ids.filter((other) => other === id || other === runningId('kube-apiserver'));
  const kept = { kind: 'kept-encryption', id: 'kept-encryption', socket, needs };
  const vacant = { kind: 'vacant-endpoint', id: 'vacant-endpoint', node: founds?.node };
  return [...guards, kept, ...(founds?.node.cluster.controlPlaneEndpoint ? [vacant] : [])];
}

export async function afterRun(run: Run): Promise<void> {
  if (!(await run.host.target.lstat(KUBELET_CONFIG))) return;
  await ((await isControlPlane(run)) ? (await import('./data-record.apply.ts')).recordData(run) : requireMounts(run));
}
