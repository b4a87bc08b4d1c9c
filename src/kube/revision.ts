// One numbered state of a cluster's settings. Each is a ConfigMap that only an administrator can read.
import * as z from 'zod/mini';
import { dig, parseJson } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { ApiObject } from '../support/object.ts';
import type { Api } from './api.ts';
import type { ConfigMap } from './objects.ts';
import type { ClusterSettings } from './settings.observe.ts';

/** Who changed the settings. */
export interface Author {
  /** Such as `init`, `upgrade apply` or `rollout undo`. */
  command: string;
  /** The machine on which it was run. */
  host?: string;
  /** The config files that it was given. */
  files?: string[];
  /** A rollout stores in several steps, and may be run again after a failure. All with one request are one revision. */
  request?: string;
  /** The revision that it went back to. */
  undoTo?: number;
}

export interface Revision {
  version: 1;
  number: number;
  createdAt: string;
  /** Absent if nodeboot found the settings so, as after an edit with kubectl or an upgrade by kubeadm. */
  author?: Author;
  /** The ClusterConfiguration and the KubeletConfiguration. */
  settings: ClusterSettings;
  /** The newest version of Kubernetes up to here, which has decided the form of what etcd stores. */
  newestVersion: string;
}

const LABEL = 'nodeboot/revision';
const KEY = 'revision.json';
export const REVISIONS_PATH = '/api/v1/namespaces/kube-system/configmaps';
export const revisionName = (number: number): string => `nodeboot-revision-${number}`;

export const revisionObject = (revision: Revision): ApiObject => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: {
    name: revisionName(revision.number),
    namespace: 'kube-system',
    labels: { [LABEL]: String(revision.number) },
  },
  data: { [KEY]: `${JSON.stringify(revision, undefined, 2)}\n` },
});

/** Oldest first. */
export async function readRevisions(api: Api, signal: AbortSignal): Promise<Revision[]> {
  const path = `${REVISIONS_PATH}?labelSelector=${encodeURIComponent(LABEL)}`;
  const { items = [] } = await api.call<{ items?: ConfigMap[] }>('GET', path, { signal, isList: true });
  return items.map(revisionIn).sort((a, b) => a.number - b.number);
}

export const authorSchema = (): z.ZodMiniType =>
  z.object({
    command: z.string(),
    host: z.optional(z.string()),
    files: z.optional(z.array(z.string())),
    request: z.optional(z.string()),
    undoTo: z.optional(z.int()),
  });

function revisionIn({ metadata, data }: ConfigMap): Revision {
  const value = parseJson(data?.[KEY] ?? '');
  const schema = z.object({
    version: z.literal(1),
    number: z.int(),
    createdAt: z.string(),
    author: z.optional(authorSchema()),
    settings: z.object({ clusterConfig: z.looseObject({}), kubeletConfig: z.looseObject({}) }),
    newestVersion: z.string(),
  });
  if (schema.safeParse(value).success) return value as Revision;
  throw unreadableMap(metadata?.name ?? '', value, 'Delete it. The cluster can then not go back to that revision.');
}

/** For a record in a ConfigMap that does not fit version 1 of its format. */
export function unreadableMap(name: string, value: unknown, hint: string): NodebootError {
  const map = `The ConfigMap kube-system/${name}`;
  return Number(dig(value, 'version')) > 1
    ? new NodebootError('STATE_UNREADABLE', `${map} is from a newer nodeboot`, 'Use that newer nodeboot.')
    : new NodebootError('STATE_UNREADABLE', `${map} is damaged`, hint);
}
