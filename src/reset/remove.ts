import type { Config } from '../config/config.ts';
import { commandMode } from '../config/mode.ts';
import { requireArgument } from '../config/options.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { type Confirm, planAskApply } from '../engine/confirm.ts';
import { exclusively, requireRoot } from '../engine/exclusive.ts';
import { removeResources } from '../engine/removal.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { normalizeNodeName } from '../kubelet/node-name.ts';
import { RESOURCE_KINDS, resource } from '../registry/kinds.ts';
import { adminClient } from '../state/admin.ts';
import { isAddress } from '../support/address.ts';
import { checkAlive, observeDeadNode } from './dead-node.observe.ts';

export interface RemoveOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
}

/** Takes a node that is dead or out of reach out of the cluster, and out of etcd. */
export async function remove(
  config: Config,
  context: Context,
  { kubeconfig, confirm }: RemoveOptions = {},
): Promise<Result> {
  const { remove: given = {}, assumeYes } = config.documents.NodebootConfiguration ?? {};
  const question = (): string => `Remove ${given.node} from the cluster for good? Its pods are started elsewhere.`;
  const consent = { confirm, assumeYes, what: 'The removal', question };
  return planAskApply<Result>(context, commandMode(config, 'remove'), consent, async (context, mode, planned) => {
    if (planned && !planned.changed) return planned;
    return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
      const text = requireArgument(given.node, 'node', 'remove worker-3');
      const name = isAddress(text) ? text : normalizeNodeName(text, 'the argument');
      if (!kubeconfig) requireRoot(run);
      const api = await adminClient(run, kubeconfig);
      const dead = await observeDeadNode(run, api, name);
      if (!dead.node && !dead.member)
        run.reporter.warn(`The cluster has no Node and no member of etcd called ${name}.`, 'INPUT_UNUSED');
      // Its Lease has been watched once, before the question.
      run.result.checks =
        planned?.checks ?? ignoreFailures(await checkAlive(run, api, dead), given.ignorePreflightErrors ?? []);
      enforce(run.result.checks, run.reporter);
      const removal = (): Promise<void> =>
        removeResources(run, RESOURCE_KINDS, mode, [resource('dead-node', name, { ...dead, kubeconfig })]);
      // A cluster that a kubeconfig names has nothing to do with this host.
      await (kubeconfig === undefined ? exclusively(run, mode, removal) : removal());
    });
  });
}
