// The cluster's unfinished rotation. It outlasts each of its rollouts, and holds no key that a reader could use.
import * as z from 'zod/mini';
import { type Api, find } from '../../kube/api.ts';
import { type ConfigMap, configMapPath } from '../../kube/objects.ts';
import { unreadableMap } from '../../kube/revision.ts';
import { configMap } from '../../manifests/config-maps.render.ts';
import { parseJson } from '../../support/data.ts';
import type { ApiObject } from '../../support/object.ts';
import { rotationTaskSchema } from './steps.ts';

const NAME = 'nodeboot-rotation';
const KEY = 'rotation.json';
export const ROTATION_PATH = configMapPath('kube-system', NAME);

const schema = z.extend(rotationTaskSchema, {
  version: z.literal(1),
  /** Every node has taken `step`, which is the last. */
  isDone: z.optional(z.boolean()),
  /** The Secrets were stored in plain, so no key is dropped. */
  isFirstKey: z.optional(z.boolean()),
  /** The new private keys, as a JWE for the key pairs that the control planes have offered. */
  sealed: z.optional(z.looseObject({})),
  /** The Secrets that have got a new token, as NAMESPACE/NAME. */
  reissued: z.optional(z.array(z.string())),
});

/** Its `step` is the one to take next. */
export type Rotation = z.infer<typeof schema>;

export async function readRotation(api: Api, signal: AbortSignal): Promise<Rotation | undefined> {
  const map = await find<ConfigMap>(api, ROTATION_PATH, signal);
  if (!map) return undefined;
  const value = parseJson(map.data?.[KEY] ?? '');
  if (schema.safeParse(value).success) return value as Rotation;
  throw unreadableMap(NAME, value, 'Delete it, and run the rotation again.');
}

export const rotationObject = (rotation: Rotation): ApiObject =>
  configMap(NAME, { [KEY]: `${JSON.stringify(rotation, undefined, 2)}\n` });
