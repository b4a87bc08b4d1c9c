// Every change that the coordinator makes goes through the engine, from here.
import { plainMode } from '../../config/mode.ts';
import { perform } from '../../engine/actions.ts';
import type { Run } from '../../engine/run.ts';
import { applyAside } from '../../engine/session.ts';
import { find, hasStatus } from '../../kube/api.ts';
import { type ConfigMap, collectionPath, configMapPath, objectPath } from '../../kube/objects.ts';
import { configMap } from '../../manifests/config-maps.render.ts';
import { tagOf } from '../../manifests/read-pod.ts';
import { isOlder } from '../../manifests/version-label.ts';
import { RESOURCE_KINDS, resource } from '../../registry/kinds.ts';
import { type ApiObject, objectName, systemObject } from '../../support/object.ts';
import { parseYamlFields } from '../../support/yaml.ts';
import { addonImages, withImage } from '../../upgrade/addons.render.ts';
import type { Caller, Calls } from '../api-retry.ts';
import { ROLLOUT_PATH, ROLLOUT_TARGET, type Rollout, authorOf, readRollout, rolloutObject } from '../record.ts';
import type { SettingsMap } from '../stored-settings.ts';
import type { Coordinator } from './context.ts';
import type { NodeStep } from './node.apply.ts';

/** The coordinator runs inside one action of its command, which a dry run does not perform. */
export const COORDINATOR_MODE = plainMode('rollout', []);

type Writer = Run & { call: Caller };

/** Makes one write as an action that no result lists. A step that reads and writes back starts again on a conflict. */
export async function write<T>(run: Writer, action: string, target: string, step: Calls<T>): Promise<T> {
  const attempt: Calls<T> = (api, signal) =>
    step(api, signal).catch((error: Error) => (hasStatus(error, 409) ? attempt(api, signal) : Promise.reject(error)));
  const [output] = await perform(run, COORDINATOR_MODE, [
    { action, target, hidden: true, perform: () => run.call(attempt) },
  ]);
  return output as T;
}

/** Also puts the reply into the cache of Nodes, since the watch may lag behind it. */
export async function writeNode(run: Coordinator, action: string, name: string, step: NodeStep): Promise<void> {
  run.nodes.set(name, await write(run, action, `node/${name}`, (api, signal) => step(api, name, signal)));
}

/** Writes what `next` makes of the present record, unless that is undefined. Gives the record as it then is. */
export function updateRecord(
  run: Writer,
  next: (current: Rollout | undefined) => Rollout | undefined,
): Promise<Rollout | undefined> {
  return write(run, 'update', ROLLOUT_TARGET, async (api, signal) => {
    const current = await readRollout(api, signal);
    const rollout = next(current?.rollout);
    if (!rollout) return current?.rollout;
    const body = rolloutObject({ rollout, resourceVersion: current?.resourceVersion });
    await api.call(current ? 'PUT' : 'POST', current ? ROLLOUT_PATH : collectionPath(body), { body, signal });
    return rollout;
  });
}

/** Applies the difference between two forms of an object to the cluster. The engine records the revision. */
async function updateObject(run: Coordinator, from: ApiObject, object: ApiObject): Promise<void> {
  const update = resource('api-object', objectName(object), { kubeconfig: run.kubeconfig, from, object });
  await applyAside({ ...run, author: authorOf(run.rollout) }, RESOURCE_KINDS, COORDINATOR_MODE, [update]);
}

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
    await updateObject({ ...run, signal }, proxy, withImage(proxy, change.to));
  });
}
