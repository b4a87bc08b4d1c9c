import type { Fields } from '../support/data.ts';
import type { Documents } from './kinds.ts';
import { checkLayer } from './layers.ts';
import { invalidConfig } from './problems.ts';

/** The ClusterConfiguration that a cluster stores, in any version, checked as a user's file is. */
export function readStoredClusterConfig(stored: Fields): NonNullable<Documents['ClusterConfiguration']> {
  const { apiVersion, kind, ...data } = stored;
  const problems: string[] = [];
  const locate = (): string => "The cluster's kubeadm-config";
  const layer = checkLayer({ kind: 'ClusterConfiguration', data, locate }, problems);
  if (problems.length === 0) return layer.data;
  const hint = "Use a newer nodeboot, or fix it with 'kubectl -n kube-system edit configmap kubeadm-config'.";
  throw invalidConfig(problems, hint);
}
