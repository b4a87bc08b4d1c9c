// A host cannot read its encrypted backups, yet must know which are its own before it replaces or removes one.
import * as z from 'zod/mini';
import { checksumOf } from '../support/checksum.ts';
import { parseJson } from '../support/data.ts';
import { noteOf } from './age/header.ts';
import type { BackupIndex } from './format.ts';

const STANZA = 'nodeboot-backup';

const schema = z.object({
  version: z.literal(1),
  createdAt: z.iso.datetime(),
  clusterId: z.optional(z.string()),
  caPins: z.optional(z.array(z.string())),
  doubts: z.optional(z.array(z.string())),
  nodeName: z.string(),
  /** Tells apart two hosts whose nodes have one name. */
  writer: z.string(),
  hasSnapshot: z.boolean(),
  /** A digest of the public keys, if it is encrypted. */
  keys: z.optional(z.string()),
});

/** Whose backup a file is. An encrypted one has this in its header for anyone to read, so it must hold no secret. */
export type BackupLabel = z.infer<typeof schema>;

export const labelOf = (index: BackupIndex, encryptTo?: string[]): BackupLabel => ({
  version: 1,
  createdAt: index.createdAt,
  clusterId: index.clusterId,
  caPins: index.caPins,
  doubts: index.doubts,
  nodeName: index.state.nodeName,
  writer: checksumOf(`${index.hostname} ${index.address} ${index.state.nodeName}`),
  hasSnapshot: index.members.length > 0,
  keys: digestOfKeys(encryptTo),
});

export const digestOfKeys = (keys?: string[]): string | undefined => keys && checksumOf(keys.toSorted().join());

export const stanzaOf = (label: BackupLabel): string[] => [
  STANZA,
  Buffer.from(JSON.stringify(label)).toString('base64url'),
];

/** From the beginning of an encrypted file. Undefined unless nodeboot has encrypted it. */
export const labelIn = (head: Buffer): BackupLabel | undefined =>
  schema.safeParse(parseJson(Buffer.from(noteOf(head, STANZA) ?? '', 'base64url').toString())).data;
