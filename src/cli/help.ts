// How --help and the reference group commands and options.
import { type Command, Help, type Option } from 'commander';
import { pathOf } from './invocation.ts';

type Groups = Record<string, string>;

const TASKS: Groups = {
  'Build a cluster, and add nodes': 'init join check token install bundle bake user-data',
  'Change and upgrade it': 'rollout upgrade rollback rotate certs kubeconfig daemon',
  'Find a fault, and recover': 'status support-bundle backup restore etcd remove reset',
};

const OF_INIT =
  '--config --pod-network --pod-network-cidr --addon --local-balancer --hardened --control-plane-endpoint --upload-certs --kubernetes-version';
const OF_JOIN = '--config --token --token-file --discovery-token-ca-cert-hash --control-plane --certificate-key';

/** For the commands with so many options that they need groups. A subcommand has those of its parent. */
const COMMON: Groups = {
  init: `${OF_INIT} --install --dry-run`,
  join: `${OF_JOIN} --install --wait --dry-run`,
  'user-data init': `${OF_INIT} --token-file --ca --file --install`,
  'user-data join': `${OF_JOIN} --file --install`,
  'config print': '--config',
  check: '--config --control-plane',
  upgrade: '--yes --dry-run --install --config',
  rollout: '--config --file --addon --hardened --if-required --max-unavailable --selector --yes --dry-run',
  bake: '--install --kubernetes-version --role --verify --dry-run',
  install: '--kubernetes-version --mirror --bundle --dry-run',
  reset: '--force --dry-run --uninstall',
  restore: '--yes --dry-run --keep-data',
  hollow: '--nodes --kubeconfig --token-file --discovery-token-ca-cert-hash --duration',
};

const TOPICS: Groups = {
  'The cluster': `--kubernetes-version --image-repository --feature-gates --service-cidr --service-dns-domain
    --apiserver-cert-extra-sans --api-servers --cert-dir`,
  'Tokens and trust': `--token --token-file --token-ttl --discovery-token --tls-bootstrap-token --discovery-file
    --discovery-token-ca-cert-hash --discovery-token-unsafe-skip-ca-verification --skip-token-print`,
  'This control plane': `--control-plane --apiserver-advertise-address --apiserver-bind-port --certificate-key
    --skip-certificate-key-print`,
  'The node': `--node-name --cri-socket --kubelet-version --cgroup-driver --resolv-conf --node-ip --node-label --taint
    --node-role --kubelet-arg --cloud-provider --profile --reserve --keep-kubelet-command --patches --standalone --capacity
    --max-pods --pods-per-core --no-hollow-taint --no-exclude-from-load-balancers --node-cidr --kubelet-port
    --network-delay --upgrade-delay --static-pod-path`,
  Software: `--install --bundle --bundle-sha256 --mirror --containerd-version --runc-version --cni-version --download
    --download-sha256`,
};

const OUTPUT = '--output --verbose --help';
const FEW = 10;

const has = (names: string, name: string | undefined): boolean => names.split(/\s+/).includes(name!);

/** Each item goes into the first group that names it, or else into `rest`. A group without items is left out. */
function group<T>(items: T[], nameOf: (item: T) => string | undefined, groups: Groups, rest: string): Map<string, T[]> {
  const titleOf = (item: T): string => Object.keys(groups).find((title) => has(groups[title]!, nameOf(item))) ?? rest;
  const titles = Object.keys({ ...groups, [rest]: '' });
  const all = titles.map((title) => [title, items.filter((item) => titleOf(item) === title)] as const);
  return new Map(all.filter(([, members]) => members.length > 0));
}

const commonOf = (command: Command | null): string | undefined =>
  command ? (COMMON[pathOf(command)] ?? commonOf(command.parent)) : undefined;

export function groupOptions(command: Command, options: Option[]): Map<string, Option[]> {
  const common = options.length > FEW ? commonOf(command) : undefined;
  if (!common) return new Map([['Options', options]]);
  const groups = { 'Common options': common, ...TOPICS, 'This run': '', Output: OUTPUT };
  return group(options, ({ long }) => long, groups, 'This run');
}

export const groupCommands = (parent: Command, commands: Command[]): Map<string, Command[]> =>
  group(
    commands,
    (command) => command.name(),
    parent.parent ? {} : TASKS,
    parent.parent ? 'Commands' : 'Other commands',
  );

/** A command's help, with its options and subcommands under their headings. */
export function groupedHelp(command: Command, helper: Help): string {
  const options = helper.visibleOptions(command);
  const commands = helper.visibleCommands(command);
  helper.groupItems = <T>(declared: T[]) => {
    const groups = declared === command.options ? groupOptions(command, options) : groupCommands(command, commands);
    return new Map([...groups].map(([title, items]) => [`${title}:`, items as T[]]));
  };
  return Help.prototype.formatHelp.call(helper, command, helper);
}
