/** Every expected failure and the exit code that it ends with. `npm run docs` makes the reference from the comments. */
export const EXIT_CODES = {
  /**
   * A bug
   * @remedy Report it with the output of `--verbose`
   */
  INTERNAL: 1,

  /**
   * An unknown, missing or conflicting option, or a question that was not answered with yes
   * @remedy See the command's `--help`
   */
  USAGE: 2,
  /**
   * A file or option holds something that is not valid
   * @remedy Fix the named line; `nodeboot config validate` checks it
   */
  CONFIG_INVALID: 2,
  /**
   * The name is not a DNS name of up to 63 characters
   * @remedy Pass the suggested `--node-name`
   */
  NODE_NAME_INVALID: 2,
  /**
   * This kubelet lacks a flag, field or gate that you gave, or refuses its value
   * @remedy Remove or change the setting at the named place
   */
  KUBELET_SETTING_REFUSED: 2,
  /**
   * The [daemon](docs/daemon.md) tried this config before, and undid it because the kubelet did not come up; or it was
   * rolled back
   * @remedy Change the config
   */
  CONFIG_REJECTED: 2,
  /**
   * The server has no such version, image or bundle
   * @remedy Check the version, and that the mirror has it
   */
  DOWNLOAD_NOT_FOUND: 2,
  /**
   * The file is no bundle, is for another architecture or version, or lacks the pause image; or an image is not made
   * for `--arch`
   * @remedy Make the bundle that the hint names
   */
  BUNDLE_UNFIT: 2,

  /**
   * One or more [checks](docs/troubleshooting.md#preflight-checks) failed
   * @remedy Follow each hint, or pass `--ignore-preflight-errors`
   */
  PREFLIGHT_FAILED: 3,
  /**
   * Another nodeboot was still at work at the deadline
   * @remedy Let it finish. A dead run's lock never blocks
   */
  LOCKED: 3,
  /**
   * A file cannot be read or written
   * @remedy Free space, mount the disk read-write, or run as root
   */
  FILE_ERROR: 3,
  /**
   * The reader of `backup -`, or [the schedule's command](docs/backup.md#send-them-elsewhere), failed or hung
   * @remedy Fix what it names, and discard what it has stored of that backup
   */
  BACKUP_NOT_SENT: 3,
  /**
   * A file in `/var/lib/nodeboot` is damaged, or from a newer release
   * @remedy Use that release, or remove the file and run the full command again
   */
  STATE_UNREADABLE: 3,
  /**
   * `systemctl` or `rc-service` failed, or a new containerd did not start or import a bundle's images
   * @remedy See `systemctl status` and `journalctl -xe`
   */
  SERVICE_ERROR: 3,
  /**
   * Reset found a mount that it could not unmount, and removed no file
   * @remedy Find its user with `fuser -vm`, unmount it, and reset again
   */
  MOUNT_BUSY: 3,
  /**
   * A certificate, key or kubeconfig is from another CA, is damaged, or needs a CA key that is not here
   * @remedy Put the right file there, or move it away
   */
  PKI_UNUSABLE: 3,
  /**
   * A run failed, and so did putting things back
   * @remedy Fix the second cause; then follow the hint: the same command, or `nodeboot reset`
   */
  UNDO_FAILED: 3,
  /**
   * `bake` found credentials, a token or a joined name, or `bake --verify` found the image incomplete
   * @remedy Remove what it names, or bake again
   */
  IMAGE_UNFIT: 3,
  /**
   * A control plane's manifest was [edited by hand](docs/control-plane.md#edits-by-hand), and the run would lose the
   * edit
   * @remedy Add the printed config or patch, or pass `--overwrite-edits`
   */
  MANIFEST_EDITED: 3,
  /**
   * `etcd.yaml` names another data folder than the config does, as after a restore
   * @remedy Put that folder in `etcd.local.dataDir`
   */
  ETCD_DATA_MOVED: 3,
  /**
   * etcd's folder is not mounted, is empty, or holds [another cluster's data](docs/data.md#whose-data-it-is)
   * @remedy Mount it, or `nodeboot restore` a backup
   */
  ETCD_DATA_MISSING: 3,
  /**
   * etcd's objects alone [fill its quota](docs/etcd.md#a-full-etcd), so defragmenting gives it no room
   * @remedy Delete objects, run `nodeboot etcd defrag` again, and raise the quota
   */
  ETCD_FULL: 3,
  /**
   * A run was killed, and this command cannot verify that run's work
   * @remedy Run the command that it names again
   */
  RUN_UNFINISHED: 3,
  /**
   * The kubelet or a component failed after the changes were [past undoing](docs/troubleshooting.md#what-is-undone)
   * @remedy Fix what it names, and run the command again
   */
  CHANGES_KEPT: 3,
  /**
   * There is no such generation to [go back](docs/upgrade.md#going-back) to
   * @remedy `nodeboot rollback --list` shows what is kept
   */
  NO_GENERATION: 3,
  /**
   * There is no such [revision](docs/rollout.md#going-back) to go back to
   * @remedy `nodeboot rollout history` shows what is kept
   */
  NO_REVISION: 3,
  /**
   * A config file and the cluster have [each changed a setting](docs/settings.md#a-config-file-and-the-cluster), to different values
   * @remedy Give the file the cluster's value, or add `--overwrite-edits` to apply the file's
   */
  SETTINGS_CONFLICT: 2,
  /**
   * Software that nodeboot did not install [does not fit](docs/software.md#what-is-kept), or a file is in the way
   * @remedy Upgrade or remove what it names
   */
  INSTALL_BLOCKED: 3,
  /**
   * The runtime cannot be given the [registries](docs/registries.md): somebody else's settings are in the way, or
   * containerd lacks a `config_path` that nodeboot cannot safely add
   * @remedy Make the change that the hint names
   */
  REGISTRIES_BLOCKED: 3,
  /**
   * etcd has no quorum, or would lose it by a [restart](docs/control-plane.md#one-at-a-time) or a
   * [removal](docs/recovery.md#remove-a-dead-node)
   * @remedy Bring back or remove the member that it names; or `nodeboot restore --keep-data`
   */
  QUORUM_AT_RISK: 3,
  /**
   * Another [rollout](docs/rollout.md#when-something-goes-wrong) is not finished, or another process is at work on this
   * one
   * @remedy `nodeboot rollout` finishes it, and `nodeboot rollout abort` ends it
   */
  ROLLOUT_BUSY: 3,
  /**
   * Somebody ran `rollout abort`
   * @remedy Run it again, or take the nodes back with `nodeboot rollout undo`
   */
  ROLLOUT_ABORTED: 3,

  /**
   * No connection to the API server
   * @remedy Check the endpoint, DNS and the firewall
   */
  API_UNREACHABLE: 4,
  /**
   * A config, token or other input comes from a pipe that had not ended at the deadline
   * @remedy Check the program that writes it, or raise `--timeout`
   */
  INPUT_TIMEOUT: 4,
  /**
   * The server answers with 5xx or 429, or lacks kubeadm's ConfigMaps or RBAC rules
   * @remedy Wait for a new cluster. Without anonymous access, use `--discovery-file`
   */
  API_NOT_READY: 4,
  /**
   * The reply is not Kubernetes', is over 8 MiB, or did not end within 10 s
   * @remedy Check the port, and any load balancer or proxy on the way
   */
  API_BAD_REPLY: 4,
  /**
   * The proxy in `https_proxy` is down, refused or did not answer
   * @remedy Add the endpoint to `no_proxy`, or fix the proxy's rules
   */
  PROXY_REFUSED: 4,
  /**
   * The token is unknown or has expired; a starting cluster looks the same
   * @remedy `nodeboot token create --print-join-command` on a control plane
   */
  TOKEN_UNKNOWN: 4,
  /**
   * This host's clock is before the start of the cluster's certificates
   * @remedy Set the clock: `timedatectl set-ntp true`
   */
  CLOCK_SKEW: 4,
  /**
   * Nobody approved or signed the node's certificate request
   * @remedy `kubectl certificate approve NAME` while the join waits; check kube-controller-manager
   */
  CSR_PENDING: 4,
  /**
   * The node joined, but `--wait ready` ran out. Nothing was undone
   * @remedy Install a network plugin
   */
  NODE_NOT_READY: 4,
  /**
   * etcd cannot be reached, has no quorum, gave no sound snapshot, or has not accepted the new member or let this one
   * leave
   * @remedy Open ports 2379 and 2380; bring back or remove the members that are gone
   */
  ETCD_UNAVAILABLE: 4,
  /**
   * A download's server cannot be reached, keeps failing, or is too slow for the deadline
   * @remedy Check the network, the proxy and `--mirror`; raise `--timeout`
   */
  DOWNLOAD_FAILED: 4,
  /**
   * Certificates are due, and `--if-due` [waited](docs/certificates.md#renewal-by-the-daemon) until the deadline
   * @remedy Fix what it names, or run it again later
   */
  RENEWAL_DEFERRED: 4,
  /**
   * Another run has held [the lock of the control planes](docs/control-plane.md#one-at-a-time) for all of the wait
   * @remedy Let it finish, and run the command again
   */
  CONTROL_PLANE_BUSY: 4,
  /**
   * A node fell silent while it applied a rollout's change, so [it may or may not have that](docs/rollout.md#when-something-goes-wrong)
   * @remedy Run `nodeboot status` there, and then the rollout again
   */
  NODE_SILENT: 4,
  /**
   * A rollout could not [drain](docs/rollout.md#drains) a node; the message names the budget or the pods
   * @remedy Make room or loosen the budget, and run it again
   */
  DRAIN_BLOCKED: 4,
  /**
   * A rollout has ended without a control plane; or a restart, reboot or containerd has not reached every node
   * @remedy Bring back the nodes that it names, or start their daemons
   */
  NODES_LEFT_OUT: 4,
  /**
   * `rollout reboot` was run on a node, which [reboots last](docs/patching.md#reboots), after the command has ended
   * @remedy See `nodeboot rollout status` after the boot. With `--kubeconfig` on another machine, the command waits
   */
  ROLLOUT_HANDED_OVER: 4,

  /**
   * The token's ID is known, and the part after the dot is wrong
   * @remedy Copy the token again
   */
  TOKEN_SECRET_WRONG: 5,
  /**
   * The cluster's CA matches no pin
   * @remedy Check the endpoint, and take the pin from a control plane
   */
  CA_PIN_MISMATCH: 5,
  /**
   * The server's certificate has expired, lacks this name, or is from another CA
   * @remedy Renew it, add the name to `certSANs`, or find what intercepts TLS
   */
  TLS_UNTRUSTED: 5,
  /**
   * The API server refused a call
   * @remedy Check that the credentials are current and may do this
   */
  API_REFUSED: 5,
  /**
   * The certificate request was denied or deleted, or signing failed
   * @remedy `kubectl describe csr NAME`
   */
  CSR_DENIED: 5,
  /**
   * Another machine is a Ready node of this name, or a worker would take a control plane's Node
   * @remedy Pass another `--node-name`, or if that machine is gone, `nodeboot remove NAME`
   */
  NODE_NAME_IN_USE: 5,
  /**
   * An old Node of this name lacks a taint, and a node may not taint itself later
   * @remedy Run the printed `kubectl delete node` or `kubectl taint`
   */
  NODE_TAINTS_MISSING: 5,
  /**
   * The host belongs to another cluster, or has joined under another name
   * @remedy `nodeboot reset`, then join
   */
  OTHER_IDENTITY: 5,
  /**
   * `init` found that [a cluster already answers](docs/data.md#one-cluster-behind-an-endpoint) at its endpoint
   * @remedy `nodeboot join --control-plane`
   */
  CLUSTER_EXISTS: 5,
  /**
   * The node's certificate has expired or is lost, and no token is given; or a kubeconfig's `exec` plugin failed
   * @remedy [Renew it](docs/certificates.md#after-they-have-expired) or join again, with a fresh token; or fix the
   * plugin
   */
  CREDENTIALS_INVALID: 5,
  /**
   * The uploaded certificates have expired, or have another key
   * @remedy `nodeboot init phase upload-certs --upload-certs` on a control plane
   */
  CERTIFICATE_KEY_REFUSED: 5,
  /**
   * etcd has a member of this name or address, whose data is not on this host
   * @remedy Run the printed `nodeboot remove`
   */
  ETCD_MEMBER_EXISTS: 5,
  /**
   * This control plane's member was removed from etcd, and its data cannot be used again
   * @remedy `nodeboot reset`, then `nodeboot join --control-plane`
   */
  ETCD_MEMBER_REMOVED: 5,
  /**
   * The server refused a download, or redirected it to a place that is not safe
   * @remedy Check the login and the URL
   */
  DOWNLOAD_REFUSED: 5,
  /**
   * A download or a bundle does not have its checksum. Nothing of it was used
   * @remedy Get the file again from its source
   */
  CHECKSUM_MISMATCH: 5,
  /**
   * A file is cut off, is not of its format, or is [past a limit](docs/security.md#limits-on-input); or an archive
   * leads outside its folder
   * @remedy Check what the server has there
   */
  DOWNLOAD_INVALID: 5,
  /**
   * The file is no backup or snapshot, is cut or altered, or is from a newer nodeboot. Nothing was changed
   * @remedy Copy it again, or take another backup
   */
  BACKUP_INVALID: 5,
  /**
   * The backup is [encrypted](docs/backup.md#encrypt-a-backup), and no key that fits is given. Nothing was changed
   * @remedy Pass `--identity` with the file of its secret key
   */
  BACKUP_ENCRYPTED: 5,

  /**
   * The kubelet exited, or crashed twice; the message is its own error line
   * @remedy Fix what that line names; `journalctl -u kubelet` has the rest
   */
  KUBELET_EXITED: 6,
  /**
   * The kubelet did not start, or did not reach the cluster, by the deadline
   * @remedy See `systemctl list-jobs`, its log, and its proxy settings
   */
  KUBELET_SILENT: 6,
  /**
   * A static pod exited, or was not healthy by the deadline; the message is its own error line
   * @remedy Fix what it names; the logs are in `/var/log/pods`
   */
  CONTROL_PLANE_FAILED: 6,
  /**
   * etcd's tool could not make the data; the message is its own error line
   * @remedy Fix what it names, or take another backup
   */
  RESTORE_FAILED: 6,
  /**
   * A node failed to update. `rollout.failure` in the JSON has the node's own code. Earlier nodes keep the change
   * @remedy Fix what it names, and run it again
   */
  ROLLOUT_FAILED: 6,

  /**
   * A [probe](docs/status.md#the-probes) of `status` failed
   * @remedy Follow the hint
   */
  UNHEALTHY: 7,

  /**
   * SIGINT, SIGTERM (exit 143) or SIGHUP (129). What was not committed was undone
   * @remedy Run the same command
   */
  INTERRUPTED: 130,
} as const;

export type ErrorCode = keyof typeof EXIT_CODES;
