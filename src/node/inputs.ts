// What is observed of a node before its resources are rendered.
import type { BalancerRecord } from '../balancer/record.ts';
import type { Config } from '../config/config.ts';
import type { NodeSpec } from '../config/node-spec.ts';
import type { DesiredFile } from '../engine/files.ts';
import type { Mode } from '../engine/mode.ts';
import type { Resource } from '../engine/resource.ts';
import type { Host } from '../host/host.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import type { Node } from '../kube/objects.ts';
import type { ClusterSettings } from '../kube/settings.observe.ts';
import type { TextFile } from '../kubelet/command-line.ts';
import type { Facts } from '../kubelet/facts.ts';
import type { Flag } from '../kubelet/flag.ts';
import type { Patch } from '../manifests/patches.ts';
import type { Access } from '../pki/kubeconfig.ts';
import type { ExistingNode, Role } from '../state/existing-node.observe.ts';
import type { KubeletCommand } from '../state/kubelet-command.observe.ts';
import type { Fields } from '../support/data.ts';
import type { Finding } from '../support/findings.ts';

/** The node that a run is to make. */
export interface NodeRequest {
  config: Config;
  spec: NodeSpec;
  existing: ExistingNode;
  role: Role;
  mode: Mode;
  /** The runtime and the init system are asked about the kubelet. */
  isLive: boolean;
  patches: Patch[];
  /** A merge patch for the cluster's kubelet config, from rollouts that were narrowed to this node. */
  selectedConfig?: Fields;
  /** For a phase that calls the API server, in place of this control plane's own. */
  kubeconfig?: string;
  /** For the phase that writes the kubeconfigs, in place of /etc/kubernetes. */
  kubeconfigDir?: string;
  installing?: Installing;
}

/** The facts that the host will have after the run's own install, which is not done yet. */
export interface Installing {
  facts: Partial<Facts>;
  /** The new kubelet, before its link leads there. */
  kubeletFile?: string;
}

/** What a kubelet is told. */
export interface KubeletSettings {
  facts: Facts;
  /** The cluster's, as far as they are known. */
  settings: Partial<ClusterSettings>;
  /** nodeboot's own flags. */
  flags: Flag[];
  config: Fields;
  sysctls: Record<string, string>;
}

export type NodeFile = TextFile & { mode?: number; secret?: boolean };

/** The local balancer as it should be, with the addresses that the host has for it. */
export interface ObservedBalancer {
  /** The words that start nodeboot. */
  command: string[];
  files: NodeFile[];
  record: BalancerRecord;
}

/** A node's kubelet as it should be, and its service as it is. */
export interface ObservedNode extends NodeRequest {
  name: string;
  kubelet: KubeletSettings;
  files: NodeFile[];
  /** What gives the runtime its mirrors, CAs and logins. */
  registries: Resource[];
  /** `unwanted` if the host has one that its kubelet no longer uses. */
  balancer?: ObservedBalancer | 'unwanted';
  command: KubeletCommand;
  /** Undefined for a run that does not concern the running host. */
  service: ServiceStatus | undefined;
  /** The kubelet can start before systemd is reloaded: the loaded units give the same command line, or none is loaded. */
  reloadCanWait?: boolean;
}

/** The kubelet that is about to be started, for checks to validate the host against. */
export interface CheckContext {
  host: Host;
  node: ObservedNode;
  kubeletVersion: string;
  /** Every flag that the kubelet will get, other drop-ins and environment files included. */
  flags: Flag[];
  config: Fields;
  /** False while the cluster's kubelet config, which may change `config`, has not been fetched. */
  configIsFinal: boolean;
}

export type Check = (context: CheckContext) => Finding[] | Promise<Finding[]>;

/** A trusted cluster, and what it says of this node. */
export interface ClusterConnection {
  cluster: Access & { ca: string };
  /** The cluster's CA as this host is to have it. */
  caFile: DesiredFile;
  /** Given when the node needs a certificate: the credentials with which to ask for one. */
  bootstrap?: Access;
  settings: Partial<ClusterSettings>;
  node?: Node;
  /** Why a node that has joined could not ask about its Node. */
  unreachable?: string;
}
