import { basename } from 'node:path';
import { configOfDocuments } from '../config/config.ts';
import { readUnfinished } from '../engine/journal.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { Rollout } from '../rollout/record.ts';
import type { Run } from '../engine/run.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { dataAtRisk } from '../support/findings.ts';
import { STATE_FOLDER } from '../support/paths.ts';
import { backup } from './backup.ts';

const CHECK = 'Backup';
const FOLDER = `${STATE_FOLDER}/backups`;
const KEPT = 3;

/** The first control plane to take a new version backs the cluster up before. Gives the file, if it has written one. */
export async function backUpBefore(run: Run, { change, pace }: Rollout): Promise<string | undefined> {
  const { target } = run.host;
  if (!change.kubernetesVersion || (await readUnfinished(target, RESOURCE_KINDS))) return undefined;
  const { hasRun, cluster } = await readExistingControlPlane(run, true);
  if (!hasRun || !cluster || cluster.kubernetesVersion === change.kubernetesVersion) return undefined;

  const file = `${FOLDER}/${formatTime(Date.now()).replaceAll(/[-:]/g, '')}-${cluster.kubernetesVersion}.tar`;
  const documents = { NodebootConfiguration: { backup: { file }, timeout: `${pace.timeoutMs}ms` } };
  await target.makeFolder(FOLDER, 0o700);
  const faults = await backup(configOfDocuments('init', documents, 'the rollout'), run).then(
    ({ doubts }) => doubts,
    (error: unknown) => {
      if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
      return [error.message];
    },
  );
  if (faults.length > 0) {
    await target.remove(file);
    const message = `No sound backup could be taken before the new version. ${faults.join('. ')}`;
    const finding = dataAtRisk(CHECK, message, `It goes to ${FOLDER}. Nothing was changed.`);
    return void enforce(ignoreFailures([finding], pace.ignoredChecks), run.reporter);
  }
  const older = (await target.list(FOLDER)).filter((name) => /^\d.*\.tar$/.test(name) && name !== basename(file));
  for (const name of older.sort().slice(0, 1 - KEPT)) await target.remove(`${FOLDER}/${name}`);
  return file;
}
