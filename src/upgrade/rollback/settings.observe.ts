import { isDeepStrictEqual } from 'node:util';
import { fetchClusterSettings } from '../../kube/settings.observe.ts';
import { asStored } from '../../config/stored.ts';
import { CLUSTER_SETTINGS, KUBELET_SETTINGS } from '../../manifests/config-maps.render.ts';
import { textAt } from '../../engine/files.ts';
import type { Contents } from '../../engine/generations.ts';
import type { Restoration } from './rollback.render.ts';
import { askCluster } from '../../cluster/admin-api.ts';
import type { Run } from '../../engine/run.ts';
import { nodeClient } from '../../state/identity.ts';
import { dig, parseJson } from '../../support/data.ts';
import { type Finding, warn } from '../../support/findings.ts';
import { CONTROL_PLANE_FILE, STATE_FILE } from '../../support/paths.ts';
import { silentReporter } from '../../support/reporter.ts';
import { clusterOfStored } from '../../control-plane/existing.observe.ts';

/** Warns if the node goes back to settings that the cluster has not, and the change did not store those itself. */
export async function checkStoredSettings(run: Run, { files }: Restoration, changes: Contents[]): Promise<Finding[]> {
  const earlier = (path: string, ...field: string[]): unknown => dig(parseJson(textAt(files, path) ?? ''), ...field);
  const present = async (path: string, ...field: string[]): Promise<unknown> =>
    dig(parseJson((await run.host.target.read(path)) ?? ''), ...field);
  const takenBack = changes.flatMap(({ resources = [] }) => resources.map(({ id }) => id));
  const goesBack = async (map: string, path: string, ...field: string[]): Promise<boolean> =>
    !takenBack.includes(map) &&
    !!earlier(path, ...field) &&
    !isDeepStrictEqual(earlier(path, ...field), await present(path, ...field));
  const ofKubelet = await goesBack(KUBELET_SETTINGS, STATE_FILE, 'baseConfig');
  const ofCluster = await goesBack(CLUSTER_SETTINGS, CONTROL_PLANE_FILE, 'cluster');
  const ofVersion = await goesBack(CLUSTER_SETTINGS, STATE_FILE, 'clusterConfig', 'kubernetesVersion');
  if (!ofKubelet && !ofCluster && !ofVersion) return [];

  const asked = await askCluster(run, nodeClient(run), (api, signal) =>
    fetchClusterSettings(api, { signal, reporter: silentReporter }),
  );
  const { kubeletConfig, clusterConfig } = asked?.answer ?? {};
  const cluster = clusterConfig && asStored(clusterOfStored(clusterConfig));
  const isAhead =
    (ofKubelet && !isDeepStrictEqual(kubeletConfig, earlier(STATE_FILE, 'baseConfig'))) ||
    (ofCluster && !isDeepStrictEqual(cluster, earlier(CONTROL_PLANE_FILE, 'cluster'))) ||
    (ofVersion && dig(cluster, 'kubernetesVersion') !== earlier(STATE_FILE, 'clusterConfig', 'kubernetesVersion'));
  const message = `The cluster ${asked ? 'still has' : 'may still have'} the newer settings, which the next join, upgrade or rollout brings to a node`;
  return isAhead ? [warn('ClusterSettings', message, "'nodeboot rollout undo' takes the whole cluster back.")] : [];
}
