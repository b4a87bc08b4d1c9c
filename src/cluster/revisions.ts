// The history of a cluster's settings. They are written as API objects, so no command can change them and leave it out.
import { isDeepStrictEqual } from 'node:util';
import type { Around } from '../engine/resource.ts';
import { type Api, find, retryOnStatus } from '../kube/api.ts';
import { deleteAt } from '../kube/objects.apply.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import {
  type Author,
  type Revision,
  REVISIONS_PATH,
  readRevisions,
  revisionName,
  revisionObject,
} from '../kube/revision.ts';
import { attachmentsIn } from '../kube/settings.observe.ts';
import { CLUSTER_SETTINGS, KUBELET_SETTINGS } from '../manifests/config-maps.render.ts';
import { isOlder } from '../manifests/version-label.ts';
import { adminClient } from '../state/admin.ts';
import { digString } from '../support/data.ts';
import { formatTime } from '../support/duration.ts';
import { type Waiting, retry } from '../support/waiting.ts';
import { parseYamlFields } from '../support/yaml.ts';
import type { AdminResource } from './admin-api.ts';

const KEPT = 20;

/** Records the settings as a plan finds them, unless they are the last revision, and again if it changes them. */
export const withRevision: Around = async (run, { resources, view }, work) => {
  const settings: AdminResource[] = resources.filter(({ id }) => [CLUSTER_SETTINGS, KUBELET_SETTINGS].includes(id));
  if (!settings[0]) return work();
  const api = await adminClient(run, settings[0].kubeconfig);
  await recordRevision(api, run);
  const value = await work();
  if (settings.every(({ id }) => view.changesOf(id).length === 0)) return value;
  await recordRevision(api, run, { command: 'nodeboot', host: run.host.system.hostname(), ...run.author });
  return value;
};

/** The revisions, oldest first. Settings that differ from the last stored one count as one more, which is `unrecorded`. */
export async function readHistory(
  api: Api,
  signal: AbortSignal,
): Promise<{ revisions: Revision[]; unrecorded?: Revision }> {
  const read = (name: string): Promise<ConfigMap | undefined> => find(api, configMapPath('kube-system', name), signal);
  const map = await read('kubeadm-config');
  const clusterConfig = parseYamlFields(map?.data?.ClusterConfiguration ?? '');
  const kubeletConfig = clusterConfig && parseYamlFields((await read('kubelet-config'))?.data?.kubelet ?? '');
  if (!clusterConfig || !kubeletConfig) return { revisions: [] };

  const revisions = await readRevisions(api, signal);
  const settings = { clusterConfig, kubeletConfig, ...attachmentsIn(map) };
  const last = revisions.at(-1);
  if (isDeepStrictEqual(last?.settings, settings)) return { revisions };
  const version = digString(clusterConfig, 'kubernetesVersion') ?? '';
  const unrecorded: Revision = {
    version: 1,
    number: (last?.number ?? 0) + 1,
    createdAt: formatTime(Date.now()),
    settings,
    newestVersion: last && isOlder(version, last.newestVersion) ? last.newestVersion : version,
  };
  return { revisions: [...revisions, unrecorded], unrecorded };
}

/** Makes the present settings a revision, unless they are one. Gives its number. */
export function recordRevision(api: Api, waiting: Waiting, author?: Author): Promise<number | undefined> {
  const { signal } = waiting;
  const pathOf = ({ number }: Revision): string => `${REVISIONS_PATH}/${revisionName(number)}`;
  return retry(waiting, async () => {
    const { revisions, unrecorded } = await readHistory(api, signal);
    if (!unrecorded) return revisions.at(-1)?.number;
    const before = revisions.at(-2);
    const continued = author?.request !== undefined && before?.author?.request === author.request ? before : undefined;
    const revision = { ...unrecorded, author, number: (continued ?? unrecorded).number };
    const [method, path] = continued ? (['PATCH', pathOf(continued)] as const) : (['POST', REVISIONS_PATH] as const);
    // Another writer may have taken the number.
    await api.call(method, path, { body: revisionObject(revision), signal }).catch(retryOnStatus([409]));
    for (const old of continued ? [] : revisions.slice(0, -KEPT)) await deleteAt(api, pathOf(old), signal);
    return revision.number;
  });
}
