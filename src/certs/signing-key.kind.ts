import { planWrite } from '../engine/files.ts';
import type { FileChange, Kind, Resource } from '../engine/resource.ts';
import { publicKeyOf, unusable } from '../pki/cluster-pki.ts';
import { type KeySpec, newKey } from './credential.ts';

/** The key pair that signs the tokens of service accounts. Its id is its path without the extension. */
export const kind: Kind<Resource & KeySpec, FileChange, string> = {
  scope: 'file',
  async compare({ id: path }, { read, host }) {
    const [key, published] = await Promise.all([read(`${path}.key`), read(`${path}.pub`)]);
    if (key === undefined && published !== undefined) throw unusable(`${path}.pub has no ${path}.key beside it`);
    if (key !== undefined) publicKeyOf(key, `${path}.key`);
    const missing = [...(key === undefined ? ['key'] : []), ...(published === undefined ? ['pub'] : [])];
    return Promise.all(missing.map((extension) => planWrite(host.target, `${path}.${extension}`, 0o600)));
  },
  prepare: async (pair, changes, step) =>
    changes.length > 1 ? newKey(pair, step) : ((await step.read(`${pair.id}.key`)) ?? ''),
  async apply(_, changes, step, key) {
    for (const change of changes) await step.write(change, change.target.endsWith('.key') ? key : publicKeyOf(key, ''));
  },
};
