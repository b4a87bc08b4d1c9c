import { plainMode } from '../../config/mode.ts';
import { readExistingControlPlane } from '../../control-plane/existing.observe.ts';
import { readUnfinished } from '../../engine/journal.ts';
import { withHostLock } from '../../engine/lock.ts';
import { type Run, runCommand } from '../../engine/run.ts';
import { applyAside } from '../../engine/session.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { RESOURCE_KINDS, resource } from '../../registry/kinds.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { dataAtRisk } from '../../support/findings.ts';
import { STATE_FOLDER } from '../../support/paths.ts';
import type { Rollout } from '../record.ts';

const FOLDER = `${STATE_FOLDER}/backups`;

/** The first control plane to take a new version backs the cluster up before. Gives the file, if it has written one. */
export async function backUpBefore(run: Run, { change, pace }: Rollout): Promise<string | undefined> {
  if (!change.kubernetesVersion || (await readUnfinished(run.host.target, RESOURCE_KINDS))) return undefined;
  const { hasRun, cluster } = await readExistingControlPlane(run, true);
  if (!hasRun || !cluster || cluster.kubernetesVersion === change.kubernetesVersion) return undefined;

  const file = `${FOLDER}/${formatTime(Date.now()).replaceAll(/[-:]/g, '')}-${cluster.kubernetesVersion}.tar`;
  const backup = resource('backup', file, { ifDoubtful: false, makesFolder: true, keep: 3 });
  const mode = plainMode('backup', []);
  const { doubts } = await runCommand(run, pace.timeoutMs, async (own) => {
    const outputs = await withHostLock(own, mode, () => applyAside(own, RESOURCE_KINDS, mode, [backup]));
    return outputs.get(file) as { doubts: string[] };
  }).catch((error: unknown) => {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    return { doubts: [error.message] };
  });
  if (doubts.length === 0) return file;
  const message = `No sound backup could be taken before the new version. ${doubts.join('. ')}`;
  const finding = dataAtRisk('Backup', message, `It goes to ${FOLDER}. Nothing was changed.`);
  return void enforce(ignoreFailures([finding], pace.ignoredChecks), run.reporter);
}
