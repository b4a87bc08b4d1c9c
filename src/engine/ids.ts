// The ids of the resources that several kinds or commands refer to. A file's id is its path.
export const KUBELET_SERVICE = 'kubelet';
export const KUBELET_ENABLED = 'kubelet/enabled';
export const CONTAINERD_SERVICE = 'containerd';
export const HEARTBEAT = 'heartbeat';
export const NODE_CERTIFICATE = 'node-certificate';
export const COMMIT_POINT = 'commit';
export const runningId = (component: string): string => `running/${component}`;
export const memberId = (state: 'checked' | 'learner' | 'voter'): string => `etcd-member/${state}`;
export const STORED_DATA = 'stored-data';
export const BALANCER = 'balancer';
export const KUBELET_HELD = 'kubelet/held';
/** An output: when a static pod last needed the kubelet to be restarted. */
export const KUBELET_REPLACED = 'kubelet/replaced';
