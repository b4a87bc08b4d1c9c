import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { pinsOf } from '../pki/inspect.ts';
import { CA_CERTIFICATE, DATA_FILE, KUBELET_KUBECONFIG } from '../support/paths.ts';

const schema = z.object({
  version: z.literal(1),
  /** The UID of the namespace kube-system. etcd's own ID is the same for an empty folder, and changes in a restore. */
  clusterId: z.string(),
  caPins: z.array(z.string()),
  /** Absent for an external etcd. */
  dataDir: z.optional(z.string()),
  /** The mount points, other than the root, that hold etcd's data and its log. */
  mounts: z.array(z.string()),
});

/** data.json: whose data this control plane serves. It is in no journal or generation, so nothing takes it back. */
export type DataRecord = z.infer<typeof schema>;

const FORMAT: Format = { version: 1, schema: () => schema, hint: 'Remove it, and run the command again.' };

/** `kubeadm reset` leaves the file behind, and then it describes a control plane that is gone. */
export async function readDataRecord(files: Files): Promise<DataRecord | undefined> {
  const record = await readStored<DataRecord>(files, DATA_FILE, FORMAT);
  if (!record || !((await files.lstat(KUBELET_KUBECONFIG)) ?? (await files.lstat(manifestPath('etcd')))))
    return undefined;
  const pins = pinsOf((await files.read(CA_CERTIFICATE)) ?? '');
  return pins.length === 0 || pins.some((pin) => record.caPins.includes(pin)) ? record : undefined;
}

/** A copy of the cluster's ID that goes wherever the data does. */
export const stampPathOf = (dataDir: string): string => `${dataDir}/member/nodeboot-cluster`;
