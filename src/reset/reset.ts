import type { Config } from '../config/config.ts';
import { resetMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { type Confirm, requireConsent } from '../engine/confirm.ts';
import { exclusively, requireRoot } from '../engine/exclusive.ts';
import { removeResources } from '../engine/removal.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { NodebootError } from '../support/errors.ts';
import { RESET_BACKUPS_FOLDER } from '../support/paths.ts';
import { readFootprint } from './footprint.observe.ts';
import type { Kept } from './keep-last-copy.apply.ts';
import { holdsLastCopy } from './last-copy.observe.ts';
import { findLeftovers } from './leftovers.observe.ts';
import { resetResources } from './reset.render.ts';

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
  /** The backup that a reset of the only control plane has left. */
  backup?: string;
}

/** Takes this host out of its cluster. It cannot be undone; a reset that stops part-way is finished by another. */
export async function reset(config: Config, context: Context, options: ResetOptions = {}): Promise<ResetResult> {
  const { ResetConfiguration: given, NodebootConfiguration: own } = config.documents;
  const { discardEtcdData = false, keepEtcdData = false, uninstall: uninstalls = false } = own ?? {};
  if (discardEtcdData && keepEtcdData)
    throw new NodebootError('USAGE', 'Both --keep-etcd-data and --discard-etcd-data are given', 'Give one of them.');
  const spec = { ...given, kubeconfig: options.kubeconfig, discardsData: discardEtcdData || keepEtcdData, uninstalls };
  const mode = resetMode(config, context.host.target.root, options.phase);
  requireRoot(context, mode);
  const { timeoutMs } = runSpecOf(config);
  const isLast = async (run: Run): Promise<boolean> => !mode.onlyChecks && holdsLastCopy(run, options.kubeconfig);
  const fate = discardEtcdData ? 'are deleted for good' : `are saved first, to ${RESET_BACKUPS_FOLDER}`;
  const warning = `This is the only control plane that is known to be left, so the reset ends the cluster. Its data and keys ${fate}.`;

  if (mode.mustConfirm) {
    const { ends } = await runCommand(context, timeoutMs, async (run) => ({ ends: await isLast(run) }));
    const question = "Stop this node's pods, and remove its credentials and the kubelet's data?";
    await requireConsent(options.confirm, ends ? `${warning} ${question}` : question, 'The reset', '--force');
  }
  return runCommand(context, timeoutMs, (run) =>
    exclusively(run, mode, async () => {
      const left = options.phase && options.phase !== 'cleanup-node' ? [] : await findLeftovers(run, spec);
      const ends = await isLast(run);
      if (ends) run.reporter.warn(warning, 'DATA_AT_RISK');
      const keeps = (ends && !discardEtcdData) || (keepEtcdData && !mode.onlyChecks);
      const kept = keeps
        ? await (await import('./keep-last-copy.apply.ts')).keepLastCopy(run, mode, config, keepEtcdData)
        : undefined;
      const resources = resetResources(await readFootprint(run, uninstalls), spec, kept?.suffix);
      await removeResources(run, RESOURCE_KINDS, mode, resources);
      return {
        left: [...(kept ? describeKept(kept) : []), ...left],
        ...(kept && !kept.suffix && { backup: kept.path }),
      };
    }),
  );
}

const describeKept = ({ path, suffix }: Kept): string[] =>
  suffix
    ? [`${path}: the cluster's keys and manifests`, `member${suffix} in etcd's folder: its data, if it had any`]
    : [`${path}: the cluster's data and keys, for 'nodeboot restore'`];
