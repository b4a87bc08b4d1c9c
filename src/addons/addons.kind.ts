import pMap from 'p-map';
import type { AdminResource } from '../cluster/admin-api.ts';
import { invalidConfig } from '../config/problems.ts';
import type { Change, Kind } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { type Api, allowStatus } from '../kube/api.ts';
import { failoverAdminClient } from '../state/admin.ts';
import { digString } from '../support/data.ts';
import { NodebootError, RetryableError, hasCode } from '../support/errors.ts';
import { type ApiObject, objectName } from '../support/object.ts';
import { retry } from '../support/waiting.ts';
import { type Addon, type Manifest, groupOf } from './addon.ts';
import { changeOf } from './diff.render.ts';
import { inStages, isCustom, isWorkload } from './kinds.ts';
import { createLocator } from './locator.observe.ts';
import { Premature, applyManifest } from './objects.apply.ts';
import { type Leftover, findLeftovers } from './prune.observe.ts';

/** The objects of the `given` add-ons are as their manifests say, and those that no add-on has any more are pruned. */
export interface Addons extends AdminResource {
  all: Addon[];
  given: string[];
  /** False for a cluster that has never had an add-on. */
  prunes: boolean;
}

type AddonChange = Change & { manifest?: Manifest; leftover?: Leftover };

// An API server checks objects by a CRD's old schema for a moment after it has stored the new one.
const ROUNDS_FOR_SCHEMA = 6;
const CALLS_AT_ONCE = 8;
const AT_ONCE = { concurrency: CALLS_AT_ONCE };

export const kind: Kind<Addons, AddonChange> = {
  scope: 'cluster',
  compare: compareAddons,
  async apply({ kubeconfig }, changes, step) {
    const api = await failoverAdminClient(step, kubeconfig);
    const manifests = changes.flatMap(({ manifest }) => manifest ?? []);
    const applied = await step.timed('addons', () => applyAll(step, api, manifests));
    // A webhook goes before the pods that answer for it.
    const leftovers = inStages(changes.flatMap(({ leftover }) => leftover ?? [])).reverse();
    for (const stage of leftovers)
      await pMap(stage, (leftover) => retry(step, () => prune(step, api, leftover)), AT_ONCE);
    return [...applied, ...changes.filter(({ leftover }) => leftover)];
  },
};

/** Has the API server try each object, and throws for all that it refuses. */
export async function compareAddons(
  { all, given, prunes, kubeconfig }: Omit<Addons, 'kind' | 'id'>,
  run: Run,
): Promise<AddonChange[]> {
  const api = await failoverAdminClient(run, kubeconfig);
  const { signal } = run;
  const wanted = all.flatMap(({ manifests }) => manifests.map(({ object }) => object));
  const manifests = inStages(all.flatMap((addon) => (given.includes(addon.name) ? addon.manifests : []))).flat();
  return retry(run, async () => {
    const locate = createLocator(api, signal);
    const refused = new Map<Manifest, NodebootError>();
    const compareOne = async (manifest: Manifest): Promise<AddonChange[]> => {
      try {
        const { before, after } = await applyManifest({ api, locate, signal }, manifest, true);
        return [changeOf(before, after)].flatMap((change) => (change ? Object.assign(change, { manifest }) : []));
      } catch (error) {
        if (!(error instanceof Premature) && !hasCode(error, 'CONFIG_INVALID')) throw error;
        refused.set(manifest, error);
        return [Object.assign(changeOf(undefined, manifest.object)!, { manifest })];
      }
    };
    const changes = (await pMap(manifests, compareOne, AT_ONCE)).flat();
    const changing = changes.map(({ manifest }) => manifest!.object);
    const problems: string[] = [];
    for (const [{ object }, error] of refused) {
      // The new version of its CRD may take what the cluster's refuses.
      if (changing.some((other) => defines(other, object))) continue;
      if (!mayPassLater(object, wanted, error, !!(await locate(object)))) problems.push(error.message);
    }
    if (problems.length > 0)
      throw invalidConfig(problems.sort(), 'Fix that manifest. No object of an add-on was changed.');
    const leftovers = prunes ? await findLeftovers(api, locate, wanted, run) : [];
    return [
      ...changes,
      ...leftovers.map((leftover) => ({ action: 'delete', target: objectName(leftover.object), leftover })),
    ];
  });
}

const defines = (definition: ApiObject, { apiVersion, kind }: ApiObject): boolean =>
  definition.kind === 'CustomResourceDefinition' &&
  digString(definition, 'spec', 'group') === groupOf(apiVersion) &&
  digString(definition, 'spec', 'names', 'kind') === kind;

/** Whether the other objects may bring what this one lacks. An operator's pod may make CRDs and namespaces. */
function mayPassLater(object: ApiObject, wanted: ApiObject[], error: NodebootError, isServed: boolean): boolean {
  if (!(error instanceof Premature)) return false;
  if (!isServed) return isCustom(object) && wanted.some((other) => defines(other, object) || isWorkload(other));
  const namespace = /namespaces "(.+)" not found/.exec(error.message)?.[1];
  const makes = ({ kind, metadata }: ApiObject): boolean => kind === 'Namespace' && metadata.name === namespace;
  return !namespace || wanted.some(makes) || (isCustom(object) && wanted.some(isWorkload));
}

/** An object that must wait holds up no other, since the other may be what it waits for. */
async function applyAll(run: Run, api: Api, manifests: Manifest[]): Promise<Change[]> {
  const { signal } = run;
  const pending = new Set(manifests);
  const changes: Change[] = [];
  let rounds = 0;
  const mayMeetOldSchema = ({ object }: Manifest): boolean =>
    rounds <= ROUNDS_FOR_SCHEMA && manifests.some((other) => defines(other.object, object));
  async function round(): Promise<void> {
    rounds++;
    let cause: Error | undefined;
    for (const stage of inStages([...pending])) {
      const client = { api, locate: createLocator(api, signal), signal };
      const applyOne = async (manifest: Manifest): Promise<void> => {
        try {
          const { before, after } = await applyManifest(client, manifest, false);
          pending.delete(manifest);
          changes.push(...[changeOf(before, after) ?? []].flat());
        } catch (error) {
          if (error instanceof RetryableError) cause ??= error;
          else if (hasCode(error, 'CONFIG_INVALID') && mayMeetOldSchema(manifest))
            cause ??= new Premature('API_NOT_READY', error.message, error.hint);
          else throw error;
        }
      };
      await pMap(stage, applyOne, AT_ONCE);
    }
    if (cause) throw cause;
  }
  await retry(run, round, 500);
  return changes;
}

async function prune({ signal }: Run, api: Api, { object, path, cascades }: Leftover): Promise<void> {
  const body = { propagationPolicy: cascades ? 'Background' : 'Orphan', preconditions: { uid: object.metadata.uid } };
  await api.call('DELETE', path, { body, signal }).catch(allowStatus(404, 409));
}
