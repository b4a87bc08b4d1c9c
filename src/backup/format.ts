// A backup is a tar archive of backup.json, files/PATH and etcd.db, in that order, followed by its SHA-256.
import * as z from 'zod/mini';
import type { Snapshot } from '../etcd/maintenance.observe.ts';
import type { EtcdMember } from '../etcd/members.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { pinsOf } from '../pki/inspect.ts';
import type { Pods } from '../state/pods.observe.ts';
import { type ControlPlaneRecord, RECORD_FORMAT } from '../state/record.ts';
import { STATE_FORMAT, type State } from '../state/state.ts';
import { isAddress } from '../support/address.ts';
import { dig } from '../support/data.ts';
import { type TarEntry, readTar, textEntry, writeTar } from '../support/tar.ts';
import { withHash } from '../support/trailing-hash.ts';
import { parseYamlFields } from '../support/yaml.ts';

export const BACKUP_VERSION = 1;

const memberSchema: z.ZodMiniType = z.object({ peerURLs: z.array(z.url()), clientURLs: z.optional(z.array(z.url())) });

/**
 * The fields of backup.json. To add one, list it here and give it its value in backup.observe.ts. It must be optional,
 * because earlier backups lack it. For `backup verify` to show it, add it to the result in verify.ts and the text in backup.cli.ts.
 */
const indexSchema = (index: unknown) =>
  z.object({
    version: z.literal(BACKUP_VERSION),
    createdAt: z.iso.datetime(),
    /** The UID of the namespace kube-system. */
    clusterId: z.optional(z.string()),
    caPins: z.optional(z.array(z.string())),
    /** Why it may not be what the cluster had. A sound backup has none. */
    doubts: z.optional(z.array(z.string())),
    /** The control plane that it was taken on. */
    hostname: z.string(),
    address: z.string().check(z.refine(isAddress)),
    port: z.int(),
    /** As in state.json and control-plane.json. For a node that kubeadm made, as they would be. */
    state: STATE_FORMAT.schema(dig(index, 'state')) as z.ZodMiniType<State>,
    record: RECORD_FORMAT.schema(dig(index, 'record')) as z.ZodMiniType<ControlPlaneRecord>,
    /** None with an external etcd, which has no snapshot here either. */
    members: z.array(memberSchema as z.ZodMiniType<EtcdMember>),
    /** A file that `goesWithData`, as an encryption config does, replaces the one that a host has. */
    files: z.array(z.object({ path: z.string().check(z.startsWith('/')), mode: z.int(), goesWithData: z.boolean() })),
  });

export type BackupIndex = z.infer<ReturnType<typeof indexSchema>>;
export type ClusterOfBackup = Pick<BackupIndex, 'clusterId' | 'caPins'>;
export type FileWithContent = BackupIndex['files'][number] & { content: string };

/** All of a backup but its snapshot. */
export interface BackupContents extends BackupIndex {
  files: FileWithContent[];
}

export const INDEX_ENTRY = 'backup.json';
export const SNAPSHOT_ENTRY = 'etcd.db';
export const entryOf = (path: string): string => `files${path}`;

/** Limits of the contents, which are held in memory. */
export const MAX_FILE_BYTES = 4 * 2 ** 20;
export const MAX_FILES_BYTES = 16 * 2 ** 20;
export const MAX_FILES = 1000;

/** The bytes of a backup. */
export function archiveOf(contents: BackupContents, snapshot?: Snapshot): AsyncIterable<Buffer> {
  const index: BackupIndex = { ...contents, files: contents.files.map(({ content, ...file }) => file) };
  const entries = [
    textEntry(INDEX_ENTRY, `${JSON.stringify(index, undefined, 2)}\n`, 0o600),
    ...contents.files.map((file) => textEntry(entryOf(file.path), file.content, file.mode)),
    ...(snapshot ? [{ name: SNAPSHOT_ENTRY, mode: 0o600, ...snapshot }] : []),
  ];
  return withHash(writeTar(entries));
}

/** A tar archive begins with the name of its first entry. */
export const isArchive = (head: Buffer): boolean =>
  head.toString('latin1', 0, INDEX_ENTRY.length + 1) === `${INDEX_ENTRY}\0`;

export const entriesOf = (archive: AsyncIterable<Buffer>, name: string): AsyncIterable<TarEntry> =>
  readTar(archive, { name, maxBytes: Infinity, maxEntries: MAX_FILES + 2 });

/** The path of the first field of a backup.json that is not valid. */
export const findDamagedField = (index: unknown): string | undefined =>
  indexSchema(index).safeParse(index).error?.issues[0]?.path.join('.');

export const contentOf = (files: FileWithContent[], path: string): string =>
  files.find((file) => file.path === path)?.content ?? '';

export const caPinsOf = (files: FileWithContent[], certificatesDir: string): string[] =>
  pinsOf(contentOf(files, `${certificatesDir}/ca.crt`));

export const podsOf = (files: FileWithContent[]): Pods =>
  Object.fromEntries(
    COMPONENTS.flatMap((name) => {
      const pod = parseYamlFields(contentOf(files, manifestPath(name)));
      return pod ? [[name, pod]] : [];
    }),
  );

export const doubtfulWarning = (path: string, doubts: string[]): string =>
  `${path} is a doubtful backup. When it was taken: ${doubts.join('. ')}.`;
