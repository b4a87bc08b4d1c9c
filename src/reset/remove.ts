import { type Api, allowStatus } from '../kube/api.ts';
import { nodePath } from '../kube/objects.ts';
import type { Config } from '../config/config.ts';
import { requireArgument } from '../config/options.ts';
import { commandMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { type Action, perform } from '../engine/actions.ts';
import { normalizeNodeName } from '../kubelet/node-name.ts';
import { type DeadNode, checkAlive, observeDeadNode } from './dead-node.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { whileLocked } from '../etcd/disruption-lock.ts';
import { openEtcd } from '../etcd/client.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { isAddress } from '../support/address.ts';
import { retry } from '../support/waiting.ts';
import { type Confirm, planAskApply } from '../engine/confirm.ts';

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
      const api = await adminClient(run, kubeconfig);
      const dead = await observeDeadNode(run, api, name);
      // Its Lease has been watched once, before the question.
      run.result.checks =
        planned?.checks ?? ignoreFailures(await checkAlive(run, api, dead), given.ignorePreflightErrors ?? []);
      enforce(run.result.checks, run.reporter);
      if (mode.dryRun || !dead.member) return void (await perform(run, mode, planRemoval(run, api, dead)));
      // The quorum counts as it is while no other run can stop a member.
      await whileLocked(run, { isRepair: true, kubeconfig }, async () =>
        perform(run, {}, planRemoval(run, api, await observeDeadNode(run, api, name))),
      );
    });
  });
}

/** The Node goes last, since it is what tells a later run of the rest. */
function planRemoval(run: Run, api: Api, { node, member, mirrorPods, voters, certificatesDir }: DeadNode): Action[] {
  const deletion = (target: string, path: string, body: object): Action => ({
    action: 'delete',
    target,
    perform: () => retry(run, () => api.call('DELETE', path, { body, signal: run.signal }).catch(allowStatus(404))),
  });
  const [peerUrl] = member?.peerURLs ?? [];
  const leave = async (url: string): Promise<boolean> =>
    (await openEtcd(run, voters, certificatesDir)).remove(url, run);
  const { name = '', uid } = node?.metadata ?? {};
  return [
    ...(peerUrl ? [{ action: 'remove-etcd-member', target: peerUrl, perform: () => leave(peerUrl) }] : []),
    ...mirrorPods.map((pod) =>
      deletion(`Pod/kube-system/${pod}`, `/api/v1/namespaces/kube-system/pods/${pod}`, { gracePeriodSeconds: 0 }),
    ),
    ...(node ? [deletion(`node/${name}`, nodePath(name), { preconditions: { uid } })] : []),
  ];
}
