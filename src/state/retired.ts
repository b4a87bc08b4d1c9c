import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import { checksumOf } from '../support/checksum.ts';
import { RETIRED_FILE } from '../support/paths.ts';

const schema = z.object({
  version: z.literal(1),
  /** The pins of the cluster's earlier CAs. A config or a backup that names one is still of this cluster. */
  caPins: z.array(z.string()),
  /** The checksums of earlier certificate keys. A config that names one must not bring it back. */
  certificateKeys: z.array(z.string()),
});

/** retired.json: what rotations have replaced on this host. */
export type Retired = z.infer<typeof schema>;

const FORMAT: Format = {
  version: 1,
  schema: () => schema,
  hint: "Remove it, and give this node's config the present pin and certificate key.",
};

export const readRetired = async (files: Reader): Promise<Retired> =>
  (await readStored<Retired>(files, RETIRED_FILE, FORMAT)) ?? { version: 1, caPins: [], certificateKeys: [] };

export const checksumOfKey = (certificateKey: string): string => checksumOf(certificateKey.trim().toLowerCase());
