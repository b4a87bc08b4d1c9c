// From 1.35 every component exits if a gate is on while a gate that it needs is off. Checked against the source of
// 1.35 and 1.37. A need that is locked to true is left out, since it cannot be off.
import { parseGateValue } from './feature-gates.ts';

/** By the first minor version that has the need. */
const NEEDS: Record<number, Record<string, string>> = {
  35: {
    ClusterTrustBundleProjection: 'ClusterTrustBundle',
    DeclarativeValidationTakeover: 'DeclarativeValidation',
    DRADeviceBindingConditions: 'DRAResourceClaimDeviceStatus',
    DRADeviceTaintRules: 'DRADeviceTaints',
    GangScheduling: 'GenericWorkload',
    GracefulNodeShutdownBasedOnPodPriority: 'GracefulNodeShutdown',
    ImageVolumeWithDigest: 'ImageVolume',
    InPlacePodLevelResourcesVerticalScaling: 'PodLevelResources NodeDeclaredFeatures',
    MatchLabelKeysInPodTopologySpreadSelectorMerge: 'MatchLabelKeysInPodTopologySpread',
    ProcMountType: 'UserNamespacesSupport',
    RestartAllContainersOnContainerExits: 'ContainerRestartRules NodeDeclaredFeatures',
    StorageVersionAPI: 'APIServerIdentity',
    UnknownVersionInteroperabilityProxy: 'APIServerIdentity',
    UserNamespacesHostNetworkSupport: 'UserNamespacesSupport',
    WindowsGracefulNodeShutdown: 'GracefulNodeShutdown',
  },
  // These gates are new in 1.36, and are taken to have had their needs of 1.37 from the start.
  36: {
    DRAResourceClaimGranularStatusAuthorization: 'DRAResourceClaimDeviceStatus',
    DRAWorkloadResourceClaims: 'GenericWorkload',
    ExtendWebSocketsToKubelet: 'NodeDeclaredFeatures',
    InPlacePodVerticalScalingInitContainers: 'NodeDeclaredFeatures',
    PodLevelResourceManagers: 'PodLevelResources',
    ResourceHealthStatusMessage: 'ResourceHealthStatus',
    StaleControllerConsistencyDaemonSet: 'AtomicFIFO',
    StaleControllerConsistencyJob: 'AtomicFIFO',
    StaleControllerConsistencyReplicaSet: 'AtomicFIFO',
    StaleControllerConsistencyStatefulSet: 'AtomicFIFO',
    TopologyAwareWorkloadScheduling: 'GenericWorkload',
    WorkloadWithJob: 'GenericWorkload',
  },
  37: {
    CompositePodGroup: 'GenericWorkload TopologyAwareWorkloadScheduling',
    DRADeviceCompatibilityGroups: 'DRAPartitionableDevices',
    DRAFractionalCapacityRange: 'DRAConsumableCapacity',
    DRAPartitionableDevicesType: 'DRAPartitionableDevices DRAResourcePoolStatus',
    NodeControllerLeaseCircuitBreaker: 'AtomicFIFO',
    PodGroupPreemptionPolicy: 'GenericWorkload',
    PodLevelResourcesFixDefaulting: 'PodLevelResources',
    PodLevelResourcesFixKubeletQOSClass: 'PodLevelResources',
    StaleControllerConsistencyHPA: 'AtomicFIFO',
  },
};

/** Of the gates above, by the first minor version that has them on by default. */
const ON_BY_DEFAULT: Record<number, string> = {
  35: `APIServerIdentity ContainerRestartRules DeclarativeValidation DRAResourceClaimDeviceStatus GracefulNodeShutdown
    GracefulNodeShutdownBasedOnPodPriority ImageVolume MatchLabelKeysInPodTopologySpread
    MatchLabelKeysInPodTopologySpreadSelectorMerge PodLevelResources ProcMountType UserNamespacesSupport
    WindowsGracefulNodeShutdown`,
  36: `AtomicFIFO DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints DRAPartitionableDevices
    DRAResourceClaimGranularStatusAuthorization ExtendWebSocketsToKubelet InPlacePodLevelResourcesVerticalScaling
    InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures ResourceHealthStatus ResourceHealthStatusMessage
    RestartAllContainersOnContainerExits StaleControllerConsistencyDaemonSet StaleControllerConsistencyJob
    StaleControllerConsistencyReplicaSet StaleControllerConsistencyStatefulSet UnknownVersionInteroperabilityProxy`,
  37: `ClusterTrustBundle ClusterTrustBundleProjection DRADeviceTaintRules NodeControllerLeaseCircuitBreaker
    PodLevelResourcesFixDefaulting PodLevelResourcesFixKubeletQOSClass StaleControllerConsistencyHPA`,
};

/** The pairs that 1.`minor` refuses among all the gates that one component is given. Of two values, the later counts. */
export function unmetNeeds(gates: [name: string, value: unknown][], minor: number): { gate: string; needs: string }[] {
  // A gate may be named for one component, as in kube:WatchList.
  const given = new Map(gates.map(([name, value]) => [name.replace(/^kube:/, ''), parseGateValue(String(value))]));
  const upTo = <T>(table: Record<number, T>): T[] =>
    Object.entries(table).flatMap(([since, row]) => (Number(since) <= minor ? [row] : []));
  // These two change the defaults, by stages that are not listed here.
  const defaults =
    given.has('AllAlpha') || given.has('AllBeta') ? undefined : upTo(ON_BY_DEFAULT).join(' ').split(/\s+/);
  const isOn = (name: string): boolean | undefined => given.get(name) ?? defaults?.includes(name);
  return upTo(NEEDS)
    .flatMap((row) => Object.entries(row))
    .flatMap(([gate, names]) => names.split(' ').map((needs) => ({ gate, needs })))
    .filter(({ gate, needs }) => isOn(gate) && isOn(needs) === false);
}
