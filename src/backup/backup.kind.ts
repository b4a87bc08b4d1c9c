import { basename, dirname } from 'node:path';
import type { Documents } from '../config/kinds.ts';
import { requireOutputFile } from '../engine/output-file.ts';
import type { Change, Kind, Resource } from '../engine/resource.ts';
import { ownEtcd } from '../etcd/client.ts';
import { openSnapshot } from '../etcd/maintenance.observe.ts';
import { formatTime } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { LAST_BACKUP_FILE } from '../support/paths.ts';
import { formatSize } from '../support/text.ts';
import { explainTimeout } from '../support/waiting.ts';
import { type ObservedBackup, observeBackup } from './backup.observe.ts';
import { type ClusterOfBackup, archiveOf } from './format.ts';
import { labelOf, stanzaOf } from './label.ts';
import { requireMount } from './mount.observe.ts';
import { looksLikeBackup } from './peek.observe.ts';
import { type Draft, findAbandonedDrafts, requireReplaceable } from './replace.observe.ts';
import { type Upload, sendToCommand, sendToStdout } from './send.apply.ts';
import { STREAM } from './stream.ts';

/**
 * A new backup, whose id is its path or `STREAM` and whose output is a `TakenBackup`. It needs no journal, since the file
 * appears in one step. It does need the host's lock, so that no run is half way through the files that it holds.
 */
export interface WantedBackup extends Resource {
  /** For a control plane that has no record of its settings, and whose API server is down. */
  cluster?: Documents['ClusterConfiguration'];
  /** Where a doubtful backup goes instead, or false if none is to be written. */
  ifDoubtful?: string | false;
  /** Public keys of age. */
  encryptTo?: string[];
  /** Takes the stream in place of standard output. */
  upload?: Upload;
  makesFolder?: boolean;
  /** In a folder of backups whose names begin with their time: how many stay, counting this one. */
  keep?: number;
}

export interface TakenBackup extends ClusterOfBackup {
  file: string;
  encrypted: boolean;
  /** In a dry run, about how many. */
  bytes: number;
  /** The paths of the files that it holds besides the snapshot. */
  files: string[];
  /** False if there are `doubts`. Such a backup is written all the same, and replaces none. */
  sound: boolean;
  doubts: string[];
}

export const kind: Kind<WantedBackup, Change & ObservedBackup & { drafts: Draft[] }> = {
  scope: 'host',
  async compare({ id, cluster, ifDoubtful = id, encryptTo, makesFolder }, view) {
    const { host, reporter } = view;
    const folder = dirname(id);
    if (id !== STREAM) {
      await requireMount(host.target, folder);
      if (!makesFolder || (await host.target.stat(folder)))
        await requireOutputFile(view, id, 'backup', looksLikeBackup);
    }
    if (id.endsWith('.age') && !encryptTo) reporter.warn(`Without --encrypt-to, ${id} is not encrypted.`, 'INSECURE');
    const { contents, dbBytes } = await observeBackup(view, cluster);
    if (dbBytes === undefined)
      reporter.warn(
        'The cluster has an external etcd, whose data is not in the backup. Back that up where it runs.',
        'BACKUP_INCOMPLETE',
      );
    const { clusterId, caPins, doubts = [] } = contents;
    const sound = doubts.length === 0;
    const file = sound ? id : ifDoubtful || id;
    const label = labelOf(contents, encryptTo);
    if (id !== STREAM) await requireReplaceable(host, file, label);
    for (const doubt of doubts) reporter.warn(`The backup is doubtful. ${doubt}.`, 'BACKUP_INCOMPLETE');

    const bytes = contents.files.reduce((sum, { content }) => sum + content.length + 1024, dbBytes ?? 0);
    const files = contents.files.map(({ path }) => path);
    view.outputs.set(id, {
      file,
      encrypted: !!encryptTo,
      bytes,
      files,
      clusterId,
      caPins,
      sound,
      doubts,
    } satisfies TakenBackup);
    if (!sound && !ifDoubtful) return [];
    if (id === STREAM) return [{ action: 'write', target: file, contents, dbBytes, drafts: [] }];
    const drafts = await findAbandonedDrafts(host.target, file, label);
    const free = drafts.reduce((sum, { size }) => sum + size, await host.target.freeBytes(folder));
    if (free >= bytes) return [{ action: 'write', target: file, contents, dbBytes, drafts }];
    const message = `The backup needs ${formatSize(bytes)} in ${folder}, and ${formatSize(free)} are free`;
    throw new NodebootError('FILE_ERROR', message, 'Free some space there, or name another folder.');
  },

  async apply({ id, encryptTo, upload, makesFolder, keep }, [change], step) {
    const { target: files } = step.host;
    const { target: file, contents, dbBytes, drafts } = change!;
    const folder = dirname(file);
    if (makesFolder) await files.makeFolder(folder, 0o700);
    for (const { path } of drafts) await files.remove(path);
    if (dbBytes !== undefined) step.reporter.step(`Taking a snapshot of etcd (${formatSize(dbBytes)})`);
    const taken = step.outputs.get(id) as TakenBackup;
    async function* parts(): AsyncIterable<Buffer> {
      const age = encryptTo && (await import('./age/cipher.ts'));
      const snapshot = dbBytes === undefined ? undefined : await openSnapshot(await ownEtcd(step), step.signal);
      const archive = archiveOf(contents, snapshot);
      taken.bytes = 0;
      for await (const part of age ? age.encrypt(archive, encryptTo, stanzaOf(labelOf(contents, encryptTo))) : archive)
        yield ((taken.bytes += part.length), part);
    }
    const write = (): Promise<void> => {
      if (id !== STREAM) return files.writeStream(file, parts(), 0o600);
      return upload ? sendToCommand(step, upload, parts()) : sendToStdout(step, parts());
    };
    await step
      .timed('backup', write)
      .catch(explainTimeout('ETCD_UNAVAILABLE', 'the snapshot of etcd was not finished'));
    // The backup is whole even if this note cannot be written.
    if (taken.sound) await files.write(LAST_BACKUP_FILE, `${formatTime(Date.now())}\n`, 0o600).catch(() => {});
    if (!keep) return;
    const older = (await files.list(folder)).filter((name) => /^\d.*\.tar$/.test(name) && name !== basename(file));
    for (const name of older.reverse().slice(keep - 1)) await files.remove(`${folder}/${name}`);
  },
};
