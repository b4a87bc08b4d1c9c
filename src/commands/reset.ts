import type { Config } from '../config/config.ts';
import { resetMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { remove } from '../engine/remove.ts';
import { requireRoot } from '../engine/session.ts';
import { readFootprint } from '../observe/footprint.ts';
import { findLeftovers } from '../observe/leftovers.ts';
import { RESOURCE_KINDS } from '../resources/kinds.ts';
import { type Context, type Result, runCommand } from '../run/run.ts';
import { type Confirm, requireConsent } from './confirm.ts';

export interface ResetOptions {
  /** Asked unless the config says `force`, or asks for a dry run. */
  confirm?: Confirm;
  /** An administrator's, for finding etcd's other members when this node's is down. */
  kubeconfig?: string;
  /** Run one phase: `preflight`, `remove-etcd-member` or `cleanup-node`. */
  phase?: string;
}

export interface ResetResult extends Result {
  /** What a reset does not remove, each with the way to remove it. */
  left: string[];
}

/** Takes this host out of its cluster. It cannot be undone; a reset that stops part-way is finished by another. */
export async function reset(config: Config, context: Context, options: ResetOptions = {}): Promise<ResetResult> {
  const { ResetConfiguration: given, NodebootConfiguration: own } = config.documents;
  const { discardEtcdData: discardsData = false, uninstall: uninstalls = false } = own ?? {};
  const spec = { ...given, kubeconfig: options.kubeconfig, discardsData, uninstalls };
  const mode = resetMode(config, context.host.target.root, options.phase);
  requireRoot(context, mode);
  const question = "Stop this node's pods, and remove its credentials and the kubelet's data?";
  if (mode.mustConfirm) await requireConsent(options.confirm, question, 'The reset', '--force');
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const left = options.phase && options.phase !== 'cleanup-node' ? [] : await findLeftovers(run, spec);
    await remove(run, RESOURCE_KINDS, mode, () => readFootprint(run, spec));
    return { left };
  });
}
