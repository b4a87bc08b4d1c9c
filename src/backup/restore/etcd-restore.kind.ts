import { randomUUID } from 'node:crypto';
import * as z from 'zod/mini';
import type { Change, JournalEntry, Kind, Resource, Step } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { dataDirOfPod } from '../../manifests/read-pod.ts';
import { COMPONENTS } from '../../manifests/static-pod.render.ts';
import { awaitPod, awaitReturn, containersOf, isRunning } from '../../pods/await-pod.observe.ts';
import { runJob } from '../../pods/run-job.apply.ts';
import { removePods, stopContainers } from '../../pods/stop-pod.apply.ts';
import { type RestoreNote, notePathOf, readRestoreNote, workOf } from '../../state/restored.ts';
import type { Fields } from '../../support/data.ts';
import { formatTime } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { formatSize } from '../../support/text.ts';
import { explainTimeout } from '../../support/waiting.ts';
import { type SnapshotSource, streamSnapshot } from '../read.observe.ts';
import { type OwnLog, keptLogOf, placeLog, putLogBack } from './etcd-wal.apply.ts';
import { ownWalDirOf, restoreArgs, restoreImageOf } from './etcdutl.render.ts';

/**
 * etcd's data as that of a new cluster of one member. It needs the kubelet to be held, and ends the control plane's pods.
 * Its output is the folder in which the data before it is kept, if there was any.
 */
export interface EtcdRestore extends Resource {
  /** The manifest that the member will have. */
  pod: Fields;
  socket: string;
  cgroupDriver: string;
  /** Without one, it is made from the member's own data. */
  backup?: SnapshotSource;
  /** The data is this restore's already, and only the pods are to end. */
  isDone: boolean;
}

type Entry = JournalEntry & { socket: string; keptAt: string; wasServing: boolean; log?: OwnLog };

const JOB = 'nodeboot-restore';

const isInPlace = async ({ target, keptAt }: JournalEntry, { host }: Run): Promise<boolean> =>
  (await readRestoreNote(host.target, target))?.keptAt === keptAt;

export const kind: Kind<EtcdRestore, Change & { keptAt: string; log?: OwnLog }> = {
  scope: 'host',
  async compare({ pod, socket, backup, isDone }, view) {
    const dataDir = dataDirOfPod(pod)!;
    const known = view.entry('etcd-restore', dataDir) as Entry | undefined;
    const keptAt = known?.keptAt ?? `${dataDir}/member.before-${new Date().toISOString().replaceAll(/[-:]/g, '')}`;
    const apiServers = await containersOf(view, { component: 'kube-apiserver', socket }).catch(() => []);
    const walDir = ownWalDirOf(pod);
    const log = known?.log ?? (walDir ? { walDir, hadLog: !!(await view.host.target.lstat(walDir)) } : undefined);
    const entries = [
      { kind: 'etcd-restore', target: dataDir, socket, keptAt, wasServing: apiServers.some(isRunning), log },
    ];
    const present = await readRestoreNote(view.host.target, dataDir);
    const isBegun = present?.keptAt === keptAt;
    if (isBegun && present.checksum !== backup?.checksum) {
      const message = `A restore from other data was interrupted, and has put that in ${dataDir} already`;
      throw new NodebootError(
        'RUN_UNFINISHED',
        message,
        "Run that restore again first, or give it up with 'nodeboot restore --abort'. Nothing was changed.",
      );
    }
    if (isDone || isBegun) return [{ action: 'stop', target: 'etcd', entries, keptAt, log: isBegun ? log : undefined }];
    const hasData = await view.host.target.lstat(`${dataDir}/member`);
    const note = `from ${backup?.path ?? 'its own data'}${hasData ? `; the present data is kept as ${keptAt}` : ''}`;
    return [{ action: 'restore', target: dataDir, note, entries, keptAt, log }];
  },

  async apply(restore, [change], step) {
    const { target } = step.host;
    const dataDir = dataDirOfPod(restore.pod)!;
    const { action, keptAt, log } = change!;
    const member = `${dataDir}/member`;
    const work = workOf(dataDir);
    await removePods(step, restore.socket, [JOB]);
    await target.removeTree(work);
    // A run may have been killed between its two renames.
    if (!(await target.lstat(member)) && (await target.lstat(keptAt))) await target.rename(keptAt, member);
    // The cluster serves while a backup is unpacked. A member's own data must be at rest.
    if (action !== 'restore' || !restore.backup) await endControlPlane(step, restore.socket);
    if (action === 'restore') {
      await step
        .timed('restore', () => makeData(restore, work, step))
        .catch(explainTimeout('RESTORE_FAILED', "etcd's data was not made yet"));
      const note: RestoreNote = {
        version: 1,
        restoredAt: formatTime(Date.now()),
        checksum: restore.backup?.checksum,
        keptAt,
      };
      await target.write(notePathOf(`${work}/data`), `${JSON.stringify(note, undefined, 2)}\n`, 0o600);
      await endControlPlane(step, restore.socket);
      if (await target.lstat(member)) await target.rename(member, keptAt);
      await target.rename(`${work}/data/member`, member);
      await target.removeTree(work);
    }
    if (log) await placeLog(target, dataDir, keptAt, log);
    if (log?.hadLog) step.reporter.step(`etcd's log from before is kept in ${keptLogOf(log.walDir, keptAt)}`);
    const kept = (await readRestoreNote(target, dataDir))?.keptAt;
    if (kept && (await target.lstat(kept))) step.outputs.set(restore.id, kept);
  },

  entrySchema: () =>
    z.object({
      socket: z.string(),
      keptAt: z.string(),
      wasServing: z.boolean(),
      log: z.optional(z.object({ walDir: z.string(), hadLog: z.boolean() })),
    }),
  undo(entry: Entry, run) {
    const { target: files } = run.host;
    const { target: dataDir, socket, keptAt, wasServing, log } = entry;
    const member = `${dataDir}/member`;
    const work = workOf(dataDir);
    return {
      async clear() {
        await removePods(run, socket, [JOB]);
        await files.removeTree(work);
        if (await isInPlace(entry, run)) {
          await endControlPlane(run, socket);
          if (log) await putLogBack(files, keptAt, log);
          await files.rename(member, work);
        }
        if (!(await files.lstat(member)) && (await files.lstat(keptAt))) await files.rename(keptAt, member);
        await files.removeTree(work);
      },
      async verify() {
        if (!wasServing) return;
        const apiServer = { component: 'kube-apiserver', socket } as const;
        const start = { since: 0, replacedWithinMs: 0 };
        await awaitReturn(run, apiServer.component, (own) => awaitPod(own, apiServer, 'answering', start));
      },
    };
  },
  // With the kubelet enabled again, the restored cluster may have served and taken writes.
  async isPastUndo(entry, run) {
    const kubelet = (await isInPlace(entry, run)) ? await (await run.host.initSystem())?.status('kubelet') : undefined;
    return !!kubelet && (kubelet.enabled || kubelet.active);
  },
};

