import * as z from 'zod/mini';
import type { SettingsDocuments } from '../config/config.ts';
import { clusterConfiguration } from '../config/schemas/cluster.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import type { Taint } from '../kubelet/taints.ts';
import { checksumOf } from '../support/checksum.ts';
import { type Fields, mergeFields } from '../support/data.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import { type State, stateText } from './state.ts';

/**
 * control-plane.json. A later run changes in the cluster only what it would do differently from the run that is
 * recorded here, so an administrator's edits and deletions stand.
 */
export interface ControlPlaneRecord {
  version: 1;
  cluster: Cluster;
  /** A digest of each API object and token as it was last applied, by name. */
  applied: Record<string, string>;
  /** Those that were put on the Node. */
  taints?: Taint[];
  /** The KubeProxyConfiguration as it was last applied. */
  proxyConfig?: Fields;
  /** The config files' documents as they were last applied. A later run applies only what has changed in them. */
  appliedFiles?: SettingsDocuments;
  /** Those of a later init, while they are part of `cluster` here and the cluster has yet to store them. */
  pendingFiles?: SettingsDocuments;
}

export const RECORD_FORMAT: Format = {
  version: 1,
  schema: () =>
    z.object({
      version: z.literal(1),
      cluster: clusterConfiguration.check(z.refine(({ kubernetesVersion }) => kubernetesVersion)),
      applied: z.record(z.string(), z.string()),
      taints: z.optional(z.array(z.object({ key: z.string(), effect: z.string() }))),
      proxyConfig: z.optional(z.looseObject({})),
      appliedFiles: z.optional(z.record(z.string(), z.looseObject({}))),
      pendingFiles: z.optional(z.record(z.string(), z.looseObject({}))),
    }),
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
