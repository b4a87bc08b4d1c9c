// What a rollout makes of a cluster's settings, and of one node's.
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { ADDONS_CHANGE, FILE_SET } from '../kube/settings.observe.ts';
import type { FileSet } from '../manifests/carried-files.ts';
import { type Cluster, withDefaults } from '../manifests/cluster.ts';
import { renderClusterConfig } from '../manifests/config-maps.render.ts';
import { checksumOf } from '../support/checksum.ts';
import { type Fields, dig, isEmpty, isFields, mergeFields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { toYaml } from '../support/yaml.ts';

const fields = z.optional(z.looseObject({}));
// It becomes part of a URL and of a path.
const version = z.optional(z.string().check(z.regex(/^v1\.\d+\.\d+([-+][\w.+-]{1,100})?$/)));

export const changeSchema = z.object({
  /** With a leading `v`. Only a change that names one replaces programs. */
  kubernetesVersion: version,
  /** In place of that: the kubelets alone take this version, as they must before the API servers go down to it. */
  kubeletVersion: version,
  /** Merge patches for the KubeletConfiguration and the ClusterConfiguration that the cluster stores. */
  kubelet: fields,
  cluster: fields,
  /** The set of files that the control planes are to have, and the paths in it that the command has named. */
  files: z.optional(z.extend(FILE_SET, { given: z.optional(z.array(z.string())) })),
  /** No node takes part in this. */
  addons: z.optional(ADDONS_CHANGE),
  /** `kubelet` is for the selected nodes alone. They keep it, and the cluster never stores it. */
  isNarrowed: z.optional(z.boolean()),
  /** `kubelet` also takes the place of all that earlier rollouts gave to selected nodes. */
  replacesSelected: z.optional(z.boolean()),
});

/** `isStored` says that the cluster has stored the change, and may have been edited since. */
export type SettingsChange = z.infer<typeof changeSchema> & { isStored?: boolean };

/** The version that a change gives to each kubelet that nodeboot has installed. */
export const kubeletVersionAfter = (change: SettingsChange): string | undefined =>
  change.kubeletVersion ?? change.kubernetesVersion;

/** A node's kubelet config, before its own settings are laid over it. */
export interface KubeletBase {
  shared: Fields;
  /** A merge patch, from rollouts that were narrowed to this node. */
  selected?: Fields;
}

export function kubeletAfter(change: SettingsChange, { shared, selected = {} }: KubeletBase): KubeletBase {
  const { kubelet = {}, isNarrowed, replacesSelected, isStored } = change;
  const earlier = replacesSelected ? {} : selected;
  const next = isNarrowed ? compose(earlier, kubelet) : without(earlier, kubelet);
  return {
    shared: isNarrowed || isStored ? shared : mergeFields(shared, kubelet),
    selected: isEmpty(next) ? undefined : next,
  };
}

export const flatten = ({ shared, selected = {} }: KubeletBase): Fields => mergeFields(shared, selected);

/** The one merge patch that does what these two do. */
function compose(first: Fields, second: Fields): Fields {
  const entries = Object.entries(second).map(([key, value]) => {
    const under = dig(first, key);
    return [key, isFields(under) && isFields(value) ? compose(under, value) : value] as const;
  });
  return { ...first, ...Object.fromEntries(entries) };
}

function without(patch: Fields, named: Fields): Fields {
  const entries = Object.entries(patch).flatMap(([key, value]) => {
    const other = dig(named, key);
    if (other === undefined) return [[key, value] as const];
    const rest = isFields(value) && isFields(other) ? without(value, other) : {};
    return isEmpty(rest) ? [] : [[key, rest] as const];
  });
  return Object.fromEntries(entries);
}

export function clusterAfter({ kubernetesVersion, cluster = {}, isStored }: SettingsChange, stored: Cluster): Cluster {
  return isStored ? stored : withDefaults(mergeFields({ ...stored }, { ...cluster, kubernetesVersion }), '');
}

/** Undefined if no rollout has carried files, and the control planes then keep whatever they have. */
export const filesAfter = ({ files, isStored }: SettingsChange, stored: FileSet | undefined): FileSet | undefined =>
  files && !isStored ? { id: files.id, paths: files.paths } : stored;

/** A change that brings files replaces what was edited on a control plane. One that catches up does not. */
export const replacesEditedFiles = ({ files, isStored }: SettingsChange): boolean => !!files && !isStored;

const digestOf = (text: string): string => checksumOf(text).slice(0, 16);

export const kubeletDigest = (base: KubeletBase): string => digestOf(toYaml(flatten(base)));

export const clusterDigest = (cluster: Cluster): string => digestOf(renderClusterConfig(cluster));

// Each of these would have a node run programs from a place that its own administrator did not choose.
const SOURCE_FIELDS = [
  ...['staticPodPath', 'staticPodURL', 'staticPodURLHeader', 'volumePluginDir'],
  ...['imageRepository', 'dns.imageRepository', 'etcd.local.imageRepository'],
];

/** For two kubelet configs, or two ClusterConfigurations. */
export function refuseNewSources(from: object, to: object): void {
  const valueIn = (fields: object, path: string): unknown => dig(fields, ...path.split('.')) || undefined;
  const changed = SOURCE_FIELDS.filter((path) => !isDeepStrictEqual(valueIn(from, path), valueIn(to, path)));
  if (changed.length === 0) return;
  throw new NodebootError(
    'CONFIG_INVALID',
    `A rollout does not change where a node's programs come from, and this one would change ${changed.join(', ')}`,
    "Keep the value that the nodes have. To change it, edit the cluster's ConfigMap and run 'nodeboot upgrade node' on each node.",
  );
}
