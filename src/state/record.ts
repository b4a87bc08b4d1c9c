import * as z from 'zod/mini';
import type { SettingsDocuments } from '../config/config.ts';
import { clusterConfiguration } from '../config/schemas/cluster.ts';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { checksumOf } from '../support/checksum.ts';
import { mergeFields } from '../support/data.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import { type State, stateText } from './state.ts';

const recordSchema = () =>
  z.object({
    version: z.literal(1),
    cluster: clusterConfiguration.check(z.refine(({ kubernetesVersion }) => kubernetesVersion)),
    /** A digest of each API object and token as it was last applied, by name. */
    applied: z.record(z.string(), z.string()),
    /** The taints that were put on the Node. */
    taints: z.optional(z.array(z.object({ key: z.string(), value: z.optional(z.string()), effect: z.string() }))),
    /** The KubeProxyConfiguration as it was last applied. */
    proxyConfig: z.optional(z.looseObject({})),
    /** The config files' documents as they were last applied. A later run applies only what has changed in them. */
    appliedFiles: z.optional(documents()),
    /** The documents of a later init, while they are part of `cluster` here and the cluster has yet to store them. */
    pendingFiles: z.optional(documents()),
  });

const documents = (): z.ZodMiniType<SettingsDocuments> => z.record(z.string(), z.looseObject({}));

/**
 * control-plane.json. A later run changes in the cluster only what it would do differently from the run that is
 * recorded here, so an administrator's edits and deletions stand.
 */
export type ControlPlaneRecord = Omit<z.infer<ReturnType<typeof recordSchema>>, 'cluster'> & { cluster: Cluster };

export const RECORD_FORMAT: Format = {
  version: 1,
  schema: () => recordSchema(),
  hint: 'Remove it, and run the command again.',
};

export async function readRecord(files: Files): Promise<ControlPlaneRecord | undefined> {
  const record = await readStored<ControlPlaneRecord>(files, CONTROL_PLANE_FILE, RECORD_FORMAT);
  return record && { ...record, cluster: withDefaults(record.cluster, '') };
}

/** Of a control plane that has run. A record that does not say is older than the field, and the node's inputs then do. */
export function lastApplied(record: ControlPlaneRecord | undefined, state: State | undefined): SettingsDocuments {
  if (record?.appliedFiles) return record.appliedFiles;
  const { ClusterConfiguration: cluster, KubeletConfiguration } = state?.inputs ?? {};
  // Options may have set these, and a file that lacks them has then not taken them out.
  const ofOptions = { imageRepository: null, featureGates: null, apiServer: { certSANs: null } };
  return { ClusterConfiguration: cluster && mergeFields(cluster, ofOptions), KubeletConfiguration };
}

export const digestOf = (value: unknown): string => checksumOf(stateText(value)).slice(0, 32);
