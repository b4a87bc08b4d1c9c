import { planWrite } from '../engine/files.ts';
import type { Kind, Resource } from '../engine/resource.ts';
import { readPair } from '../pki/cluster-pki.ts';
import { type Credential, type CredentialChange, findOrder, issueOrder, newKey } from './credential.ts';

/** A certificate, whose path is its id, and its key beside it. */
export interface Certificate extends Resource, Credential {
  /** One that exists is somebody else's to look after. */
  onlyIfAbsent?: boolean;
}

export const kind: Kind<Certificate, CredentialChange, string> = {
  scope: 'file',
  async compare(wanted, view) {
    const { target } = view.host;
    const path = wanted.id;
    const stem = wanted.id.replace(/\.crt$/, '');
    if (wanted.onlyIfAbsent && (await target.lstat(path))) return [];
    const order = await findOrder(wanted, await readPair(stem, view), view);
    if (!order) return [];
    const certificate = { ...(await planWrite(target, path, 0o644)), diff: order.diff, order };
    return order.key ? [certificate] : [await planWrite(target, `${stem}.key`, 0o600), certificate];
  },
  prepare: async (wanted, changes, step) => changes.at(-1)?.order?.key ?? newKey(wanted, step),
  async apply(wanted, changes, step, key) {
    const { certificate } = await issueOrder(wanted, changes.at(-1)!.order!, key, step);
    for (const change of changes) await step.write(change, change.order ? certificate : key);
  },
};
