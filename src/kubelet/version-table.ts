// Which kubelets take which flags, fields and gates. A name that is not here is for the installed kubelet to validate.
import { REMOVED_GATES } from './feature-gates.ts';
import { minorOf } from './version.ts';

/** Minor versions: the first that has it, and the first that no longer does. */
interface Span {
  since?: number;
  until?: number;
}

/** A name may get its `since` from one group and its `until` from another. */
function spans(...groups: [Span, string][]): Map<string, Span> {
  const table = new Map<string, Span>();
  for (const [span, names] of groups) {
    for (const name of names.split(/\s+/)) table.set(name, { ...table.get(name), ...span });
  }
  return table;
}

export const VERSION_TABLE = {
  flag: spans(
    [{ until: 15 }, 'allow-privileged'],
    [
      { until: 24 },
      `network-plugin network-plugin-mtu cni-conf-dir cni-bin-dir cni-cache-dir docker-endpoint non-masquerade-cidr
       image-pull-progress-deadline experimental-dockershim-root-directory dynamic-config-dir`,
    ],
    [
      { until: 26 },
      `logtostderr alsologtostderr log-file log-file-max-size log-dir log-backtrace-at stderrthreshold skip-headers
       skip-log-headers add-dir-header one-output`,
    ],
    [{ until: 27 }, 'container-runtime master-service-namespace'],
    [{ until: 31 }, 'keep-terminated-pod-volumes iptables-masquerade-bit iptables-drop-bit'],
    [{ until: 34 }, 'register-schedulable cloud-config'],
    [{ until: 35 }, 'pod-infra-container-image'],
    [
      { until: 37 },
      `containerd containerd-namespace application-metrics-count-limit boot-id-file container-hints enable-load-reader
       event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage
       machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
       storage-driver-secure storage-driver-table storage-driver-user`,
    ],
    [{ since: 20 }, 'image-credential-provider-config image-credential-provider-bin-dir'],
    [{ since: 22 }, 'seccomp-default'],
    [{ since: 28 }, 'config-dir'],
    [{ since: 31 }, 'fail-cgroupv1'],
  ),
  field: spans(
    [{ since: 19 }, 'providerID volumePluginDir logging'],
    [{ since: 20 }, 'shutdownGracePeriod shutdownGracePeriodCriticalPods'],
    [{ since: 22 }, 'seccompDefault memorySwap'],
    [{ since: 23 }, 'registerNode registerWithTaints shutdownGracePeriodByPodPriority'],
    [{ since: 27 }, 'containerRuntimeEndpoint imageServiceEndpoint maxParallelImagePulls'],
    [{ since: 29 }, 'imageMaximumGCAge'],
    [{ since: 30 }, 'podLogsDir'],
    [{ since: 31 }, 'failCgroupV1'],
    [{ since: 32 }, 'crashLoopBackOff'],
    [{ since: 33 }, 'mergeDefaultEvictionSettings'],
    [{ since: 36 }, 'tlsCurvePreferences'],
    [{ since: 37 }, 'defaultPodSysctls'],
  ),
  gate: spans(
    [{ until: 25 }, 'IPv6DualStack TTLAfterFinished'],
    [{ until: 26 }, 'DynamicKubeletConfig PodOverhead CSIMigrationOpenStack'],
    [
      { until: 27 },
      `CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIInlineVolume EphemeralContainers ExpandCSIVolumes
       ExpandPersistentVolumes ExpandInUsePersistentVolumes LocalStorageCapacityIsolation`,
    ],
    [{ until: 28 }, 'CSIMigrationGCE DevicePlugins KubeletCredentialProviders PodSecurity'],
    [{ until: 29 }, 'SeccompDefault TopologyManager GRPCContainerProbe DownwardAPIHugePages'],
    [{ until: 30 }, 'RemoveSelfLink KubeletPodResources'],
    ...Object.entries(REMOVED_GATES).map(([minor, names]): [Span, string] => [{ until: Number(minor) }, names]),
    [{ since: 21 }, 'InTreePluginAWSUnregister'],
    [{ since: 28 }, 'KubeletCgroupDriverFromCRI'],
  ),
  // The in-tree providers that were not removed earlier are off by default from 1.29, and gone from 1.31.
  cloudProvider: spans([{ until: 26 }, 'openstack'], [{ until: 27 }, 'aws'], [{ until: 31 }, 'gce azure vsphere']),
};

export type SettingKind = keyof typeof VERSION_TABLE;

/** How a version is known to lack a name, as in "was removed in 1.27"; undefined when it is not known to. */
export function unsupportedReason(kind: SettingKind, name: string, version: string): string | undefined {
  const external = name === '' || name === 'external';
  const unlisted = kind === 'cloudProvider' && !external ? { until: 31 } : {};
  const { since = 0, until = Infinity }: Span = VERSION_TABLE[kind].get(name) ?? unlisted;
  if (minorOf(version) >= until) return `was removed in 1.${until}`;
  return minorOf(version) < since ? `was added in 1.${since}` : undefined;
}

export const supports = (kind: SettingKind, name: string, version: string): boolean =>
  !unsupportedReason(kind, name, version);

/** The first minor version whose kubeadm chose each tag. */
const PAUSE_TAGS: [minor: number, tag: string][] = [
  [36, '3.10.2'],
  [34, '3.10.1'],
  [31, '3.10'],
  [26, '3.9'],
  [25, '3.8'],
  [24, '3.7'],
  [23, '3.6'],
  [22, '3.5'],
  [21, '3.4.1'],
  [18, '3.2'],
];

export const pauseTag = (minor: number): string => PAUSE_TAGS.find(([since]) => minor >= since)?.[1] ?? '3.1';

/** For the minor versions that moved to registry.k8s.io in a patch release, that release. */
const REGISTRY_MOVED_AT: Record<number, number> = { 22: 17, 23: 15, 24: 9 };

export function pauseImage(version: string, repository?: string): string {
  const [, minor = 0, patch = 0] = version.split('.').map(Number);
  const moved = minor >= 25 || patch >= (REGISTRY_MOVED_AT[minor] ?? Infinity);
  return `${repository || (moved ? 'registry.k8s.io' : 'k8s.gcr.io')}/pause:${pauseTag(minor)}`;
}
