import type { Config } from '../config/config.ts';
import { commandMode, plainMode } from '../config/mode.ts';
import { requireArgument } from '../config/options.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { requireRoot } from '../engine/exclusive.ts';
import { withHostLock } from '../engine/lock.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { applyAside } from '../engine/session.ts';
import { RESOURCE_KINDS, resource } from '../registry/kinds.ts';
import type { TakenBackup, WantedBackup } from './backup.kind.ts';

export interface BackupResult extends Result, TakenBackup {}

/** Writes all that `restore` needs to make this control plane again, with the cluster's data as it is now. */
export function backup(config: Config, context: Context): Promise<BackupResult> {
  const { NodebootConfiguration: own, ClusterConfiguration: cluster } = config.documents;
  const mode = commandMode(config, 'backup');
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const file = requireArgument(own?.backup?.file, 'file', 'backup /var/backups/cluster.tar');
    requireRoot(run);
    return withHostLock(run, mode, () => takeBackup(run, file, { cluster, encryptTo: own?.backup?.encryptTo }, mode));
  });
}

/** The caller holds the host's lock. */
export async function takeBackup(
  run: Run,
  file: string,
  options: Omit<WantedBackup, 'kind' | 'id'>,
  mode = plainMode('backup', []),
): Promise<TakenBackup> {
  const outputs = await applyAside(run, RESOURCE_KINDS, mode, [resource('backup', file, options)]);
  return outputs.get(file) as TakenBackup;
}
