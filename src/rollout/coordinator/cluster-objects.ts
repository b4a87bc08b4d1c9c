// What a rollout writes to the cluster goes through the engine, which records the revision.
import { type ConfigMap, configMapPath } from '../../kube/objects.ts';
import { plainMode } from '../../config/mode.ts';
import { configMap } from '../../manifests/config-maps.render.ts';
import { applyAside } from '../../engine/session.ts';
import { RESOURCE_KINDS, resource } from '../../registry/kinds.ts';
import { authorOf } from '../record.ts';
import { type ApiObject, objectName } from '../../support/object.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import type { Coordination } from './context.ts';
import type { SettingsMap } from '../stored-settings.ts';

/** Over the map as it is now, so that an edit since the rollout began is kept. */
export function storeSettings(run: Coordination, map: SettingsMap): Promise<void> {
  return run.call(async (api, signal) => {
    const { data } = await api.call<ConfigMap>('GET', configMapPath('kube-system', map.name), { signal });
    const text = data?.[map.key] ?? '';
    const after = map.after(run.rollout.change, parseYamlFields(text) ?? {});
    await updateObject(
      { ...run, signal },
      configMap(map.name, { [map.key]: text }),
      configMap(map.name, { [map.key]: after }),
    );
  });
}

/** Makes in the cluster the change from one form of an object to another. */
export function updateObject(run: Coordination, from: ApiObject, object: ApiObject): Promise<unknown> {
  const update = resource('api-object', objectName(object), { kubeconfig: run.kubeconfig, from, object });
  return applyAside({ ...run, author: authorOf(run.rollout) }, RESOURCE_KINDS, plainMode('rollout', []), [update]);
}
