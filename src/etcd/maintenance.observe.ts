// What one member of etcd says of itself.
import type { Api } from '../kube/api.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { HASH_BYTES, withoutHash } from '../support/trailing-hash.ts';

export interface EtcdStatus {
  version: string;
  /** The size of its file, which counts against the quota, and the part of that which holds data. */
  dbBytes: number;
  usedBytes: number;
  /** etcd says this from version 3.6. */
  quotaBytes?: number;
  /** Such as a full database. */
  alarms: string[];
  hasLeader: boolean;
  isLeader: boolean;
  revision: string;
  /** How many entries of the cluster's log are in its database. */
  appliedIndex: number;
}

type Reply = Partial<
  Record<'version' | 'dbSize' | 'dbSizeInUse' | 'dbSizeQuota' | 'leader' | 'raftAppliedIndex', string>
> & {
  header?: { member_id?: string; revision?: string };
  errors?: string[];
};

const HINT = "See 'nodeboot etcd status', and the log of that member.";

export async function askStatus(member: Api, signal: AbortSignal): Promise<EtcdStatus> {
  const reply = await member.call<Reply>('POST', '/v3/maintenance/status', { body: {}, signal });
  return {
    version: excerpt(reply.version ?? ''),
    dbBytes: Number(reply.dbSize ?? 0),
    usedBytes: Number(reply.dbSizeInUse ?? reply.dbSize ?? 0),
    quotaBytes: Number(reply.dbSizeQuota) || undefined,
    alarms: reply.errors?.map((text) => excerpt(text)) ?? [],
    hasLeader: !!reply.leader,
    isLeader: !!reply.leader && reply.leader === reply.header?.member_id,
    revision: reply.header?.revision ?? '0',
    appliedIndex: Number(reply.raftAppliedIndex ?? 0),
  };
}

export type Alarm = 'NOSPACE' | 'CORRUPT';

/** Every member lists the alarms of all. */
export const hasAlarm = (status: Pick<EtcdStatus, 'alarms'> | undefined, alarm: Alarm): boolean =>
  status?.alarms.some((text) => text.includes(`alarm:${alarm}`)) ?? false;

export const alarmHint = (status: EtcdStatus): string =>
  hasAlarm(status, 'CORRUPT')
    ? "Remove the member that it names and join it again, or run 'nodeboot restore' with a backup."
    : "Run 'nodeboot etcd defrag' on a control plane.";

/** The member's status. Rejects with an error that can be retried while it has no leader. */
export async function requireLeader(member: Api, signal: AbortSignal): Promise<EtcdStatus> {
  const status = await askStatus(member, signal);
  if (status.hasLeader) return status;
  throw new RetryableError('ETCD_UNAVAILABLE', `The etcd member at ${member.server} has no leader`, HINT);
}

export interface Snapshot {
  size: number;
  /** The database, and then its SHA-256. It throws before the hash if the two do not agree. */
  content: AsyncIterable<Buffer>;
}

type Part = { blob?: Uint8Array; remaining_bytes?: string };

const bytesOf = ({ blob = new Uint8Array() }: Part = {}): Buffer =>
  Buffer.from(blob.buffer, blob.byteOffset, blob.length);

/** Starts to download a snapshot from one member. This needs no quorum. */
export async function openSnapshot(member: Api, signal: AbortSignal): Promise<Snapshot> {
  const events = member.watch<Part>('/v3/maintenance/snapshot', signal)[Symbol.asyncIterator]();
  const next = async (): Promise<Part | undefined> =>
    ((await events.next()).value as { object: Part } | undefined)?.object;
  const first = await next();
  const size = bytesOf(first).length + Number(first?.remaining_bytes ?? 0) + HASH_BYTES;
  const mismatch = (): Error =>
    new NodebootError('ETCD_UNAVAILABLE', `The snapshot from ${member.server} does not match its checksum`, HINT);
  async function* parts(): AsyncIterable<Buffer> {
    for (let part = first; part; part = await next()) yield bytesOf(part);
  }
  async function* content(): AsyncIterable<Buffer> {
    yield yield* withoutHash(parts(), mismatch);
  }
  return { size, content: content() };
}
