// The settings for groups of machines that come and go.
import type { Cluster } from '../manifests/cluster.ts';
import { isHardened } from '../manifests/hardening.ts';
import type { Config } from './config.ts';
import type { DaemonSettings } from './kinds.ts';

export const daemonOf = ({ documents }: Config): DaemonSettings => documents.NodebootConfiguration?.daemon ?? {};

/** Whether a control plane keeps its certificate key, and takes the place of a dead one as it joins. */
export const replacesControlPlanes = ({ replaceControlPlanes, approveJoins }: DaemonSettings): boolean =>
  replaceControlPlanes ?? approveJoins !== undefined;

export const nodeRolesOf = ({ documents }: Config): string[] =>
  [...new Set(documents.NodebootConfiguration?.nodeRoles)].sort();

/** Whether a control plane approves joins in place of the controller manager. */
export const guardsJoins = ({ approveJoins }: DaemonSettings, cluster: Cluster): boolean =>
  !!approveJoins || isHardened(cluster);
