// Every change that the coordinator makes goes through the engine, from here.
import { plainMode } from '../../config/mode.ts';
import { perform } from '../../engine/actions.ts';
import type { Run } from '../../engine/run.ts';
import { applyAside } from '../../engine/session.ts';
import { hasStatus } from '../../kube/api.ts';
import { RESOURCE_KINDS, resource } from '../../registry/kinds.ts';
import { type ApiObject, objectName } from '../../support/object.ts';
import type { Caller, Calls } from '../api-retry.ts';
import { ROLLOUT_TARGET, type Rollout, authorOf } from '../record.ts';
import type { Coordinator } from './context.ts';
import type { NodeStep } from './node.apply.ts';
import { type RecordUpdate, writeRecord } from './record.apply.ts';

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
export const updateRecord = (run: Writer, next: RecordUpdate): Promise<Rollout | undefined> =>
  write(run, 'update', ROLLOUT_TARGET, (api, signal) => writeRecord(api, next, signal));

/** Applies the difference between two forms of an object to the cluster. The engine records the revision. */
export async function updateObject(run: Coordinator, from: ApiObject, object: ApiObject): Promise<void> {
  const update = resource('api-object', objectName(object), { kubeconfig: run.kubeconfig, from, object });
  await applyAside({ ...run, author: authorOf(run.rollout) }, RESOURCE_KINDS, COORDINATOR_MODE, [update]);
}
