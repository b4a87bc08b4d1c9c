import { retry, withDeadline } from '../../support/waiting.ts';
import { listAll } from '../../cluster/follow.ts';
import { NODES_PATH } from '../../cluster/objects.ts';
import { HOLLOW } from '../../hollow/config.ts';
import { isHollow } from '../../hollow/node-object.ts';
import type { NodeObject } from '../../hollow/objects.ts';
import { parsePrefix, parseTimeout } from '../../hollow/options.ts';
import { removeNodes } from '../../hollow/removal.ts';
import { createMetrics } from '../../hollow/metrics.ts';
import { type Result, recordChanges, runWorkflow } from '../run.ts';
import { type HollowContext, createClients, readAccess } from './clients.ts';
import type { Operator } from './hollow.ts';

export interface CleanOptions {
  kubeconfig: string;
  /** Without it, hollow nodes of every name go. */
  namePrefix?: string;
  dryRun?: boolean;
  timeout?: string;
}

/** Removes the hollow nodes of a cluster with their Leases, and nothing else. */
export function cleanHollow(
  options: CleanOptions,
  context: HollowContext,
  progress: Operator['progress'],
): Promise<Result> {
  return runWorkflow(context, Infinity, async (run) => {
    const { reporter } = run;
    const timeoutMs = parseTimeout(options.timeout);
    const prefix = options.namePrefix === undefined ? undefined : parsePrefix(options.namePrefix);
    const chosen = (node: NodeObject): boolean =>
      isHollow(node) && (prefix === undefined || node.metadata.name.replace(/-\d+$/, '') === prefix);
    const tally = createMetrics(({ request, example }) => reporter.debug(`${request}: ${example}`));
    const api = createClients(context, tally).lasting(await readAccess(context.host.files, options.kubeconfig));
    const record = (name: string): void => recordChanges(run, [{ action: 'remove', target: `Node ${name}` }]);
    try {
      const path = `${NODES_PATH}?labelSelector=${encodeURIComponent(HOLLOW)}`;
      const { items } = await withDeadline(run.signal, timeoutMs, (signal) =>
        retry({ signal, reporter }, () => listAll(api, path, chosen, signal)),
      );
      const members = items.map(({ metadata: { name, uid } }) => ({ name, uid, api }));
      if (options.dryRun) return members.forEach(({ name }) => record(name));
      const { removed, error } = await removeNodes(members, run.signal, timeoutMs, (done) =>
        progress('Removing nodes', done, members.length),
      );
      removed.sort().forEach(record);
      if (error) throw error as Error;
    } finally {
      api.close();
    }
  });
}
