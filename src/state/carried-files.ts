import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import { hasOwnKeys } from '../manifests/encryption-keys.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { CARRIED_FILES_FILE } from '../support/paths.ts';

const file = z.object({ path: z.string(), content: z.string() });

const schema = z.object({
  version: z.literal(1),
  /** Of the cluster's set of files. Empty for none. */
  id: z.string(),
  /** `original` is what the host had there before the first rollout of that path. */
  files: z.array(z.extend(file, { original: z.optional(z.string()) })),
  /** The originals that the last change put back, for a run that finishes that change. */
  released: z.array(file),
});

/** files.json: the files that rollouts have carried to this control plane. */
export type CarriedFiles = z.infer<typeof schema>;

const FORMAT: Format = { version: 1, schema: () => schema, hint: "Remove it, and run 'nodeboot upgrade node'." };

export const readCarriedFiles = (files: Reader): Promise<CarriedFiles | undefined> =>
  readStored(files, CARRIED_FILES_FILE, FORMAT);

/** The paths that no longer hold what was carried there, unless a rotation has changed their keys. */
export async function findEditedFiles(files: Reader, carried: CarriedFiles | undefined): Promise<string[]> {
  const found = (carried?.files ?? []).map(async ({ path, content }) => {
    const present = await files.read(path);
    return present === content || hasOwnKeys(present) ? [] : path;
  });
  return (await Promise.all(found)).flat();
}
