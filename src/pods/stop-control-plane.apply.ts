import { askFor } from '../cluster/admin-api.ts';
import type { Run } from '../engine/run.ts';
import { requireInitSystem } from '../host/init-system.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { containersOf } from './await-pod.observe.ts';
import { graceOf, stopContainers } from './stop-pod.apply.ts';

/**
 * A shutdown, and a kubelet of another minor version, end all static pods at once, and the requests that the API server
 * has then fail. So where other API servers can take over, this stops the kubelet, the API server, and only then etcd.
 */
export async function stopControlPlane(run: Run, socket: string): Promise<void> {
  if (serversOf((await askFor<Endpoints>(run, API_ENDPOINTS_PATH))?.answer).length < 2) return;
  run.reporter.step('Stopping this control plane, while the others serve');
  await (await requireInitSystem(run.host)).stop('kubelet');
  for (const component of ['kube-controller-manager', 'kube-scheduler', 'kube-apiserver', 'etcd']) {
    const target = { component, socket };
    await stopContainers(run, socket, await containersOf(run, target), await graceOf(run, target));
  }
}
