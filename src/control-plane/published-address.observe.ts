// The objects that tell kube-proxy and joining nodes where the cluster is.
import type { Resource } from '../engine/resource.ts';
import { type Api, find } from '../kube/api.ts';
import { objectPath } from '../kube/objects.ts';
import { configMap } from '../manifests/config-maps.render.ts';
import { loadKubeconfig, replaceServer } from '../pki/kubeconfig.ts';
import { resource } from '../registry/kinds.ts';
import { digString } from '../support/data.ts';
import { type ApiObject, objectName, systemObject } from '../support/object.ts';

// cluster-info changes last, so a run that is cut short leaves a sign of what it has not done.
const KUBECONFIGS = [
  { name: 'kube-proxy', namespace: 'kube-system', key: 'kubeconfig.conf' },
  { name: 'cluster-info', namespace: 'kube-public', key: 'kubeconfig' },
];

/** `serverAfter` is given the server that each object names. Nothing else in them changes. */
export async function planPublishedAddress(
  api: Api,
  serverAfter: (server: string) => string | Promise<string>,
  signal: AbortSignal,
  kubeconfig?: string,
): Promise<Resource[]> {
  const updates: { from: ApiObject; object: ApiObject }[] = [];
  for (const { name, namespace, key } of KUBECONFIGS) {
    const mapWith = (text: string): ApiObject => configMap(name, { [key]: text }, { namespace });
    const text = digString(await find(api, objectPath(mapWith('')), signal), 'data', key) ?? '';
    const { server } = (await loadKubeconfig(text, '/').catch(() => undefined)) ?? {};
    const next = server && (await serverAfter(server));
    if (!next || next === server) continue;
    updates.push({ from: mapWith(text), object: mapWith(replaceServer(text, [server], next)) });
    if (name === 'kube-proxy') updates.push({ from: proxyAt(undefined), object: proxyAt(next) });
  }
  return updates.map((update, index) => {
    const needs = updates.slice(0, index).map(({ object }) => objectName(object));
    return resource('api-object', objectName(update.object), { ...update, kubeconfig, needs });
  });
}

/** kube-proxy reads its kubeconfig only as it starts, and a new annotation has its pods replaced. */
const proxyAt = (server: string | undefined): ApiObject =>
  systemObject('apps/v1', 'DaemonSet', 'kube-proxy', {
    spec: { template: { metadata: { annotations: server ? { 'nodeboot/api-server': server } : {} } } },
  });

/** For a cluster that is at a new address, of which its nodes cannot hear. */
export const followHint = (server: string): string =>
  `run each other node's join command again, with ${new URL(server).host} as its address. It needs no token`;
