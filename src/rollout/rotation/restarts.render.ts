import { runningPod, startsAfter } from '../../control-plane/pods.render.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Subject } from '../../health/subject.observe.ts';
import type { Component } from '../../manifests/static-pod.render.ts';
import { DEFAULT_CRI_SOCKET } from '../../support/paths.ts';

/** Restarts those of the components that this host has, once `needs` are met. */
export const podRestarts = (components: readonly Component[], subject: Subject, needs: string[]): Resource[] =>
  components
    .filter((component) => subject.pods[component])
    .flatMap((component) =>
      runningPod({ component, socket: subject.criSocket ?? DEFAULT_CRI_SOCKET }, subject.certificatesDir, [
        ...needs,
        ...startsAfter(component),
      ]),
    )
    .map((item) => (item.kind === 'running-pod' ? { ...item, reason: 'its keys have changed' } : item));

/**
 * A controller manager that outlives several restarts of its API server waits ever longer before it watches again. It
 * then misses the nodes' heartbeats, and marks every Node and pod as not ready. So it starts afresh each time.
 */
export const apiServerRestart = (subject: Subject, needs: string[]): Resource[] =>
  podRestarts(['kube-apiserver', 'kube-controller-manager'], subject, needs);
