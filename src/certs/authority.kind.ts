import { planWrite } from '../engine/files.ts';
import type { FileChange, Kind, Resource } from '../engine/resource.ts';
import { type Identity, issue, publicKeyOf } from '../pki/cluster-pki.ts';
import { type KeySpec, newKey, readAuthority } from './credential.ts';

/** A CA, whose id is its path without the extension. One that exists is never replaced. */
export interface Authority extends Resource, KeySpec {
  commonName: string;
  validityMs: number;
}

// The key comes first, so that a run which is cut off between the two leaves no CA that looks external.
export const kind: Kind<Authority, FileChange, string> = {
  scope: 'file',
  async compare({ id: path }, view) {
    const { certificate, key } = await readAuthority(path, view);
    if (certificate !== undefined) return [];
    if (key !== undefined) publicKeyOf(key, `${path}.key`);
    const { target } = view.host;
    const newKeyFile = key ? [] : [await planWrite(target, `${path}.key`, 0o600)];
    return [...newKeyFile, await planWrite(target, `${path}.crt`, 0o644)];
  },
  prepare: async (ca, changes, step) =>
    changes.length > 1 ? newKey(ca, step) : ((await step.read(`${ca.id}.key`)) ?? ''),
  async apply({ commonName, validityMs }, changes, step, key) {
    const subject: Identity = { commonName, altNames: [commonName], usages: [], isCa: true };
    const certificate = await issue(subject, key, validityMs);
    for (const change of changes) await step.write(change, change.target.endsWith('.key') ? key : certificate);
  },
};
