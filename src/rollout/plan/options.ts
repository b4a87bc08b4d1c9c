// From a command line and its config file to the change that they ask for.
import { isDeepStrictEqual } from 'node:util';
import { type Config, configOfLayers, originOf } from '../../config/config.ts';
import type { Documents } from '../../config/kinds.ts';
import type { Layer } from '../../config/layers.ts';
import { type Removal, withoutEntries } from '../../config/named-lists.ts';
import { invalidConfig } from '../../config/problems.ts';
import { asStored } from '../../config/stored.ts';
import { resolveCluster } from '../../control-plane/cluster-settings.render.ts';
import { DETECTED_FIELDS, buildKubeletConfig } from '../../kubelet/configuration.render.ts';
import { parseGates } from '../../kubelet/flag.ts';
import { requireValidSettings, validateFields } from '../../kubelet/validate.ts';
import { checkControlPlane, fixedDifferences } from '../../manifests/check.ts';
import { type Arg, type Cluster, withDefaults } from '../../manifests/cluster.ts';
import { settingsNotStored } from '../../manifests/config-maps.render.ts';
import { isHardened, kubeletHardening, withHardening } from '../../manifests/hardening.ts';
import { isWholeVersion } from '../../manifests/version-label.ts';
import { digestOf } from '../../state/record.ts';
import { type Fields, diffFields, isFields, mergeFields } from '../../support/data.ts';
import { parseDuration } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import type { Reporter } from '../../support/reporter.ts';
import { type SettingsChange, refuseNewSources } from '../../upgrade/settings-change.ts';
import type { Pace } from '../record.ts';
import type { Settings } from '../stored-settings.ts';

export type Spec = NonNullable<NonNullable<Documents['NodebootConfiguration']>['rollout']>;

export const specOf = ({ documents }: Config): Spec => documents.NodebootConfiguration?.rollout ?? {};

const removalsOf = ({ layers }: Config): Removal[] => layers.flatMap(({ removals = [] }) => removals);

const versionOf = (config: Config): string | undefined => specOf(config).kubernetesVersion?.replace(/^v?/, 'v');

/** The same for the same version, settings and nodes, however fast they are to go. */
export function requestOf(config: Config): string {
  const { KubeletConfiguration, ClusterConfiguration } = config.documents;
  const {
    selector,
    replace = false,
    files,
    containerdVersion,
    restart,
    reboot,
    ifRequired,
    removeAddons,
  } = specOf(config);
  const removals = [removalsOf(config)].find((list) => list.length > 0);
  return digestOf({
    version: versionOf(config),
    KubeletConfiguration,
    ClusterConfiguration,
    selector,
    replace,
    removals,
    ...{ files, containerdVersion, restart, reboot, ifRequired, removeAddons },
    addons: config.documents.NodebootConfiguration?.addons,
    localBalancer: config.documents.NodebootConfiguration?.localBalancer,
    hardened: config.documents.NodebootConfiguration?.hardened,
  });
}

/** It names nothing, and so stands for the rollout that is under way, or else for the cluster's stored settings. */
export const isBare = (config: Config): boolean => requestOf(config) === requestOf({ ...config, documents: {} });

const DEFAULT_PACE: Pace = {
  maxUnavailable: '1',
  timeoutMs: 600_000,
  ignoredChecks: [],
  skipDrain: false,
  deleteEmptyDirData: false,
};

export function paceOf(config: Config, earlier = DEFAULT_PACE): Pace {
  const { maxUnavailable, ignorePreflightErrors: ignoredChecks, skipDrain, deleteEmptyDirData, force } = specOf(config);
  const timeoutMs = parseDuration(config.documents.NodebootConfiguration?.timeout ?? '');
  if (timeoutMs === 0) throw new NodebootError('USAGE', 'The timeout is zero', 'Give a node time, such as 10m.');
  const given = { maxUnavailable, timeoutMs, ignoredChecks, skipDrain, deleteEmptyDirData, force };
  return mergeFields({ ...earlier }, given) as unknown as Pace;
}

/** A file of which nothing is used must not pass for one that has been rolled out. */
export function checkUse({ layers, documents }: Config, reporter: Reporter): void {
  const { KubeletConfiguration, ClusterConfiguration, NodebootConfiguration, ...others } = documents;
  const { rollout, timeout, assumeYes, addons, localBalancer, hardened, ...ofNode } = NodebootConfiguration ?? {};
  const unused = [...Object.keys(others).map((kind) => `the ${kind}`), ...Object.keys(ofNode)];
  const isUsed = ({ kind, data, removals = [] }: Layer): boolean => {
    const fields = Object.keys(data).filter((field) => data[field] !== undefined && !DETECTED_FIELDS.includes(field));
    if (kind === 'NodebootConfiguration') return fields.some((field) => !(field in ofNode));
    return !(kind in others) && (fields.length + removals.length > 0 || rollout?.replace === true);
  };
  const ofFile = layers.filter(({ isOption }) => !isOption);
  if (ofFile.length > 0 && !ofFile.some(isUsed)) {
    const file = ofFile[0]!.locate([]).replace(/:\d+$/, '');
    const hint = 'Give it a KubeletConfiguration or a ClusterConfiguration with the settings to change.';
    throw invalidConfig(
      [`${file} holds nothing that a rollout uses${unused.length > 0 ? `, only ${unused.join(', ')}` : ''}`],
      hint,
    );
  }
  if (unused.length > 0) reporter.warn(`A rollout does not use ${unused.join(', ')}.`, 'INPUT_UNUSED');
}

