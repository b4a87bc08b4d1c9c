// The cluster's one rollout. Only an administrator can write it, and every node can read it.
import * as z from 'zod/mini';
import { type Api, find } from '../kube/api.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import { type Author, authorSchema, unreadableMap } from '../kube/revision.ts';
import { configMap } from '../manifests/config-maps.render.ts';
import { NODES, readAccess } from '../manifests/rbac.render.ts';
import { parseJson } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';
import type { Change } from '../upgrade/settings-change.ts';

/** How a rollout goes. A command that resumes it may say otherwise. */
export interface Pace {
  /** A number of workers, or a share of them such as `10%`. */
  maxUnavailable: string;
  /** For each step of each node: its checks and downloads, its drain, and its change. */
  timeoutMs: number;
  ignoredChecks: string[];
  skipDrain: boolean;
  deleteEmptyDirData: boolean;
  /** Also evict pods that have no controller. */
  force?: boolean;
}

export interface Failure {
  nodeName?: string;
  code: string;
  message: string;
  hint: string;
}

export interface Rollout {
  version: 1;
  id: string;
  /** A digest of what was asked for, by which the same command knows it. */
  request: string;
  phase: 'running' | 'done' | 'failed' | 'aborted';
  startedAt: string;
  change: Change;
  selector?: string;
  pace: Pace;
  failure?: Failure;
  author?: Author;
  /** The revision of the cluster's settings when it began. */
  revision?: number;
}

export const ROLLOUT_NAME = 'nodeboot-rollout';
export const ROLLOUT_PATH = configMapPath('kube-system', ROLLOUT_NAME);
const KEY = 'rollout.json';

export function rolloutSchema(): z.ZodMiniType {
  const fields = z.optional(z.looseObject({}));
  const flag = z.optional(z.boolean());
  // It becomes part of a URL and of a path.
  const version = z.optional(z.string().check(z.regex(/^v1\.\d+\.\d+([-+][\w.+-]{1,100})?$/)));
  return z.object({
    version: z.literal(1),
    id: z.string().check(z.regex(/^[\da-f]{8}$/)),
    request: z.string(),
    phase: z.enum(['running', 'done', 'failed', 'aborted']),
    startedAt: z.string(),
    change: z.object({
      kubernetesVersion: version,
      kubeletVersion: version,
      kubelet: fields,
      cluster: fields,
      isNarrowed: flag,
      replacesSelected: flag,
    }),
    selector: z.optional(z.string()),
    author: z.optional(authorSchema()),
    revision: z.optional(z.int()),
    pace: z.object({
      maxUnavailable: z.string().check(z.regex(/^[1-9]\d*%?$/)),
      timeoutMs: z.number().check(z.positive()),
      ignoredChecks: z.array(z.string()),
      skipDrain: z.boolean(),
      deleteEmptyDirData: z.boolean(),
      force: flag,
    }),
    failure: z.optional(z.object({ code: z.string(), message: z.string(), hint: z.string() })),
  });
}

let schema: z.ZodMiniType | undefined;

export function rolloutIn(map: ConfigMap): Rollout {
  const value = parseJson(map.data?.[KEY] ?? '');
  if ((schema ??= rolloutSchema()).safeParse(value).success) return value as Rollout;
  throw unreadableMap(ROLLOUT_NAME, value, 'Delete it, and start the rollout again.');
}

/** A rollout, and the version of the object that holds it. */
export interface Stored {
  rollout: Rollout;
  resourceVersion?: string;
}

export async function readRollout(api: Api, signal: AbortSignal): Promise<Stored | undefined> {
  const map = await find<ConfigMap>(api, ROLLOUT_PATH, signal);
  return map && { rollout: rolloutIn(map), resourceVersion: map.metadata?.resourceVersion };
}

export const rolloutObject = ({ rollout, resourceVersion }: Stored): ApiObject =>
  configMap(ROLLOUT_NAME, { [KEY]: `${JSON.stringify(rollout, undefined, 2)}\n` }, { resourceVersion });

export const rolloutReaders = (): ApiObject[] => readAccess('nodeboot:rollout', configMap(ROLLOUT_NAME, {}), [NODES]);

export const authorOf = ({ author, request }: Rollout): Author => ({ command: 'rollout', ...author, request });

/** A node that is late takes the cluster's settings as they are by then. */
export const changeOf = ({ change, phase }: Rollout): Change => ({ ...change, isStored: phase === 'done' });
