// A backup is a tar archive of backup.json, files/PATH and etcd.db, in that order, followed by its SHA-256.
import * as z from 'zod/mini';
import type { EtcdMember } from '../etcd/members.ts';
import type { Files } from '../host/files.ts';
import { type ControlPlaneRecord, RECORD_FORMAT } from '../state/record.ts';
import { STATE_FORMAT, type State } from '../state/state.ts';
import { isAddress } from '../support/address.ts';
import { dig } from '../support/data.ts';

export const INDEX_ENTRY = 'backup.json';
export const SNAPSHOT_ENTRY = 'etcd.db';
export const entryOf = (path: string): string => `files${path}`;

export const BACKUP_VERSION = 1;

/** Of all that is not the snapshot, which is held in memory. */
export const MAX_FILE_BYTES = 4 * 2 ** 20;
export const MAX_FILES_BYTES = 16 * 2 ** 20;
export const MAX_FILES = 1000;

export interface BackupFile {
  path: string;
  mode: number;
  /** It goes with etcd's data, as an encryption config does, and so replaces the one that a host has. */
  goesWithData: boolean;
}

export type FileWithContent = BackupFile & { content: string };

export interface ClusterOfBackup {
  /** The UID of the namespace kube-system. */
  clusterId?: string;
  caPins?: string[];
}

/** backup.json. The first backups had neither the fields of `ClusterOfBackup` nor `doubts`. */
export interface BackupIndex extends ClusterOfBackup {
  version: typeof BACKUP_VERSION;
  createdAt: string;
  /** The control plane that it was taken on. */
  hostname: string;
  address: string;
  port: number;
  /** As in state.json and control-plane.json. For a node that kubeadm made, as they would be. */
  state: State;
  record: ControlPlaneRecord;
  /** None with an external etcd, which has no snapshot here either. */
  members: EtcdMember[];
  files: BackupFile[];
  /** Why it may not be what the cluster had. A sound backup has none. */
  doubts?: string[];
}

export const doubtfulWarning = (path: string, doubts: string[]): string =>
  `${path} is a doubtful backup. When it was taken: ${doubts.join('. ')}.`;

export const indexSchema = (index: unknown): z.ZodMiniType =>
  z.object({
    version: z.literal(BACKUP_VERSION),
    createdAt: z.iso.datetime(),
    clusterId: z.optional(z.string()),
    caPins: z.optional(z.array(z.string())),
    doubts: z.optional(z.array(z.string())),
    hostname: z.string(),
    address: z.string().check(z.refine(isAddress)),
    port: z.int(),
    state: STATE_FORMAT.schema(dig(index, 'state')),
    record: RECORD_FORMAT.schema(dig(index, 'record')),
    members: z.array(z.object({ peerURLs: z.array(z.url()), clientURLs: z.optional(z.array(z.url())) })),
    files: z.array(z.object({ path: z.string().check(z.startsWith('/')), mode: z.int(), goesWithData: z.boolean() })),
  });

/** A tar archive begins with the name of its first entry. */
export async function looksLikeBackup(files: Files, path: string): Promise<boolean> {
  const name = `${INDEX_ENTRY}\0`;
  return (await files.stat(path))?.type === 'file' && (await files.readBytes(path, name.length))?.toString() === name;
}