export function changeOfConfig(config: Config, stored: Settings, reporter: Reporter): SettingsChange {
  const { KubeletConfiguration, ClusterConfiguration } = config.documents;
  const { selector, replace } = specOf(config);
  if (replace && !KubeletConfiguration && !ClusterConfiguration)
    throw new NodebootError('USAGE', '--replace is given, and no settings', 'Name a file with --config.');

  const { localBalancer, hardened } = config.documents.NodebootConfiguration ?? {};
  const ofCluster = ClusterConfiguration ?? localBalancer ?? hardened;
  const kubernetesVersion = versionOf(config);
  const version = kubernetesVersion ?? stored.cluster.kubernetesVersion;
  const given = KubeletConfiguration && kubeletPatch(config, stored.kubelet, version, reporter);
  const isOwed = hardened || (replace && given && isHardened(stored.cluster));
  const kubelet = isOwed ? { ...given, ...kubeletHardening(mergeFields(stored.kubelet, given ?? {})) } : given;
  return {
    kubernetesVersion,
    cluster: ofCluster === undefined ? undefined : clusterPatch(config, stored.cluster, version, reporter),
    ...(kubelet && { kubelet, isNarrowed: selector !== undefined, replacesSelected: replace === true }),
  };
}

// These stay when a whole document leaves them out: the first two follow from the cluster's networks.
const KEPT_FIELDS = ['clusterDNS', 'clusterDomain', 'staticPodPath', 'volumePluginDir', ...DETECTED_FIELDS];

function kubeletPatch(config: Config, stored: Fields, version: string, reporter: Reporter): Fields {
  const origin = (field: string): string => originOf(config, 'KubeletConfiguration', field);
  const given = Object.entries(config.documents.KubeletConfiguration ?? {}).filter(([field, value]) => {
    if (!DETECTED_FIELDS.includes(field)) return value !== undefined;
    if (value !== stored[field])
      reporter.warn(`${field} (from ${origin(field)}) is left out: each node detects it.`, 'INPUT_UNUSED');
    return false;
  });
  const own = Object.fromEntries(given);
  requireValidSettings(validateFields(own, version.slice(1), origin));
  const kept = Object.fromEntries(Object.entries(stored).filter(([field]) => KEPT_FIELDS.includes(field)));
  const whole = (): Fields => ({
    ...kept,
    ...buildKubeletConfig({ kubeletVersion: version.slice(1), inherited: [kept], own, flags: [] }),
  });
  // A field that has the cluster's value already stays in the patch, to outrank what a narrowed rollout has set.
  const patch = specOf(config).replace ? diffFields(stored, whole()) : own;
  refuseNewSources(stored, mergeFields(stored, patch));
  return patch;
}

function clusterPatch(config: Config, stored: Cluster, version: string, reporter: Reporter): Fields | undefined {
  const origin = (field: string): string => originOf(config, 'ClusterConfiguration', ...field.split('.'));
  const { kubernetesVersion: named = '', ...given } = config.documents.ClusterConfiguration ?? {};
  // The file that made the cluster names the version of that day.
  if (isWholeVersion(named) && named.replace(/^v?/, 'v') !== version) {
    const hint = `Take it out. To upgrade, name the version as in 'nodeboot rollout ${named}'.`;
    throw invalidConfig([`${origin('kubernetesVersion')}: kubernetesVersion is ${named}, and not ${version}`], hint);
  }
  const under =
    specOf(config).replace && config.documents.ClusterConfiguration
      ? { imageRepository: stored.imageRepository }
      : asStored(stored);
  const layers = [under as Fields, given].map((data) => ({
    kind: 'ClusterConfiguration' as const,
    data,
    mergesByName: true,
    locate: () => '',
  }));
  const { localBalancer, hardened } = config.documents.NodebootConfiguration ?? {};
  const own = { kind: 'NodebootConfiguration' as const, data: { localBalancer }, locate: () => '' };
  const resolved = resolveCluster(configOfLayers('init', [...layers, own]), stored, '');
  const merged = hardened ? withHardening(resolved, false) : resolved;
  const wanted = withDefaults(withoutEntries(withOneGatesArg(merged) as Fields, removalsOf(config)), '');

  const fixed = fixedDifferences(stored, wanted);
  if (fixed.length > 0) {
    const problems = fixed.map((field) => `${origin(field)}: a rollout cannot change ${field}`);
    throw invalidConfig(
      problems,
      "Give the value that the cluster has. 'nodeboot init' can add an endpoint or a pod subnet.",
    );
  }
  refuseNewSources(stored, wanted);
  const next = { ...wanted, kubernetesVersion: version };
  checkControlPlane({ cluster: next });
  const lost = settingsNotStored(next);
  if (lost.length > 0) reporter.warn(`A cluster of ${version} cannot store ${lost.join(', ')}.`, 'INPUT_UNUSED');
  const [from, to] = [stored, wanted].map(asStored) as [Fields, Fields];
  return isDeepStrictEqual(from, to) ? undefined : diffFields(from, to);
}

/** Layers keep each other's `feature-gates`, which would pile up in the cluster with every run. */
function withOneGatesArg(value: unknown): unknown {
  if (!isFields(value)) return value;
  const entries = Object.entries(value).map(([key, inner]) => {
    if (key !== 'extraArgs') return [key, withOneGatesArg(inner)];
    const args = inner as Arg[];
    const name = 'feature-gates';
    const repeated = args.filter((arg) => arg.name === name);
    const gates = [...new Map(repeated.flatMap((arg) => parseGates(arg.value)))].map((gate) => gate.join('='));
    const one = [...args.filter((arg) => arg.name !== name), { name, value: gates.join(',') }];
    return [key, repeated.length > 1 ? one : args];
  });
  return Object.fromEntries(entries);
}
