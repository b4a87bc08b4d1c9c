// What one member of etcd says of itself.
import { createHash } from 'node:crypto';
import { NodebootError, NotYet } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import type { Api } from './api.ts';

export interface EtcdStatus {
  version: string;
  dbBytes: number;
  /** Such as a full database. */
  alarms: string[];
}

type Reply = { version?: string; dbSize?: string; leader?: string; errors?: string[] };

const HINT = "See 'etcdctl endpoint status --cluster', and the log of that member.";

/** Rejects unless the member has a leader. */
export async function etcdStatus(member: Api, signal: AbortSignal): Promise<EtcdStatus> {
  const reply = await member.call<Reply>('POST', '/v3/maintenance/status', { body: {}, signal });
  const { version = '', dbSize = '0', leader, errors = [] } = reply;
  if (!leader) throw new NotYet('ETCD_UNAVAILABLE', `The etcd member at ${member.server} has no leader`, HINT);
  return { version: excerpt(version), dbBytes: Number(dbSize), alarms: errors.map((text) => excerpt(text)) };
}

const HASH_BYTES = 32;

/** The bytes of a snapshot file: the database, and then its SHA-256. Throws after the last if the two do not agree. */
export async function* etcdSnapshot(member: Api, signal: AbortSignal): AsyncIterable<Buffer> {
  const hash = createHash('sha256');
  let tail = Buffer.alloc(0);
  for await (const { object } of member.watch<{ blob?: string }>('/v3/maintenance/snapshot', signal)) {
    const part = Buffer.from(object.blob ?? '', 'base64');
    const unhashed = Buffer.concat([tail, part]);
    hash.update(unhashed.subarray(0, -HASH_BYTES));
    tail = unhashed.subarray(-HASH_BYTES);
    yield part;
  }
  if (hash.digest().equals(tail)) return;
  throw new NodebootError('ETCD_UNAVAILABLE', `The snapshot from ${member.server} does not match its checksum`, HINT);
}
