// The cluster's one rollout. Only an administrator can write it, and every node can read it.
import * as z from 'zod/mini';
import { type Api, find } from '../kube/api.ts';
import { type ConfigMap, configMapPath } from '../kube/objects.ts';
import { AUTHOR, type Author, unreadableMap } from '../kube/revision.ts';
import { configMap } from '../manifests/config-maps.render.ts';
import { NODES, readAccess } from '../manifests/rbac.render.ts';
import { parseJson } from '../support/data.ts';
import type { ApiObject } from '../support/object.ts';
import { type SettingsChange, changeSchema } from '../upgrade/settings-change.ts';
import { taskSchema } from './task.ts';

export type Rollout = z.infer<ReturnType<typeof buildSchema>>;
export type Pace = Rollout['pace'];
export type Failure = NonNullable<Rollout['failure']>;

export const ROLLOUT_NAME = 'nodeboot-rollout';
export const ROLLOUT_PATH = configMapPath('kube-system', ROLLOUT_NAME);
export const ROLLOUT_TARGET = `ConfigMap/kube-system/${ROLLOUT_NAME}`;
const KEY = 'rollout.json';

function buildSchema() {
  const text = z.string();
  return z.object({
    version: z.literal(1),
    id: text.check(z.regex(/^[\da-f]{8}$/)),
    /** A digest of what was asked for, by which the same command recognises its rollout. */
    request: text,
    phase: z.enum(['running', 'done', 'failed', 'aborted']),
    startedAt: text,
    change: changeSchema,
    /** In place of a change of the nodes. */
    task: z.optional(taskSchema),
    /** With a task: the version that nodes which missed an earlier rollout have yet to get. */
    owedVersion: changeSchema.shape.kubernetesVersion,
    /** The host of its command is to reboot, so the control planes' daemons finish it. */
    isHandedOver: z.optional(z.boolean()),
    selector: z.optional(text),
    author: z.optional(AUTHOR),
    /** The revision of the cluster's settings when the rollout began. */
    revision: z.optional(z.int()),
    /** How the rollout proceeds. A command that resumes it may change this. */
    pace: z.object({
      /** A number of workers, or a share of them such as `10%`. */
      maxUnavailable: text.check(z.regex(/^[1-9]\d*%?$/)),
      /** For each step of each node: its checks and downloads, its drain, and its change. */
      timeoutMs: z.number().check(z.positive()),
      ignoredChecks: z.array(text),
      skipDrain: z.boolean(),
      deleteEmptyDirData: z.boolean(),
      /** Also evict pods that have no controller. */
      force: z.optional(z.boolean()),
    }),
    failure: z.optional(z.object({ nodeName: z.optional(text), code: text, message: text, hint: text })),
  });
}

let schema: z.ZodMiniType | undefined;
export const rolloutSchema = (): z.ZodMiniType => (schema ??= buildSchema());

export function rolloutIn(map: ConfigMap): Rollout {
  const value = parseJson(map.data?.[KEY] ?? '');
  if (rolloutSchema().safeParse(value).success) return value as Rollout;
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

/** What a node that catches up is asked for. It gets no task at some later time that nobody has chosen. */
export function withoutPastTask(rollout: Rollout): Rollout {
  const { task, selector, owedVersion: kubernetesVersion, ...rest } = rollout;
  return task && rollout.phase === 'done' ? { ...rest, change: { kubernetesVersion } } : rollout;
}

/** A node that is late takes the cluster's settings as they are by then. */
export const changeOf = ({ change, phase }: Rollout): SettingsChange => ({ ...change, isStored: phase === 'done' });
