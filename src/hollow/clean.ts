import { perform } from '../engine/actions.ts';
import type { DryRunOption } from '../engine/mode.ts';
import { type Result, runCommand } from '../engine/run.ts';
import { listAll } from '../kube/follow.ts';
import { type Node, HOLLOW, NODES_PATH, withLabels } from '../kube/objects.ts';
import { retry, withDeadline } from '../support/waiting.ts';
import { type HollowContext, createClients, readAccess } from './clients.ts';
import type { Progress } from './hollow.ts';
import { isHollow } from './node-object.ts';
import { parsePrefix, parseTimeout } from './options.ts';
import { removeNodes } from './removal.ts';

export interface CleanOptions extends DryRunOption {
  kubeconfig: string;
  /** Without it, hollow nodes of every name go. */
  namePrefix?: string;
  timeout?: string;
}

/** Removes the hollow nodes of a cluster with their Leases, and nothing else. */
export function cleanHollow(options: CleanOptions, context: HollowContext, progress: Progress): Promise<Result> {
  return runCommand(context, Infinity, async (run) => {
    const { reporter } = run;
    const timeoutMs = parseTimeout(options.timeout);
    const prefix = options.namePrefix === undefined ? undefined : parsePrefix(options.namePrefix);
    const chosen = (node: Node): boolean =>
      isHollow(node) && (prefix === undefined || node.metadata.name.replace(/-\d+$/, '') === prefix);
    const clients = createClients(context);
    clients.metrics.onNewError = (line) => reporter.debug(line);
    const api = clients.longLived(await readAccess(context.host.files, options.kubeconfig));
    try {
      const { items } = await withDeadline(run.signal, timeoutMs, (signal) =>
        retry({ signal, reporter }, () => listAll(api, withLabels(NODES_PATH, HOLLOW), chosen, signal)),
      );
      const members = items.map(({ metadata: { name, uid } }) => ({ name, uid, api }));
      const onProgress = (done: number): void => progress('Removing nodes', done, members.length);
      let removal: ReturnType<typeof removeNodes> | undefined;
      // They all go at once, when the first is asked for.
      const isRemoved = async (name: string): Promise<boolean> =>
        (await (removal ??= removeNodes(members, run.signal, timeoutMs, onProgress))).removed.includes(name);
      const names = members.map(({ name }) => name).sort();
      const steps = names.map((name) => ({ action: 'remove', target: `Node ${name}`, perform: () => isRemoved(name) }));
      await perform(run, options, steps);
      const { error } = (await removal) ?? {};
      if (error) throw error as Error;
    } finally {
      clients.close();
    }
  });
}
