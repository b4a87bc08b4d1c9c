// Each command-line option stands for a piece of a config document, so both are checked and merged by the same code.
import { resolve } from 'node:path';
import { splitList } from '../kubelet/flag.ts';
import { splitPair } from '../kubelet/labels.ts';
import { splitTaint } from '../kubelet/taints.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { Kind } from './kinds.ts';
import type { Layer } from './layers.ts';

export const MAIN_KIND = {
  join: 'JoinConfiguration',
  init: 'InitConfiguration',
  reset: 'ResetConfiguration',
  upgrade: 'UpgradeConfiguration',
} as const;

export type Command = keyof typeof MAIN_KIND;

export interface OptionRule {
  /** As in the help, such as `--node-name <name>`. */
  flags: string;
  description: string;
  /** The command's own kind by default. */
  kind?: Kind;
  /** The field or fields that it sets, as dotted paths. */
  field: string | string[];
  /** Makes the option repeatable, and turns all of its values into the field's value. */
  collect?: (values: string[]) => unknown;
  convert?: (value: string) => unknown;
  /** The kubelet flag that this option sets, and so takes away from the files' extra args. */
  displaces?: string;
}

/** By each option's long name, such as `--node-name`. */
export type OptionValues = Record<string, string | string[] | boolean | undefined>;

export const longNameOf = (flags: string): string => /--[\w-]+/.exec(flags)?.[0] ?? flags;

export const commaSeparated = (values: string[]): string[] => values.flatMap(splitList);

/** A rule for a field of the command's own kind of document. */
export function rule(flags: string, field: OptionRule['field'], description: string, more?: More): OptionRule {
  return { flags, field, description, ...more };
}

export type More = Partial<OptionRule>;

/** The same for a field of the NodebootConfiguration. */
export const own = (flags: string, field: string, description: string, more?: More): OptionRule =>
  rule(flags, field, description, { kind: 'NodebootConfiguration', ...more });

export const LIST: More = { collect: commaSeparated };
export const PATH: More = { convert: (path) => resolve(path) };

function pairs(option: string, values: string[]): [string, string][] {
  if (values.every((value) => value.includes('='))) return values.map(splitPair);
  const hint = 'For an empty value, write NAME=.';
  throw new NodebootError('USAGE', `${option}: expected NAME=VALUE, and found no "="`, hint);
}

export const IGNORED_CHECKS = 'checks whose failure is only a warning';
export const IGNORED_HOST_CHECKS = `${IGNORED_CHECKS}, such as Swap, or all`;

export const KEEP_COMMAND_OPTION = own(
  '--keep-kubelet-command',
  'keepKubeletCommand',
  'keep the flags and config of a kubelet unit that has its own',
);

/** What describes a node, for `join`, `init` and the commands that check or describe them. */
export const NODE_OPTIONS: OptionRule[] = [
  rule('--node-name <name>', 'nodeRegistration.name', "the Node's name (default: the hostname)"),
  rule(
    '--cri-socket <socket>',
    'nodeRegistration.criSocket',
    "the container runtime's socket (default: the one that answers)",
    { displaces: 'container-runtime-endpoint' },
  ),
  own('--kubelet-version <version>', 'kubeletVersion', 'render for this version (default: ask the kubelet)'),
  own('--cgroup-driver <driver>', 'cgroupDriver', 'systemd or cgroupfs (default: ask the runtime)', {
    displaces: 'cgroup-driver',
  }),
  own('--resolv-conf <file>', 'resolvConf', 'the resolver file for pods (default: detected)', {
    displaces: 'resolv-conf',
  }),
  own('--node-ip <address>', 'nodeIP', 'an address, CIDR or interface; one for each IP family', {
    collect: (values) => values.join(','),
    displaces: 'node-ip',
  }),
  own('--node-label <key=value>', 'nodeLabels', 'a label for the Node; repeatable', {
    collect: (values) => Object.fromEntries(commaSeparated(values).map(splitPair)),
  }),
  own('--node-role <name>', 'nodeRoles', 'ask a control plane for the label node-role.kubernetes.io/NAME; repeatable', {
    collect: commaSeparated,
  }),
  rule('--taint <key=value:effect>', 'nodeRegistration.taints', 'a taint for the Node; repeatable', {
    collect: (values) => commaSeparated(values).map(splitTaint),
  }),
  rule('--kubelet-arg <name=value>', 'nodeRegistration.kubeletExtraArgs', 'a flag for the kubelet; repeatable', {
    collect: (values) => pairs('--kubelet-arg', values).map(([name, value]) => ({ name, value })),
  }),
  own('--cloud-provider <name>', 'cloudProvider', "the kubelet's cloud provider, such as external", {
    displaces: 'cloud-provider',
  }),
  own('--profile <name>', 'profile', 'whose kubelet defaults to use: kubeadm or kops (default: kubeadm)'),
  own('--reserve <formula>', 'reserve', 'size kubeReserved from the host: none, eks or gke (default: none)'),
  KEEP_COMMAND_OPTION,
  rule('--ignore-preflight-errors <checks>', 'nodeRegistration.ignorePreflightErrors', IGNORED_HOST_CHECKS, LIST),
];

