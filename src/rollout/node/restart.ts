// A node's part in `rollout restart`.
import { runningPod, startsAfter } from '../../control-plane/pods.render.ts';
import { HEARTBEAT, KUBELET_SERVICE, runningId } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Result, Run } from '../../engine/run.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { requireInitSystem } from '../../host/init-system.ts';
import { type Component, isComponent } from '../../manifests/static-pod.render.ts';
import { askForNode } from '../../node/cluster-connection.observe.ts';
import { resource } from '../../registry/kinds.ts';
import { NodebootError } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import type { Rollout } from '../record.ts';
import { restartedWith } from '../task.ts';
import { restartContainerd } from './containerd.ts';
import { kubeletProofs } from './proofs.ts';
import { withTaskSession } from './task-session.ts';

const reason = 'a rollout asks for it';

export const checkRestart = (run: Run, rollout: Rollout, name: string): Promise<Result> =>
  withTaskSession(run, rollout, async ({ host }, { pods }) => {
    const isThere = isComponent(name) ? pods[name] : (await (await requireInitSystem(host)).status(name)).exists;
    const what = isComponent(name) ? 'manifest' : 'service';
    if (!isThere)
      throw new NodebootError('PREFLIGHT_FAILED', `It has no ${what} of ${name}`, 'Leave it out with --selector.');
  });

export const restart = (run: Run, rollout: Rollout, name: string): Promise<Result> =>
  withTaskSession(run, rollout, async (session, subject) => {
    if (name === 'containerd') return restartContainerd(session, subject, reason);
    return session.converge(isComponent(name) ? podRestart(name, subject) : await kubeletRestart(session, subject));
  });

/** A file that was edited may end a component some time after its start, so it is watched as one with custom settings. */
function podRestart(name: Component, { criSocket: socket = DEFAULT_CRI_SOCKET, certificatesDir }: Subject): Resource[] {
  return restartedWith(name)
    .flatMap((component) => runningPod({ component, socket }, certificatesDir, startsAfter(component), true))
    .map((item) => (item.id === runningId(name) ? { ...item, reason } : item));
}

export async function kubeletRestart(run: Run, subject: Subject, needs: string[] = []): Promise<Resource[]> {
  const { identity, nodeName: name = '' } = subject;
  const status = await (await requireInitSystem(run.host)).status('kubelet');
  const before = identity && (await askForNode(run, identity.access, name)).node;
  return [
    resource('service', KUBELET_SERVICE, { state: 'running', status, reason, needs }),
    resource('heartbeat', HEARTBEAT, { name, before, needs: [KUBELET_SERVICE] }),
    ...kubeletProofs(subject, name, before),
  ];
}
