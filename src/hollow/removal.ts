import { type Api, find, hasStatus } from '../kube/api.ts';
import { deleteAt } from '../kube/objects.apply.ts';
import { type Node, leasePath, nodePath } from '../kube/objects.ts';
import { allow } from '../support/errors.ts';
import { eachAtMost } from '../support/pool.ts';
import { silentReporter } from '../support/reporter.ts';
import { retry, withDeadline } from '../support/waiting.ts';
import { isHollow } from './node-object.ts';
import { withScope } from './task.ts';

/** A node that may have a Node, and the client to remove it by. */
export interface Member {
  name: string;
  api: Api;
  /** Known once the Node has been seen to be hollow. */
  uid?: string;
}

export interface Removal {
  removed: string[];
  /** Nodes that may still be in the cluster. */
  left: number;
  /** Why they are. */
  error?: unknown;
}

const AT_ONCE = 32;

/** Deletes hollow Nodes and their Leases. It gives up when one of them has not gone after `timeoutMs`. */
export async function removeNodes(
  nodes: Member[],
  signal: AbortSignal | undefined,
  timeoutMs: number,
  onProgress: (done: number) => void,
): Promise<Removal> {
  const removal: Removal = { removed: [], left: nodes.length };
  let done = 0;

  async function remove({ name, api, uid }: Member, signal: AbortSignal): Promise<void> {
    if (uid === undefined) {
      const node = await find<Node>(api, nodePath(name), signal);
      if (!node || !isHollow(node)) return void removal.left--;
      uid = node.metadata.uid;
    }
    // No node may delete itself, so after one refusal the others need not ask.
    let refusal = removal.error;
    let deleted = false;
    try {
      if (!refusal) await api.call('DELETE', nodePath(name), { body: { preconditions: { uid } }, signal });
      deleted = !refusal;
    } catch (error) {
      // Another Node has taken the name, and the Lease with it.
      if (hasStatus(error, 409)) return void removal.left--;
      if (!hasStatus(error, 403, 404)) throw error;
      if (error.status === 403) refusal = error;
    }
    // The garbage collector takes a Lease whose Node has gone.
    await deleteAt(api, leasePath(name), signal).catch(allow((error) => deleted || hasStatus(error, 403)));
    if (refusal) removal.error = refusal;
    else removal.left--;
    if (deleted) removal.removed.push(name);
  }

  try {
    await withScope(signal, (scope) =>
      eachAtMost(AT_ONCE, nodes, scope, async (node) => {
        await withDeadline(scope.signal, timeoutMs, (signal) =>
          retry({ signal, reporter: silentReporter }, () => remove(node, signal)),
        );
        onProgress(++done);
      }),
    );
  } catch (error) {
    removal.error = error;
  }
  return removal;
}
