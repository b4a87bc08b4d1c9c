import type { Change, Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { isSamePod } from '../manifests/edits.ts';
import { dataDirOfPod, tagOfPod } from '../manifests/read-pod.ts';
import { readPod } from '../state/pods.observe.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { SNAPSHOTS_FOLDER, STATE_FOLDER } from '../support/paths.ts';
import { ownEtcd } from './client.ts';
import { openSnapshot } from './maintenance.observe.ts';

/** A copy of etcd's data, from before its manifest becomes `pod`. */
export interface EtcdSnapshot extends Resource {
  pod: Fields;
}

const KEPT = 3;

export const kind: Kind<EtcdSnapshot, Change & { isRequired: boolean }> = {
  scope: 'host',
  isPrerequisite: true,
  async compare({ pod }, view) {
    const { target } = view.host;
    const present = await readPod(target, 'etcd');
    // A killed run took its snapshot before it began its journal.
    if (!present || isSamePod(pod, present) || view.entry('static-pod', 'etcd')) return [];
    if (!(await target.stat(`${dataDirOfPod(present)}/member`))) return [];
    return [{ action: 'snapshot', target: 'etcd', isRequired: tagOfPod(pod) !== tagOfPod(present) }];
  },
  async apply(_, [change], step) {
    try {
      const path = await step.timed('snapshot', () => saveSnapshot(step));
      step.reporter.step(`Saved and verified a snapshot of etcd: ${path}`);
      return [{ action: 'snapshot', target: path }];
    } catch (error) {
      if (!(error instanceof NodebootError) || step.signal.aborted) throw error;
      const message = `No snapshot of etcd was taken. ${error.message}`;
      if (change?.isRequired) throw new NodebootError(error.code, message, `${error.hint} Nothing was changed.`);
      // The new settings may be what an etcd that is down needs.
      step.reporter.warn(message, 'BACKUP_INCOMPLETE');
      return [];
    }
  },
};

async function saveSnapshot(run: Run): Promise<string> {
  const { target } = run.host;
  const path = `${SNAPSHOTS_FOLDER}/etcd-${new Date().toISOString().replaceAll(/[-:]/g, '')}.db`;
  for (const folder of [STATE_FOLDER, SNAPSHOTS_FOLDER]) await target.makeFolder(folder, 0o700);
  const remove = async (names: string[]): Promise<void> => {
    for (const name of names) await target.remove(`${SNAPSHOTS_FOLDER}/${name}`);
  };
  const names = await target.list(SNAPSHOTS_FOLDER);
  await remove(names.filter((name) => name.endsWith('.nodeboot-new')));
  const { content } = await openSnapshot(await ownEtcd(run), run.signal);
  await target.writeStream(path, content, 0o600);
  await remove(names.filter((name) => /^etcd-[\dT.]+Z\.db$/.test(name)).slice(0, 1 - KEPT));
  return path;
}
