// What is observed of a control plane before its resources are rendered.
import type { DesiredFile } from '../engine/files.ts';
import type { FileResource } from '../engine/kinds/file.kind.ts';
import type { Cluster, ControlPlane } from '../manifests/cluster.ts';
import type { PodHost } from '../manifests/components.render.ts';
import type { ObservedNode } from '../node/inputs.ts';
import type { Pods } from '../state/pods.observe.ts';
import type { ControlPlaneRecord } from '../state/record.ts';
import type { Fields } from '../support/data.ts';

/** The control plane that a host has already, whoever made it. */
export interface ExistingControlPlane {
  pods: Pods;
  record: ControlPlaneRecord | undefined;
  /** It has run before: its etcd has data, or with an external etcd, its API server has a manifest. */
  hasRun: boolean;
  /** The cluster's settings, from the cluster if it answers, and else from the record and the manifests. */
  cluster: Cluster | undefined;
  /** Whether the cluster has answered, and had its ClusterConfiguration. */
  stored: 'present' | 'absent' | 'unknown';
}

/** A control plane as it should be. */
export interface ControlPlaneSpec extends PodHost {
  /** Its kubelet. */
  host: ObservedNode;
  /** Its cluster's settings, and its own name, address and port. */
  node: ControlPlane;
  existing: ExistingControlPlane;
  /** Its etcd is to become a member of the cluster's. */
  joinsEtcd: boolean;
  /** As it joins, it signs its kubelet's certificate itself, and may take the place of a dead member of etcd. */
  joining?: { signsKubelet: boolean; replacesMember: boolean };
  /** The files of the cluster that it has downloaded. */
  shared: DesiredFile[];
  /** What it writes of the files that rollouts carry, with their record, and of those that hardening names. */
  carried: FileResource[];
  /** The checksums of the certificate keys that rotations have replaced. */
  retiredKeys: string[];
  /** Many move super-admin.conf to a safe place once the cluster is up, and it must not come back. */
  isSuperAdminRetired: boolean;
  /** The kubelet will start a static pod as soon as it runs, and that may mount any credential. */
  hasStaticPods: boolean;
  record: ControlPlaneRecord;
  /** A phase was asked for by name, so it is done even if the record says that it was. */
  ignoresRecord?: boolean;
  /** The cluster's kubelet config as it is, where the run has merged a file with it. */
  sharedKubeletBefore?: Fields;
  /** The run brings the manifests to the cluster's version. */
  isUpgrade?: boolean;
  /** etcd is to run this, whatever the cluster's settings and its manifest say. */
  etcdTag?: string;
}
