import { type Fields, dig, isFields, mergeFields } from '../support/data.ts';
import { CA_CERTIFICATE, MANIFESTS_FOLDER } from '../support/paths.ts';
import { parseYamlFields, toYaml } from '../support/yaml.ts';
import { fieldOfFlag } from './fields.ts';
import { type Flag, flagValue, parseGates } from './flag.ts';
import { supports } from './version-table.ts';

/**
 * The fields that every node gets, which are kubeadm's defaults. The kubelet's own leave its API open to anyone. A field
 * that a user may set needs only its name in fields.ts.
 */
export const DEFAULT_KUBELET_CONFIG: Fields = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  authentication: { anonymous: { enabled: false }, webhook: { enabled: true }, x509: { clientCAFile: CA_CERTIFICATE } },
  authorization: { mode: 'Webhook' },
  clusterDNS: ['10.96.0.10'],
  clusterDomain: 'cluster.local',
  healthzBindAddress: '127.0.0.1',
  healthzPort: 10248,
  rotateCertificates: true,
  staticPodPath: MANIFESTS_FOLDER,
};

export const DEFAULT_EVICTION_HARD = {
  'memory.available': '100Mi',
  'nodefs.available': '10%',
  'nodefs.inodesFree': '5%',
  'imagefs.available': '15%',
  'imagefs.inodesFree': '5%',
};

export interface KubeletConfigInputs {
  kubeletVersion: string;
  /** Low to high, such as the cluster's config and a profile's. What this version lacks is left out of them. */
  inherited: Fields[];
  /** The user's own KubeletConfiguration. */
  own: Fields;
  /** Applies the user's patches. */
  patch?: (config: Fields, flags: Flag[]) => Fields;
  /** The kubelet's flags, which the result never contradicts. */
  flags: Flag[];
}

export function buildKubeletConfig({ kubeletVersion, inherited, own, patch, flags }: KubeletConfigInputs): Fields {
  const base = supportedPart(inherited.reduce(mergeFields, DEFAULT_KUBELET_CONFIG), kubeletVersion);
  // These two fields describe one host. The cluster's config may hold the values of the host that made the cluster.
  const portable = mergeFields(base, { resolvConf: null, containerRuntimeEndpoint: null });
  const merged = mergeFields(portable, own);
  const config = withDefaultThresholds(patch?.(merged, flags) ?? merged);
  return flags.reduce((current, flag) => agreeWith(current, flag, kubeletVersion), config);
}

/** kubeadm writes these values for a field that is not set. */
export const isUnset = (value: unknown): boolean => [undefined, null, '', 0, '0', '0s'].includes(value as string);

function supportedPart(config: Fields, version: string): Fields {
  const supported = (fields: Fields, kind: 'field' | 'gate'): Fields =>
    Object.fromEntries(Object.entries(fields).filter(([name]) => supports(kind, name, version)));
  const gates = isFields(config.featureGates) ? { featureGates: supported(config.featureGates, 'gate') } : {};
  return { ...supported(config, 'field'), ...gates };
}

// A kubelet that is given one threshold forgets the others, and then lets the disk fill. An empty map means none.
function withDefaultThresholds(config: Fields): Fields {
  const { evictionHard, mergeDefaultEvictionSettings } = config;
  if (!isFields(evictionHard) || Object.keys(evictionHard).length === 0 || mergeDefaultEvictionSettings === false) {
    return config;
  }
  return { ...config, evictionHard: { ...DEFAULT_EVICTION_HARD, ...evictionHard } };
}

/**
 * Each node detects these, and gives them as flags. Other tools read them from config.yaml, so they are repeated there.
 * Any other field that a flag sets is left out.
 */
export const DETECTED_FIELDS = ['cgroupDriver', 'containerRuntimeEndpoint', 'resolvConf'];

function agreeWith(config: Fields, { name, value }: Flag, version: string): Fields {
  const path = fieldOfFlag(name);
  const [field = ''] = path ?? [];
  if (DETECTED_FIELDS.includes(field))
    return supports('field', field, version) ? { ...config, [field]: value } : config;
  if (!path || dig(config, ...path) === undefined) return config;
  const removal = field === 'featureGates' ? Object.fromEntries(parseGates(value).map(([gate]) => [gate, null])) : null;
  return mergeFields(config, path.reduceRight<unknown>((inner, key) => ({ [key]: inner }), removal) as Fields);
}

export const WRITTEN_BY_NODEBOOT = '# Written by nodeboot, which replaces any change made here.\n';

export const isWrittenByNodeboot = (text: string): boolean => text.includes(WRITTEN_BY_NODEBOOT);

export const renderKubeletConfig = (config: Fields): string => WRITTEN_BY_NODEBOOT + toYaml(config);

/** kubeadm reads this file at an upgrade, and leaves the env file alone when it finds it. */
export const renderInstanceConfig = (criSocket: string): string => toYaml({ containerRuntimeEndpoint: criSocket });

/** The content of a config.yaml that kubeadm wrote, which spells out every duration, as no person does. */
export function parseKubeadmWritten(text: string | undefined): Fields | undefined {
  const config = text === undefined || isWrittenByNodeboot(text) ? undefined : parseYamlFields(text);
  const durations = ['syncFrequency', 'fileCheckFrequency', 'httpCheckFrequency', 'volumeStatsAggPeriod'];
  return config?.kind === 'KubeletConfiguration' && durations.every((field) => field in config) ? config : undefined;
}

/** A setting as the kubelet will see it: the flag's text if there is one, and otherwise the field's value as text. */
export function effectiveSetting(flag: string, flags: Flag[], config: Fields): string | undefined {
  const value = flagValue(flags, flag) ?? dig(config, ...(fieldOfFlag(flag) ?? [flag]));
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** The same for a switch, which the kubelet's flags take in Go's spellings. */
export function effectiveSwitch(flag: string, flags: Flag[], config: Fields): boolean | undefined {
  const value = effectiveSetting(flag, flags, config);
  return value === undefined ? undefined : /^(1|t|true)$/i.test(value);
}
