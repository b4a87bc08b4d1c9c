// One numbered state of a cluster's settings. Each is a ConfigMap that only an administrator can read.
import * as z from 'zod/mini';
import { configMap } from '../manifests/config-maps.render.ts';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import { type Api, list } from './api.ts';
import { type ConfigMap, withLabels } from './objects.ts';
import { ADDON_IDS, FILE_SET } from './settings.observe.ts';

/** Who changed the settings. */
export const AUTHOR = z.object({
  /** Such as `init`, `upgrade apply` or `rollout undo`. */
  command: z.string(),
  /** The machine on which it was run. */
  host: z.optional(z.string()),
  /** The config files that it was given. */
  files: z.optional(z.array(z.string())),
  /** A rollout stores in several steps, and may be run again after a failure. All with one request are one revision. */
  request: z.optional(z.string()),
  /** The revision that it went back to. */
  undoTo: z.optional(z.int()),
});
export type Author = z.infer<typeof AUTHOR>;

const REVISION = z.object({
  version: z.literal(1),
  number: z.int(),
  createdAt: z.string(),
  /** Absent if nodeboot found the settings so, as after an edit with kubectl or an upgrade by kubeadm. */
  author: z.optional(AUTHOR),
  /** The ClusterConfiguration, the KubeletConfiguration, the set of files that rollouts have carried, and the add-ons. */
  settings: z.object({
    clusterConfig: z.looseObject({}),
    kubeletConfig: z.looseObject({}),
    files: z.optional(FILE_SET),
    addons: z.optional(ADDON_IDS),
  }),
  /** The newest version of Kubernetes up to here, which has decided the form of what etcd stores. */
  newestVersion: z.string(),
});
export type Revision = z.infer<typeof REVISION>;

const LABEL = 'nodeboot/revision';
const KEY = 'revision.json';
export const REVISIONS_PATH = '/api/v1/namespaces/kube-system/configmaps';
export const revisionName = (number: number): string => `nodeboot-revision-${number}`;

export const revisionObject = (revision: Revision): ApiObject =>
  configMap(
    revisionName(revision.number),
    { [KEY]: `${JSON.stringify(revision, undefined, 2)}\n` },
    { labels: { [LABEL]: String(revision.number) } },
  );

/** Oldest first. */
export async function readRevisions(api: Api, signal: AbortSignal): Promise<Revision[]> {
  const items = await list<ConfigMap>(api, withLabels(REVISIONS_PATH, LABEL), signal);
  return items.map(revisionIn).sort((a, b) => a.number - b.number);
}

function revisionIn({ metadata, data }: ConfigMap): Revision {
  const value = parseJson(data?.[KEY] ?? '');
  if (REVISION.safeParse(value).success) return value as Revision;
  throw unreadableMap(metadata?.name ?? '', value, 'Delete it. The cluster can then not go back to that revision.');
}

/** For a record in a ConfigMap that does not fit version 1 of its format. */
export function unreadableMap(name: string, value: unknown, hint: string): NodebootError {
  const map = `The ConfigMap kube-system/${name}`;
  return Number(dig(value, 'version')) > 1
    ? new NodebootError('STATE_UNREADABLE', `${map} is from a newer nodeboot`, 'Use that newer nodeboot.')
    : new NodebootError('STATE_UNREADABLE', `${map} is damaged`, hint);
}
