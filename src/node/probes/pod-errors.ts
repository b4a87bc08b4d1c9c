// Tells the node's faults from a workload's own, by the words of the kubelet and the runtime.
import type { Pod } from '../../kube/pod-objects.ts';

/** What only the node can cause, whichever step of a pod meets it, and the remedy. */
const OF_NODE: [RegExp, string][] = [
  [
    /no space left on device|disk quota exceeded/,
    "Free some space or inodes there: 'df -h' and 'df -i' show what is short.",
  ],
  [/read-only file system/, 'Mount that file system read-write.'],
  [/input\/output error|structure needs cleaning/, "Check that disk: 'dmesg' has the kernel's account."],
  [/too many open files/, "Raise the service's LimitNOFILE, or the sysctl fs.inotify.max_user_instances."],
  [
    /fork\/exec .*resource temporarily unavailable/,
    "Raise the service's TasksMax, or end what starts so many processes.",
  ],
  [/proxyconnect /, "Correct the proxy variables of the runtime's service and restart it, or bring that proxy back."],
  [
    /\?ns=[^" ]+": (dial tcp|tls:|x509:|http: server gave)/,
    'Bring that registry mirror back, or correct it in /etc/containerd/certs.d.',
  ],
  [/lookup \S+ on \S+: read udp .*connection refused/, "Start this host's resolver, or correct /etc/resolv.conf."],
  [
    /failed to (create|prepare|stat) .*snapshot|failed to stat parent|containerd-mount|content digest .* not found/,
    "The runtime's store of images is damaged. Remove the image with 'ctr -n k8s.io images rm', and pull or import it again.",
  ],
  [/apparmor_parser/, 'Install the package apparmor, and restart the runtime.'],
  [
    /error running (\w+ )?hook #|\bNRI\b|oom_score_adj/,
    "Fix what it names in the runtime's config, its hooks or its plugins, and restart the runtime.",
  ],
  [/volume "kube-api-access[^"]*".*mount failed/, 'Make the program mount work again.'],
];

/** Further hints, for a pod that gets no sandbox. The last is for any other cause. */
const OF_SANDBOX: [RegExp, string][] = [
  [
    /sandbox image|pause/,
    "Make that image available, or correct the pause image in the runtime's config and restart it.",
  ],
  [
    /no IP addresses available|failed to (assign|allocate) .*(IP|range)/i,
    'Release the addresses that no pod has, or give this node more.',
  ],
  [
    /already has an IP address different from/,
    "Delete that bridge with 'ip link delete', or put the earlier subnet back in the CNI config.",
  ],
  [
    /(setup|destroy) network|network plugin/,
    "Fix what the plugin names, in /etc/cni/net.d or on this host, and look at the network plugin's pod.",
  ],
  [/resolv\.conf/, 'Put that file back, or name another with --resolv-conf.'],
  [/cgroupsPath|systemd slice/, 'Give the runtime and the kubelet the same cgroup driver.'],
  [/OCI runtime|shim/, 'Fix what it names. If that is runc or the shim itself, install it again.'],
  [/^/, "Fix what it names, on this host or in the runtime's config."],
];

/** What a pod asks for and cannot have: a sysctl, a runtime class, a tiny limit, a further network. */
const OF_WORKLOAD =
  /sysctl|\/proc\/sys\/(?!net\/ipv[46]\/(ip_forward|conf\/all\/forwarding))|no runtime for|RuntimeClass|runtime handler|OOM-killed|memory limit too low|memory\.(max|limit_in_bytes)|cpu\.(max|cfs_quota_us)|FQDN|sethostname|seccomp|apparmor profile|user namespace|network-attachment-definition|(ingress|egress)[ -]?bandwidth|cannot open hostport/i;

/** Where the words of a full or read-only disk are about the pod's own volume, mount, root or hook. */
const OF_OWN_FILES =
  /"StartContainer".*(error mounting|make mountpoint|failed to mkdir|mkdir \S*\/rootfs\/|container init.*read-only|PostStartHook)|failed for volume "(?!kube-api-access)/s;

/** The steps that the node takes in the same way for every pod. */
const STEP_OF_NODE =
  /CreatePodSandbox|KillPodSandbox|KillContainer|ConfigPodSandbox|cgroups exist|pod data directories|^(mkdir|open|chmod) \/var\//;

export interface Blame {
  hint: string;
  /** No workload can cause it. Otherwise it is the node's only if it persists, and other pods do not start either. */
  isCertain: boolean;
}

/** Undefined for an error that is the workload's own. */
export function blameNode(error: string): Blame | undefined {
  if (OF_WORKLOAD.test(error) || OF_OWN_FILES.test(error)) return undefined;
  const certain = hintOfNode(error);
  if (certain) return { hint: certain, isCertain: true };
  return STEP_OF_NODE.test(error) ? { hint: hintIn(OF_SANDBOX, error)!, isCertain: false } : undefined;
}

/** Without the wrappers, and without what differs from one pod or attempt to the next. */
export function steadyCause(error: string, { metadata }: Pod): string {
  const inner = error
    .replace(/^\[?failed to "\w+" for "[^"]*" with \w+: "(Failed to [\w ]+ for pod "[^"]*": )?/, '')
    .replace(/^.*rpc error: code = \w+ desc = /s, '')
    .replace(/^.*?(MountVolume)/s, '$1');
  const isQuoted = /^\[?failed to "/.test(error);
  return (isQuoted ? inner.replace(/"\]?$/, '') : inner)
    .replaceAll(`${metadata.namespace}_${metadata.name}_`, 'POD_')
    .replaceAll(`${metadata.name}_${metadata.namespace}`, 'POD')
    .replaceAll(`${metadata.namespace}/${metadata.name}`, 'POD')
    .replaceAll(/ \(UniqueName: .*?\(UID: [^)]*\) ?/g, '')
    .replaceAll(/[\da-f]{8}([_-][\da-f]{4}){3}[_-][\da-f]{12}|[\da-f]{24,}/g, 'ID')
    .replaceAll(
      /(?<=veth|cali|lxc)[\da-f]{8,}|(?<=kube-api-access-)\w{5}|(?<=containerd-mount|snapshots\/|new-|\/fd\/)\d+|(?<=:)\d+(?=->)/g,
      'N',
    )
    .replaceAll(/time="[^"]*" |\d{4}[-/]\d\d[-/]\d\d[T ][\d:.]+Z?/g, '')
    .replaceAll(/\\+n/g, ' ')
    .replace(/: unknown$/, '');
}

/** What a program's own error says of the node. */
export const hintOfNode = (error: string): string | undefined => hintIn(OF_NODE, error);

const hintIn = (table: typeof OF_NODE, error: string): string | undefined =>
  table.find(([pattern]) => pattern.test(error))?.[1];
