// The feature gates that 1.31 to 1.37 refuse; every component shares them. Checked against the binaries of 1.30 to
// 1.34 and against the source of 1.35 to 1.37. A gate that is not here is for the component to validate.

/** By the first minor version that says "unrecognized feature gate". */
export const REMOVED_GATES: Record<number, string> = {
  31: `APIPriorityAndFairness ConsistentHTTPGetHandlers CSIMigrationRBD CSINodeExpandSecret
    CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
    InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
    InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
    ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`,
  32: `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
    LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
    NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
    ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
  33: `AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint APIListChunking AppArmor AppArmorFields CPUManager
    DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
    KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime
    RemainingItemCount VolumeCapacityPriority WatchBookmark`,
  34: `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
    StatefulSetStartOrdinal`,
  35: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
    ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
  36: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
    InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
    TopologyAwareHints WatchFromStorageWithoutResourceVersion`,
  37: `AnonymousAuthConfigurableEndpoints AnyVolumeDataSource APIServerTracing AuthorizeNodeWithSelectors
    AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
    JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation
    ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SidecarContainers
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration
    WorkloadAwarePreemption`,
};

/** By the first minor version that refuses `false`. Older locks are left out: a running 1.30 already obeys them. */
const LOCKED_TO_TRUE: Record<number, string> = {
  31: `AppArmor AppArmorFields DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
    ElasticIndexedJob JobPodFailurePolicy KubeProxyDrainingTerminatingNodes LogarithmicScaleDown
    PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime PodDisruptionConditions
    StatefulSetStartOrdinal`,
  32: `ComponentSLIs CronJobsScheduledAnnotation CustomResourceFieldSelectors LoadBalancerIPMode MemoryManager
    PodIndexLabel RetryGenerateName ServiceAccountTokenJTI ServiceAccountTokenNodeBindingValidation
    ServiceAccountTokenPodNodeInfo SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks StructuredAuthorizationConfiguration`,
  33: `AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx
    HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity NFTablesProxyMode
    NodeInclusionPolicyInPodTopologySpread RecursiveReadOnlyMounts ServiceAccountTokenNodeBinding
    ServiceTrafficDistribution SidecarContainers TopologyAwareHints`,
  34: `AnonymousAuthConfigurableEndpoints APIServerTracing AuthorizeNodeWithSelectors AuthorizeWithSelectors
    ConsistentListFromCache JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing
    MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure
    RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization
    SchedulerQueueingHints SeparateTaintEvictionController StreamingCollectionEncodingToJSON
    StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration WinDSR WinOverlay`,
  35: `AggregatedDiscoveryRemoveBetaType DisableAllocatorDualWrite DynamicResourceAllocation ExecProbeTimeout
    ImageMaximumGCAge InPlacePodVerticalScaling JobManagedBy PodObservedGenerationTracking
    PreferSameTrafficDistribution SupplementalGroupsPolicy SystemdWatchdog`,
  36: `CSIServiceAccountTokenSecrets DeclarativeValidation DisableNodeKubeProxyVersion DRAAdminAccess
    ExternalServiceAccountTokenSigner ImageVolume InOrderInformers KubeletFineGrainedAuthz
    KubeletPodResourcesDynamicResources KubeletPodResourcesGet KubeletPSI MutableCSINodeAllocatableCount
    NodeLogQuery ProcMountType SELinuxChangePolicy SELinuxMountReadWriteOncePod TopologyManagerPolicyOptions
    UserNamespacesSupport VolumeAttributesClass`,
  37: `DisableCPUQuotaWithExclusiveCPUs DRAExtendedResource DRAPrioritizedList DRAResourceClaimDeviceStatus
    HostnameOverride HPAConfigurableTolerance InPlacePodVerticalScalingInitContainers NodeDeclaredFeatures
    PLEGOnDemandRelist PodReadyToStartContainersCondition RelaxedServiceNameValidation
    WatchCacheInitializationPostStartHook`,
};

const LOCKED_TO_FALSE: Record<number, string> = {
  32: 'AllowServiceLBStatusOnNonLB',
  33: 'WatchFromStorageWithoutResourceVersion',
  35: 'AllowOverwriteTerminationGracePeriodSeconds',
  36: 'GitRepoVolumeDriver SeparateCacheWatchRPC',
  37: 'DeclarativeValidationTakeover',
};

function firstMinor(table: Record<number, string>, name: string): number {
  const [minor = Infinity] = Object.entries(table).find(([, names]) => names.split(/\s+/).includes(name)) ?? [];
  return Number(minor);
}

/** Why 1.`minor` refuses `name=value`, as in "was removed in 1.33"; undefined when it is not known to. */
export function gateRefusal(name: string, value: string, minor: number): string | undefined {
  const removed = firstMinor(REMOVED_GATES, name);
  if (minor >= removed) return `was removed in 1.${removed}`;
  const on = parseGateValue(value);
  if (on === undefined) return undefined;
  const locked = firstMinor(on ? LOCKED_TO_FALSE : LOCKED_TO_TRUE, name);
  return minor >= locked ? `is locked to ${String(!on)} from 1.${locked}` : undefined;
}

/** The spellings of Go's strconv.ParseBool. Any other is an error in every version, so not an upgrade's doing. */
export function parseGateValue(value: string): boolean | undefined {
  if (/^(1|t|T|true|True|TRUE)$/.test(value.trim())) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(value.trim()) ? false : undefined;
}
