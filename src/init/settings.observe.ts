// What an init makes of the settings of a cluster that is running: the cluster's, with what has changed in the files.
import { isDeepStrictEqual } from 'node:util';
import { askFor } from '../cluster/admin-api.ts';
import { type Config, type SettingsDocuments, configOfLayers, settingsInFiles } from '../config/config.ts';
import type { Layer } from '../config/layers.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { asStored } from '../config/stored.ts';
import { sharedDefaults } from '../control-plane/cluster-settings.render.ts';
import type { ExistingControlPlane } from '../control-plane/inputs.ts';
import { readUnfinished } from '../engine/journal.ts';
import type { Run } from '../engine/run.ts';
import { type ConfigMap, configMapPath, covers } from '../kube/objects.ts';
import { isUnset } from '../kubelet/configuration.render.ts';
import { FIXED_FIELDS } from '../manifests/check.ts';
import { type Arg, withDefaults } from '../manifests/cluster.ts';
import { type Conflict, mergeSettings } from '../manifests/merge-settings.ts';
import type { NodeRequest } from '../node/inputs.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { lastApplied } from '../state/record.ts';
import { type Fields, dig } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import { isSecretSetting } from '../support/redaction.ts';
import { cut, quoted } from '../support/text.ts';
import { parseYamlFields } from '../support/yaml.ts';

export interface MergedSettings {
  /** Without the fields of the file's KubeletConfiguration that the cluster has changed since. */
  request: NodeRequest;
  /** For `resolveCluster`: the merged ClusterConfiguration, under the options. */
  config: Config;
  /** The kubelet config that all nodes share, as it is and as it is to be. Absent if no file has one. */
  kubelet?: { from: Fields; to: Fields };
}

/** Throws if a file and the cluster disagree on a setting that both have changed. `isPhase` is for `init phase`. */
export async function mergeWithCluster(
  run: Run,
  request: NodeRequest,
  existing: ExistingControlPlane,
  isPhase: boolean,
): Promise<MergedSettings> {
  const { config } = request;
  const files = settingsInFiles(config);
  const applied = await findAppliedFiles(run, request, existing);
  const problems: string[] = [];
  const merge = (kind: keyof SettingsDocuments, live: object | undefined, defaults: object): Fields | undefined => {
    // As in kubeadm, a phase takes a file at its word, if it has no earlier one to compare it with.
    if (!files[kind] || !live || !applied || (isPhase && !applied[kind])) return undefined;
    const [before, file, now] = [applied[kind] ?? {}, files[kind], live].map(asStored) as [Fields, Fields, Fields];
    const { merged, conflicts } = mergeSettings(before, file, now);
    // The file names it for the first time, and nobody has chosen the value that the cluster has.
    const replacesDefault = ({ path, inCluster }: Conflict): boolean =>
      isUnset(dig(before, ...path)) &&
      !isInList(path) &&
      (isUnset(inCluster) || isDeepStrictEqual(inCluster, dig(defaults, ...path)));
    const isReal = (conflict: Conflict): boolean =>
      !NOT_MERGED.includes(conflict.path.join('.')) && !replacesDefault(conflict);
    problems.push(...conflicts.filter(isReal).map((conflict) => describeConflict(config, kind, conflict)));
    return merged;
  };

  const defaultCluster = withDefaults({}, existing.cluster?.kubernetesVersion ?? '');
  const cluster = merge('ClusterConfiguration', existing.cluster, defaultCluster);
  const from =
    files.KubeletConfiguration && (await readSharedKubeletConfig(run, request, existing.stored === 'present'));
  const to = from && existing.cluster && merge('KubeletConfiguration', from, sharedDefaults(existing.cluster));
  if (problems.length > 0 && !config.documents.NodebootConfiguration?.overwriteEdits) {
    const hint =
      "'nodeboot rollout history' shows who changed the cluster. Give the file the cluster's value, or add --overwrite-edits to apply the file's. Nothing was changed.";
    throw new NodebootError('SETTINGS_CONFLICT', problems.join('\n'), hint);
  }

  const document: Layer = { kind: 'ClusterConfiguration', data: cluster ?? {}, locate: () => 'the merged settings' };
  const options = config.layers.filter(({ isOption }) => isOption);
  return {
    request: to ? withoutSuperseded(request, to) : request,
    config: cluster ? configOfLayers(config.command, [document, ...options]) : config,
    kubelet: from && to && { from, to },
  };
}

