// What frees the space of one member of etcd.
import { type Api, allowStatus } from '../kube/api.ts';
import type { Alarm } from './maintenance.observe.ts';

/**
 * Drops the history before a revision, and waits until this member has freed its pages. A member that has heard of the
 * compaction from another waits as well, and then refuses it.
 */
export async function compact(member: Api, revision: string, signal: AbortSignal): Promise<void> {
  const options = { body: { revision, physical: true }, signal, timeoutMs: Infinity };
  await member.call('POST', '/v3/kv/compaction', options).catch(allowStatus(400));
}

/** Writes the member's file anew. It serves no read or write meanwhile. */
export async function defragment(member: Api, signal: AbortSignal): Promise<void> {
  await member.call('POST', '/v3/maintenance/defragment', { body: {}, signal, timeoutMs: Infinity });
}

/** Lifts this alarm for whichever members it names, even those that have left. */
export async function disarm(member: Api, alarm: Alarm, signal: AbortSignal): Promise<void> {
  const call = (body: object): Promise<{ alarms?: { memberID?: string; alarm?: Alarm }[] }> =>
    member.call('POST', '/v3/maintenance/alarm', { body, signal });
  for (const raised of (await call({ action: 'GET' })).alarms ?? [])
    if (raised.alarm === alarm) await call({ ...raised, action: 'DEACTIVATE' });
}
