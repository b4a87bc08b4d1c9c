// The cluster's own objects that a rollout changes.
import { find } from '../../kube/api.ts';
import { type ConfigMap, configMapPath, objectPath } from '../../kube/objects.ts';
import { configMap } from '../../manifests/config-maps.render.ts';
import { tagOf } from '../../manifests/read-pod.ts';
import { strategicMerge } from '../../manifests/strategic-merge.ts';
import { isOlder } from '../../manifests/version-label.ts';
import { type ApiObject, systemObject } from '../../support/object.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { addonImages } from '../../upgrade/addons.render.ts';
import type { SettingsMap } from '../stored-settings.ts';
import type { Coordinator } from './context.ts';
import { updateObject } from './write.ts';

/** Changes the ConfigMap as it is now, so that an edit since the rollout began is kept. */
export function storeSettings(run: Coordinator, map: SettingsMap): Promise<void> {
  return run.call(async (api, signal) => {
    const { data } = await api.call<ConfigMap>('GET', configMapPath('kube-system', map.name), { signal });
    const text = data?.[map.key] ?? '';
    const after = map.after(run.rollout.change, parseYamlFields(text) ?? {});
    const objectOf = (value: string): ApiObject => configMap(map.name, { [map.key]: value });
    await updateObject({ ...run, signal }, objectOf(text), objectOf(after));
  });
}

/** kube-proxy must not be newer than any API server. So it goes up after the last of them, and down before the first. */
export async function lowerKubeProxy(run: Coordinator): Promise<unknown> {
  const { stored, apiServers } = run.plan;
  const { kubernetesVersion } = run.rollout.change;
  if (!kubernetesVersion || !apiServers.some(({ version }) => isOlder(kubernetesVersion, version))) return;
  const path = objectPath(systemObject('apps/v1', 'DaemonSet', 'kube-proxy'));
  await run.call(async (api, signal) => {
    const proxy = await find<ApiObject>(api, path, signal);
    const live = { proxy, coredns: undefined, corefile: undefined };
    const [change] = addonImages({ ...stored.cluster, kubernetesVersion }, live);
    if (!proxy || !change || !isOlder(kubernetesVersion, tagOf(change.from))) return;
    const containers = [{ name: 'kube-proxy', image: change.to }];
    const lowered = strategicMerge(proxy, { spec: { template: { spec: { containers } } } }) as ApiObject;
    await updateObject({ ...run, signal }, proxy, lowered);
  });
}
