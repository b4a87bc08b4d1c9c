// The parts of Pods that a hollow node or a drain reads and writes.
import type { Condition, Metadata, Quantities } from './objects.ts';

export interface Resources {
  requests?: Quantities;
  limits?: Quantities;
}

export interface Container {
  name: string;
  image: string;
  ports?: { containerPort?: number; hostPort?: number; hostIP?: string; protocol?: string }[];
  resources?: Resources;
  resizePolicy?: { resourceName: string; restartPolicy: string }[];
  restartPolicy?: string;
}

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface Toleration {
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
}

export interface PodSpec {
  nodeName?: string;
  containers: Container[];
  initContainers?: Container[];
  restartPolicy?: string;
  activeDeadlineSeconds?: number;
  terminationGracePeriodSeconds?: number;
  hostNetwork?: boolean;
  os?: { name: string };
  overhead?: Quantities;
  resources?: Resources;
  nodeSelector?: Record<string, string>;
  affinity?: {
    nodeAffinity?: {
      requiredDuringSchedulingIgnoredDuringExecution?: {
        nodeSelectorTerms: { matchExpressions?: Requirement[]; matchFields?: Requirement[] }[];
      };
    };
  };
  tolerations?: Toleration[];
  readinessGates?: { conditionType: string }[];
  volumes?: { name?: string; emptyDir?: object }[];
  resourceClaims?: object[];
}

export interface Explanation {
  reason: string;
  message?: string;
}

export interface ContainerState {
  waiting?: Explanation;
  running?: { startedAt: string };
  terminated?: Explanation & { exitCode: number; startedAt?: string; finishedAt?: string; containerID?: string };
}

export interface ContainerStatus {
  name: string;
  image: string;
  imageID: string;
  containerID?: string;
  ready: boolean;
  started: boolean;
  restartCount: number;
  state: ContainerState;
  lastState?: ContainerState;
  allocatedResources?: Quantities;
  resources?: Resources;
}

export type Phase = 'Pending' | 'Running' | 'Succeeded' | 'Failed';

export interface PodStatus extends Partial<Explanation> {
  phase?: Phase;
  observedGeneration?: number;
  startTime?: string;
  conditions?: Condition[];
  hostIP?: string;
  hostIPs?: { ip: string }[];
  podIP?: string;
  podIPs?: { ip: string }[];
  initContainerStatuses?: ContainerStatus[];
  containerStatuses?: ContainerStatus[];
}

export interface Pod {
  metadata: Metadata & {
    name: string;
    namespace: string;
    uid: string;
    generation?: number;
    deletionTimestamp?: string;
    deletionGracePeriodSeconds?: number;
    ownerReferences?: { kind: string; controller?: boolean }[];
  };
  spec: PodSpec;
  status?: PodStatus;
}

export const STRATEGIC_MERGE = 'application/strategic-merge-patch+json';

export const podsPath = ({ metadata }: Pod): string => `/api/v1/namespaces/${metadata.namespace}/pods`;

export const podPath = (pod: Pod): string => `${podsPath(pod)}/${pod.metadata.name}`;

export const allContainers = ({ initContainers = [], containers }: PodSpec): Container[] => [
  ...initContainers,
  ...containers,
];

/** An init container that keeps running beside the others. */
export const isSidecar = (spec: PodSpec, container: Container): boolean =>
  container.restartPolicy === 'Always' && !spec.containers.includes(container);

/** The sidecars, and the pod's main containers. */
export const servingContainers = (spec: PodSpec): Container[] =>
  allContainers(spec).filter((container) => spec.containers.includes(container) || isSidecar(spec, container));

export const isTerminal = (phase: Phase | undefined): phase is 'Succeeded' | 'Failed' =>
  phase === 'Succeeded' || phase === 'Failed';

export const findContainerStatus = (status: PodStatus | undefined, name: string): ContainerStatus | undefined =>
  [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].find((each) => each.name === name);
