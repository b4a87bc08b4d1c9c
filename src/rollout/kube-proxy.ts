import { find } from '../kube/api.ts';
import { objectPath } from '../kube/objects.ts';
import { tagOf } from '../manifests/read-pod.ts';
import { strategicMerge } from '../manifests/strategic-merge.ts';
import { isOlder } from '../manifests/version-label.ts';
import { addonImages } from '../upgrade/addons.render.ts';
import { type ApiObject, systemObject } from '../support/object.ts';
import type { Coordination } from './coordinator/context.ts';
import type { Plan } from './plan/plan.observe.ts';
import { updateObject } from './coordinator/cluster-objects.ts';

/** kube-proxy must not be newer than any API server. So it goes up after the last of them, and down before the first. */
export async function lowerKubeProxy(run: Coordination, { stored, apiServers }: Plan): Promise<void> {
  const { kubernetesVersion } = run.rollout.change;
  if (!kubernetesVersion || !apiServers.some(({ version }) => isOlder(kubernetesVersion, version))) return;
  const path = objectPath(systemObject('apps/v1', 'DaemonSet', 'kube-proxy'));
  await run.call(async (api, signal) => {
    const proxy = await find<ApiObject>(api, path, signal);
    const live = { proxy, coredns: undefined, corefile: undefined };
    const [change] = addonImages({ ...stored.cluster, kubernetesVersion }, live);
    if (!proxy || !change || !isOlder(kubernetesVersion, tagOf(change.from))) return;
    const containers = [{ name: 'kube-proxy', image: change.to }];
    await updateObject(
      { ...run, signal },
      proxy,
      strategicMerge(proxy, { spec: { template: { spec: { containers } } } }) as ApiObject,
    );
  });
}
