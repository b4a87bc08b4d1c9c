export const KUBELET_FOLDER = '/var/lib/kubelet';
export const KUBELET_ENV_FILE = `${KUBELET_FOLDER}/kubeadm-flags.env`;
export const KUBELET_CONFIG = `${KUBELET_FOLDER}/config.yaml`;
export const KUBELET_INSTANCE_CONFIG = `${KUBELET_FOLDER}/instance-config.yaml`;
export const KUBELET_PKI_FOLDER = `${KUBELET_FOLDER}/pki`;
export const KUBELET_CLIENT_PEM = `${KUBELET_PKI_FOLDER}/kubelet-client-current.pem`;
export const KUBELET_SERVER_PEM = `${KUBELET_PKI_FOLDER}/kubelet-server-current.pem`;
/** What one of those two links to, named as by a kubelet that got its certificate at `time`. */
export const kubeletPemPath = (use: 'client' | 'server', time: Date): string =>
  `${KUBELET_PKI_FOLDER}/kubelet-${use}-${time.toISOString().slice(0, 19).replaceAll(/[T:]/g, '-')}.pem`;
export const KUBELET_SERVING_CERTIFICATE = `${KUBELET_PKI_FOLDER}/kubelet.crt`;
export const DATA_CHECK_SCRIPT = `${KUBELET_FOLDER}/nodeboot-check-data.sh`;

export const KUBERNETES_FOLDER = '/etc/kubernetes';
export const KUBELET_KUBECONFIG = `${KUBERNETES_FOLDER}/kubelet.conf`;
export const ADMIN_KUBECONFIG = `${KUBERNETES_FOLDER}/admin.conf`;
export const SUPER_ADMIN_KUBECONFIG = `${KUBERNETES_FOLDER}/super-admin.conf`;
export const BOOTSTRAP_KUBECONFIG = `${KUBERNETES_FOLDER}/bootstrap-kubelet.conf`;
export const MANIFESTS_FOLDER = `${KUBERNETES_FOLDER}/manifests`;
export const PKI_FOLDER = `${KUBERNETES_FOLDER}/pki`;
export const CA_CERTIFICATE = `${PKI_FOLDER}/ca.crt`;

export const KUBELET_UNIT = '/etc/systemd/system/kubelet.service';
export const KUBELET_DROP_IN = `${KUBELET_UNIT}.d/10-nodeboot.conf`;
export const MOUNTS_DROP_IN = `${KUBELET_UNIT}.d/10-nodeboot-mounts.conf`;
export const DAEMON_UNIT = '/etc/systemd/system/nodeboot.service';
export const BALANCER_UNIT = '/etc/systemd/system/nodeboot-balancer.service';
export const BALANCER_DROP_IN = `${KUBELET_UNIT}.d/10-nodeboot-balancer.conf`;
export const CONTAINERD_UNIT = '/etc/systemd/system/containerd.service';
export const CONTAINERD_CONFIG = '/etc/containerd/config.toml';
export const CNI_PLUGINS_FOLDER = '/opt/cni/bin';
export const WANTED_UNITS = '/etc/systemd/system/multi-user.target.wants';
export const OPENRC_SCRIPT = '/etc/init.d/kubelet';
export const OPENRC_CONF = '/etc/conf.d/kubelet';
export const OPENRC_MOUNTS_CONF = '/etc/rc.conf.d/nodeboot-mounts.conf';
export const OPENRC_BALANCER_SCRIPT = '/etc/init.d/nodeboot-balancer';
export const OPENRC_BALANCER_CONF = '/etc/rc.conf.d/nodeboot-balancer.conf';
export const SYSCTL_FILE = '/etc/sysctl.d/90-nodeboot.conf';
export const MODULES_FILE = '/etc/modules-load.d/nodeboot.conf';

export const CONFIG_ROOT = '/etc/nodeboot';
export const DEFAULT_CONFIG = '/etc/nodeboot/config.yaml';
export const CONFIG_FOLDER = '/etc/nodeboot/config.d';
export const NO_JOIN_FILE = '/etc/nodeboot/no-join';
export const STATE_FOLDER = '/var/lib/nodeboot';
export const STATE_FILE = `${STATE_FOLDER}/state.json`;
export const CONTROL_PLANE_FILE = `${STATE_FOLDER}/control-plane.json`;
export const DATA_FILE = `${STATE_FOLDER}/data.json`;
export const PATCHES_FILE = `${STATE_FOLDER}/patches.json`;
export const CARRIED_FILES_FILE = `${STATE_FOLDER}/files.json`;
export const NETWORK_FILE = `${STATE_FOLDER}/network.json`;
export const BALANCER_FILE = `${STATE_FOLDER}/balancer.json`;
export const API_SERVERS_FILE = `${STATE_FOLDER}/api-servers.json`;
export const MOVE_FILE = `${STATE_FOLDER}/move.json`;
export const ROTATION_FILE = `${STATE_FOLDER}/rotation.json`;
export const RETIRED_FILE = `${STATE_FOLDER}/retired.json`;
export const REGISTRIES_FILE = `${STATE_FOLDER}/registries.json`;
export const LAST_BACKUP_FILE = `${STATE_FOLDER}/last-backup`;
export const REJECTED_FILE = `${STATE_FOLDER}/rejected.json`;
export const NODE_UPDATE_FILE = `${STATE_FOLDER}/turn.json`;
/** This control plane has taken the approval of joins from the controller manager, and so may give it back. */
export const APPROVER_FILE = `${STATE_FOLDER}/approves-joins`;
export const FIRST_BOOT_FILE = `${STATE_FOLDER}/first-boot`;
/** Says why this host joins, though its config is that of an init. */
export const REJOIN_FILE = `${STATE_FOLDER}/rejoin`;
export const GENERATIONS_FOLDER = `${STATE_FOLDER}/generations`;
export const SNAPSHOTS_FOLDER = `${STATE_FOLDER}/snapshots`;
/** Below these two, a file has its whole path: an edited file that was replaced, and a manifest as it was written. */
export const REPLACED_FOLDER = `${STATE_FOLDER}/replaced`;
export const WRITTEN_FOLDER = `${STATE_FOLDER}/written`;
export const RESET_BACKUPS_FOLDER = '/var/backups/nodeboot';
export const RUN_FOLDER = '/run/nodeboot';
export const LOCK_FOLDER = `${RUN_FOLDER}/lock`;
export const BALANCER_REPORT_FILE = `${RUN_FOLDER}/balancer-report.json`;
export const RESULT_FILE = `${RUN_FOLDER}/result.json`;

export const DEFAULT_RESOLV_CONF = '/etc/resolv.conf';
export const RESOLVED_RESOLV_CONF = '/run/systemd/resolve/resolv.conf';

/** The folders that only root may enter, when nodeboot is the one to make them. */
export const PRIVATE_FOLDERS = [KUBELET_FOLDER, STATE_FOLDER];

export const DEFAULT_CRI_SOCKET = 'unix:///run/containerd/containerd.sock';

/** Whether a path is this folder or file, or lies below it. */
export const isWithin = (path: string, folder: string): boolean =>
  `${path}/`.startsWith(`${folder.replace(/\/+$/, '')}/`);
