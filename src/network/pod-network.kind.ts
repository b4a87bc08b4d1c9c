import type { Kind } from '../engine/resource.ts';
import { allowCode } from '../support/errors.ts';
import { readNetworkRecord } from './record.ts';
import { removalOf } from './removal.apply.ts';

/** All that the built-in network has put on a host. The daemon makes it, so a run only removes it. */
export const kind: Kind = {
  scope: 'host',
  async remove(_, { host }) {
    const record = await readNetworkRecord(host.target).catch(allowCode('STATE_UNREADABLE'));
    return record ? [removalOf(host, record)] : [];
  },
};