/** The files that are part of the settings at hand. Undefined if that is not known, and the files then say everything. */
async function findAppliedFiles(
  { host }: Run,
  request: NodeRequest,
  { record, stored }: ExistingControlPlane,
): Promise<SettingsDocuments | undefined> {
  const applied = lastApplied(record, request.existing.state);
  // Without the cluster's answer the settings are this host's, and hold what a killed or failed init has changed.
  if (stored !== 'present') return record?.pendingFiles ?? applied;
  // The node's inputs may then be those of the killed run, which the cluster never got.
  const isKilled =
    !record?.appliedFiles &&
    (await readUnfinished(host.target, RESOURCE_KINDS))?.entries.some(({ target }) => target === CONTROL_PLANE_FILE);
  return isKilled ? undefined : applied;
}

// A change of a fixed field is refused with its own reason, and the timeout is no setting of the cluster.
const NOT_MERGED = [...FIXED_FIELDS, 'apiServer.timeoutForControlPlane'];

const isInList = (path: string[]): boolean => /^extra(Args|Envs|Volumes)$|SANs$/.test(path.at(-2) ?? '');

/** The cluster's kubelet config, or this node's copy while the cluster does not answer. */
async function readSharedKubeletConfig(
  run: Run,
  { existing, kubeconfig }: NodeRequest,
  mayAsk: boolean,
): Promise<Fields | undefined> {
  const asked = mayAsk
    ? await askFor<ConfigMap>(run, configMapPath('kube-system', 'kubelet-config'), kubeconfig)
    : undefined;
  return parseYamlFields(asked?.answer?.data?.kubelet ?? '') ?? existing.settings.kubeletConfig;
}

/** The files in /etc/nodeboot describe this node too, and outrank the cluster here. Any other file was for the cluster. */
function withoutSuperseded(request: NodeRequest, shared: Fields): NodeRequest {
  const { config, spec } = request;
  if (config.overrides || config.command !== 'init') return request;
  const own = Object.entries(config.documents.KubeletConfiguration ?? {});
  const KubeletConfiguration = Object.fromEntries(own.filter(([field, value]) => covers(shared[field], value)));
  const documents = { ...config.documents, KubeletConfiguration };
  return {
    ...request,
    config: { ...config, documents },
    spec: { ...spec, kubeletConfig: nodeSpecOf({ ...config, documents }).kubeletConfig },
  };
}

function describeConflict(
  config: Config,
  kind: keyof SettingsDocuments,
  { path, inFile, inCluster }: Conflict,
): string {
  const show = (value: unknown): string => {
    if (value === undefined) return 'not set';
    const args = path.includes('extraArgs') ? (value as Arg[]) : undefined;
    if (path.includes('extraEnvs') || args?.some((arg) => isSecretSetting(arg.name, arg.value)))
      return value === inFile ? 'one value' : 'another';
    return args?.map((arg) => quoted(arg.value)).join(', ') ?? cut(JSON.stringify(value), 300);
  };
  const place = config.layers.findLast(
    (layer) =>
      layer.kind === kind && !layer.isOption && (inFile === undefined || dig(layer.data, path[0]!) !== undefined),
  );
  return `${place?.locate(path) ?? kind}: ${path.join('.')} is ${show(inFile)} in the file, and ${show(inCluster)} in the cluster; both have changed since the file was last applied`;
}