async function makeData({ pod, socket, cgroupDriver, backup }: EtcdRestore, work: string, step: Step): Promise<void> {
  const dataDir = dataDirOfPod(pod)!;
  const snapshot = backup ? `${work}/snapshot.db` : `${dataDir}/member/snap/db`;
  const ageMs = backup ? Date.now() - Date.parse(backup.createdAt) : 0;
  const args = restoreArgs({ pod, snapshot, isDatabase: !backup, dataDir: `${work}/data`, token: randomUUID(), ageMs });
  const job = { name: JOB, image: restoreImageOf(pod), folder: dataDir, logFolder: `${work}/log`, cgroupDriver };
  step.reporter.step(`Making etcd's data from ${backup ? 'the snapshot' : "this member's"}`);
  await step.host.target.makeFolder(work, 0o700);
  if (backup) await streamSnapshot(step, backup, (parts) => step.host.target.writeStream(snapshot, parts, 0o600));
  let failure = await runJob(step, socket, { ...job, command: ['etcdutl', ...args] });
  if (failure && /not found in \$PATH/.test(failure))
    failure = await runJob(step, socket, { ...job, command: ['etcdctl', ...args] });
  if (!failure) return;
  await refuseFullDisk(step, dataDir, failure);
  const hint = backup
    ? 'Fix what it names, or take another backup.'
    : "If this member's data is damaged, restore a backup.";
  throw new NodebootError('RESTORE_FAILED', `etcd's restore tool ${failure}`, hint);
}

// The tool reserves 64 MB for the new log, and gives that back if it does not get all of it.
const FULL_BELOW_BYTES = 80 * 2 ** 20;

/** On a full disk the tool cannot log why it has failed. */
async function refuseFullDisk({ host: { target } }: Run, dataDir: string, failure: string): Promise<void> {
  const { bytes, inodes } = await target.diskUsage(dataDir);
  const lacksInodes = inodes.total > 0 && inodes.free === 0;
  if (!lacksInodes && !(bytes.total > 0 && bytes.free < FULL_BELOW_BYTES)) return;
  const left = lacksInodes ? 'no inodes' : formatSize(bytes.free);
  throw new NodebootError(
    'RESTORE_FAILED',
    `The disk of ${dataDir} is full (${left} free), and etcd's restore tool ${failure}`,
    'Free some space there. Data that an earlier restore set aside is in member.before-*.',
  );
}

/** The API server first, so that no request meets other data than it began with. etcd gets the time to finish its writes. */
async function endControlPlane(run: Run, socket: string): Promise<void> {
  const pods: string[] = [];
  for (const component of COMPONENTS.toReversed()) {
    const containers = await containersOf(run, { component, socket });
    await stopContainers(run, socket, containers, component === 'etcd' ? 15 : 1);
    pods.push(...containers.map(({ pod }) => pod));
  }
  await removePods(run, socket, pods);
}
