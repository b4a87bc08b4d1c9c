import { type AdminResource, askCluster, askFor } from '../cluster/admin-api.ts';
import type { Change, Kind } from '../engine/resource.ts';
import { type Api, find } from '../kube/api.ts';
import { objectPath } from '../kube/objects.ts';
import { tagOfMirrorPod, tagOfPod } from '../manifests/read-pod.ts';
import { adminClient } from '../state/admin.ts';
import { readPod } from '../state/pods.observe.ts';
import { type Fields, digString } from '../support/data.ts';
import { systemObject } from '../support/object.ts';
import { sleep } from '../support/waiting.ts';

/**
 * A component's pod in the API shows the version that runs, since other control planes go by that. A kubelet that could
 * not replace it during an outage tries again only after a minute, but makes a missing one at once.
 */
export interface MirrorPod extends AdminResource {
  component: string;
  nodeName: string;
}

const RETURNS_WITHIN_MS = 5000;

const pathOf = ({ component, nodeName }: MirrorPod): string =>
  objectPath(systemObject('v1', 'Pod', `${component}-${nodeName}`));

export const kind: Kind<MirrorPod, Change & { uid?: string }> = {
  scope: 'cluster',
  async compare(mirror, view) {
    const tag = tagOfPod(await readPod(view.host.target, mirror.component));
    const shown = tag && (await askFor<Fields>(view, pathOf(mirror), mirror.kubeconfig))?.answer;
    if (!shown || tagOfMirrorPod(shown, mirror.component) === tag) return [];
    return [{ action: 'delete', target: mirror.id, hidden: true, uid: digString(shown, 'metadata', 'uid') }];
  },
  // A failure is no reason to stop: the kubelet gets there by itself.
  async apply(mirror, [change], step) {
    const body = { gracePeriodSeconds: 0, preconditions: { uid: change?.uid } };
    const replace = async (api: Api, signal: AbortSignal): Promise<void> => {
      await api.call('DELETE', pathOf(mirror), { body, signal });
      while (!(await find(api, pathOf(mirror), signal))) await sleep(100, signal);
    };
    await askCluster(step, adminClient(step, mirror.kubeconfig), replace, RETURNS_WITHIN_MS);
  },
};
