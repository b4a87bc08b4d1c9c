// What the control plane of 1.31 to 1.37 no longer takes. Flags, admission plugins and controllers were checked against
// the binaries of 1.30 to 1.34 and the source of 1.35 to 1.37; API versions and etcd's flags against source alone.

/** Names by the first minor version that lacks them. */
type ByMinor = Record<number, string>;

/** The API server does not start when --runtime-config names one of these, whether as true or as false. */
const UNREGISTERED_APIS: ByMinor = {
  31: 'resource.k8s.io/v1alpha2',
  32: 'coordination.k8s.io/v1alpha1',
  34: 'networking.k8s.io/v1alpha1',
  35: 'storagemigration.k8s.io/v1alpha1',
  36: 'autoscaling/v2beta1 autoscaling/v2beta2 scheduling.k8s.io/v1alpha1',
  37: 'scheduling.k8s.io/v1alpha2',
};

/** It starts with these, but no longer serves them to the clients for which they were turned on. */
const EXPIRED_APIS: ByMinor = {
  32: 'authentication.k8s.io/v1alpha1 flowcontrol.apiserver.k8s.io/v1beta3',
  33: 'authentication.k8s.io/v1beta1',
  35: 'storage.k8s.io/v1alpha1',
  37: 'certificates.k8s.io/v1alpha1 networking.k8s.io/v1beta1 storage.k8s.io/v1beta1',
};

const byName = (...tables: ByMinor[]): Map<string, number> =>
  new Map(
    tables
      .flatMap((table) => Object.entries(table))
      .flatMap(([minor, names]) => names.split(/\s+/).map((name) => [name, Number(minor)] as const)),
  );

const REMOVED = {
  'kube-apiserver': byName({
    31: 'cloud-provider-gce-l7lb-src-cidrs cloud-provider-gce-lb-src-cidrs',
    33: 'cloud-config cloud-provider',
  }),
  'kube-controller-manager': byName({
    31: `cloud-provider-gce-lb-src-cidrs horizontal-pod-autoscaler-downscale-delay
      horizontal-pod-autoscaler-upscale-delay volume-host-allow-local-loopback volume-host-cidr-denylist`,
    37: 'concurrent-service-syncs',
  }),
  'kube-scheduler': byName(),
  'admission-plugin': byName({ 31: 'PersistentVolumeLabel', 37: 'JobValidation PodGroupWorkloadExists' }),
  api: byName(UNREGISTERED_APIS, EXPIRED_APIS),
  // Each with its alias.
  controller: byName({
    37: `cloud-node-lifecycle-controller cloud-node-lifecycle node-route-controller route
      service-lb-controller service`,
  }),
};

/** The first 1.x minor version without a flag (no dashes), admission plugin, API group/version or controller. */
export function removedIn(kind: keyof typeof REMOVED, name: string): number | undefined {
  return REMOVED[kind].get(name);
}

const ETCD_REMOVED = byName({
  6: `enable-v2 experimental-enable-v2v3 proxy proxy-dial-timeout proxy-failure-wait proxy-read-timeout
    proxy-refresh-interval proxy-write-timeout`,
  7: 'discovery discovery-proxy',
});

const ETCD_ADDED = byName({
  6: `bootstrap-defrag-threshold-megabytes compact-hash-check-time compaction-batch-limit compaction-sleep-interval
    corrupt-check-time discovery-cacert discovery-cert discovery-dial-timeout discovery-endpoints
    discovery-insecure-skip-tls-verify discovery-insecure-transport discovery-keepalive-time
    discovery-keepalive-timeout discovery-key discovery-password discovery-request-timeout discovery-token
    discovery-user distributed-tracing-address distributed-tracing-instance-id distributed-tracing-sampling-rate
    distributed-tracing-service-name downgrade-check-time enable-distributed-tracing
    experimental-warning-unary-request-duration feature-gates log-format max-learners memory-mlock
    peer-skip-client-san-verification snapshot-catchup-entries warning-apply-duration warning-unary-request-duration
    watch-progress-notify-interval`,
});

/** Whether etcd 3.`etcdMinor` is known to exit with "flag provided but not defined" for a flag (no dashes). */
export const etcdRefuses = (flag: string, etcdMinor: number): boolean =>
  etcdMinor < (ETCD_ADDED.get(flag) ?? 0) ||
  etcdMinor >= (ETCD_REMOVED.get(flag) ?? (flag.startsWith('experimental-') ? 7 : Infinity));