export const TIMEOUT_OPTION = own('--timeout <duration>', 'timeout', 'one deadline for all waiting (default: 5m)');

export const YES_OPTION = own('-y, --yes', 'assumeYes', 'do not ask first');

export const OVERWRITE_OPTION = own(
  '--overwrite-edits',
  'overwriteEdits',
  'replace a manifest that was edited by hand, and save a copy',
);

/** `section` is the command's own part of the NodebootConfiguration, such as `backup`. */
export const dryRunOption = (section: string): OptionRule =>
  own('--dry-run', `${section}.dryRun`, 'show the changes, and make none');

export const ignoreOption = (section: string): OptionRule =>
  own('--ignore-preflight-errors <checks>', `${section}.ignorePreflightErrors`, IGNORED_CHECKS, LIST);

export const fileArgument = (section: string): OptionRule => own('ARGUMENT', `${section}.file`, 'the file', PATH);

/** A command's argument, which a config may give in its place. */
export function requireArgument(value: string | undefined, what: string, example: string): string {
  if (value) return value;
  throw new NodebootError('USAGE', `No ${what} is given`, `Name one, as in 'nodeboot ${example}'.`);
}

/** How a run of `join` or `init` goes. */
export const RUN_OPTIONS: OptionRule[] = [
  rule('--dry-run', 'dryRun', 'show the facts and the changes, and write nothing'),
  own('--wait <state>', 'wait', 'registered or ready (default: registered)'),
  TIMEOUT_OPTION,
  own('--success-file <file>', 'successFile', 'a file to create on success', PATH),
  OVERWRITE_OPTION,
  own('--unset <options>', 'unset', 'take away options that stay when they are left out, such as patches', LIST),
];

export const TOKEN_FILE_OPTION = own(
  '--token-file <file>',
  'tokenFile',
  'read the token from a file; or set NODEBOOT_TOKEN',
  PATH,
);

const BY_TOKEN = 'discovery.bootstrapToken';
const DISCOVERY_TOKEN = `${BY_TOKEN}.token`;
const TLS_TOKEN = 'discovery.tlsBootstrapToken';
const PINS = `${BY_TOKEN}.caCertHashes`;
const SKIPS_PINS = `${BY_TOKEN}.unsafeSkipCAVerification`;

/** The argument of `join`, which is given to `layersOfOptions` under the name ENDPOINT. */
export const ENDPOINT_ARGUMENT = rule(
  'ENDPOINT',
  `${BY_TOKEN}.apiServerEndpoint`,
  "the API server's HOST:PORT, or several with commas between",
);

/** How `join` finds and trusts its cluster. */
export const DISCOVERY_OPTIONS: OptionRule[] = [
  rule(
    '--token <token>',
    [DISCOVERY_TOKEN, TLS_TOKEN],
    'the bootstrap token, for both discovery and the certificate request',
  ),
  TOKEN_FILE_OPTION,
  rule('--discovery-token <token>', DISCOVERY_TOKEN, 'the token for discovery alone'),
  rule('--tls-bootstrap-token <token>', TLS_TOKEN, 'the token for the certificate request alone'),
  rule('--discovery-token-ca-cert-hash <pin>', PINS, "sha256:HEX of the cluster CA's public key; repeatable", LIST),
  rule('--discovery-token-unsafe-skip-ca-verification', SKIPS_PINS, 'trust any cluster that knows the token'),
  rule(
    '--discovery-file <file>',
    'discovery.file.kubeConfigPath',
    'a kubeconfig, or its https URL, that names the cluster and its CA',
  ),
];

type Env = Record<string, string | undefined>;

export function layersOfOptions(command: Command, rules: OptionRule[], options: OptionValues, env: Env): Layer[] {
  if (options['--token'] !== undefined && options['--token-file'] !== undefined) {
    throw new NodebootError('USAGE', '--token and --token-file are both given', 'Give one of them.');
  }
  const tokenFromEnv = options['--token-file'] === undefined ? env.NODEBOOT_TOKEN || undefined : undefined;
  return rules.flatMap((rule): Layer[] => {
    const name = longNameOf(rule.flags);
    const given = options[name] ?? (name === '--token' ? tokenFromEnv : undefined);
    if (given === undefined) return [];
    const origin = options[name] === undefined ? 'NODEBOOT_TOKEN' : name;
    const value = Array.isArray(given) ? rule.collect?.(given) : (rule.convert?.(String(given)) ?? given);
    const layer = (kind: Kind, field: string, inner: unknown): Layer => {
      const data = field.split('.').reduceRight((nested, key) => ({ [key]: nested }), inner) as Fields;
      return { kind, data, locate: () => origin, isOption: true, displaces: rule.displaces };
    };
    const layers = [rule.field].flat().map((field) => layer(rule.kind ?? MAIN_KIND[command], field, value));
    // A token from here outranks a token file that a config file names.
    return name === '--token' ? [...layers, layer('NodebootConfiguration', 'tokenFile', '')] : layers;
  });
}
