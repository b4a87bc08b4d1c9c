import { type Flag, splitList } from '../kubelet/flag.ts';
import { labelProblem, splitPair } from '../kubelet/labels.ts';
import { normalizeNodeName } from '../kubelet/node-name.ts';
import { type Taint, splitTaint, taintId, taintProblem } from '../kubelet/taints.ts';
import type { Arg } from '../manifests/cluster.ts';
import { type Fields, dig, digString, isFields, lastByKey } from '../support/data.ts';
import type { Fact } from '../support/findings.ts';
import { type Config, originOf } from './config.ts';
import type { Documents, Kind } from './kinds.ts';
import { MAIN_KIND } from './options.ts';
import { invalidConfig } from './problems.ts';
import { BadValue, readChoice, readCriSocket, readResolvConf, refuseIf } from './values.ts';

/** What the user has said about this node. */
export interface NodeSpec {
  /** The facts that need no detecting. */
  given: Partial<Record<'nodeName' | 'criSocket' | 'kubeletVersion' | 'cgroupDriver' | 'resolvConf' | 'nodeIp', Fact>>;
  labels: Record<string, string>;
  /** Undefined when none are named, which for a control plane means its usual taint. */
  taints: Taint[] | undefined;
  extraArgs: Flag[];
  /** Extra args that the profile takes, and does not pass on. */
  droppedArgs: Flag[];
  kubeletConfig: Fields;
  ignoredChecks: string[];
}

const ARG_READERS: Record<string, (value: string, origin: string) => string> = {
  'hostname-override': normalizeNodeName,
  'container-runtime-endpoint': readCriSocket,
  'cgroup-driver': readChoice('systemd', 'cgroupfs'),
  'resolv-conf': readResolvConf,
};

const nodeKindOf = ({ command }: Config) => (command === 'init' ? MAIN_KIND.init : MAIN_KIND.join);

/** What an InitConfiguration and a JoinConfiguration have in common. */
type NodeDocument = Pick<NonNullable<Documents['JoinConfiguration']>, 'nodeRegistration' | 'patches'>;

export const nodeDocumentOf = (config: Config): NodeDocument => config.documents[nodeKindOf(config)] ?? {};

export function nodeSpecOf(config: Config): NodeSpec {
  const { documents } = config;
  const kind = nodeKindOf(config);
  const registration = nodeDocumentOf(config).nodeRegistration ?? {};
  const args = (registration.kubeletExtraArgs ?? []).map((arg) => readArg(config, arg));

  const field = (from: Kind, ...path: string[]): Fact | undefined => {
    const value = digString(documents[from], ...path);
    return value === undefined ? undefined : { value, source: originOf(config, from, ...path) };
  };
  const arg = (name: string): Fact | undefined => {
    const flag = args.findLast((candidate) => candidate.name === name);
    return flag && { value: flag.value, source: `${flag.origin} (${name})` };
  };
  const setting = (flag: string, name: string): Fact | undefined =>
    arg(flag) ?? field('NodebootConfiguration', name) ?? field('KubeletConfiguration', name);
  const items = (name: string): string[] =>
    args.filter((flag) => flag.name === name).flatMap(({ value }) => splitList(value));

  const name = arg('hostname-override') ?? field(kind, 'nodeRegistration', 'name');
  const { profile, kops } = documents.NodebootConfiguration ?? {};
  const origin = originOf(config, 'NodebootConfiguration', 'kops');
  if (kops && profile !== 'kops') throw invalidConfig([`${origin}: kops: these settings need profile: kops`]);
  // For kops this names a cloud, from which the profile derives the flag.
  const cloudProvider = profile === 'kops' ? undefined : field('NodebootConfiguration', 'cloudProvider');
  const droppedArgs = args.filter((flag) => profile === 'kops' && flag.name === 'allow-privileged');
  const taints = [...items('register-with-taints').map(splitTaint), ...(registration.taints ?? [])];
  return {
    given: {
      nodeName: name && { ...name, value: normalizeNodeName(name.value, name.source) },
      criSocket:
        arg('container-runtime-endpoint') ??
        field(kind, 'nodeRegistration', 'criSocket') ??
        field('KubeletConfiguration', 'containerRuntimeEndpoint'),
      kubeletVersion: field('NodebootConfiguration', 'kubeletVersion'),
      cgroupDriver: setting('cgroup-driver', 'cgroupDriver'),
      resolvConf: setting('resolv-conf', 'resolvConf'),
      nodeIp: arg('node-ip') ? undefined : field('NodebootConfiguration', 'nodeIP'),
    },
    // Labels and taints may come as extra args too, and then add to the others.
    labels: {
      ...Object.fromEntries(items('node-labels').map(splitPair)),
      ...documents.NodebootConfiguration?.nodeLabels,
    },
    taints: taints.length > 0 ? lastByKey(taints, taintId) : registration.taints,
    extraArgs: [
      ...(cloudProvider && !arg('cloud-provider')
        ? [{ name: 'cloud-provider', value: cloudProvider.value, origin: cloudProvider.source }]
        : []),
      ...args.filter(
        (flag) => !['node-labels', 'register-with-taints'].includes(flag.name) && !droppedArgs.includes(flag),
      ),
    ],
    droppedArgs,
    kubeletConfig: documents.KubeletConfiguration ?? {},
    ignoredChecks: registration.ignorePreflightErrors ?? [],
  };
}

function readArg(config: Config, { name, value }: Arg): Flag {
  const origin = originOfArg(config, name);
  try {
    if (name === 'node-labels') for (const label of splitList(value)) refuseIf(labelProblem(...splitPair(label)));
    if (name === 'register-with-taints')
      for (const taint of splitList(value)) refuseIf(taintProblem(splitTaint(taint)));
    const read = Object.hasOwn(ARG_READERS, name) ? ARG_READERS[name] : undefined;
    return { name, origin, value: read?.(value, origin) ?? value };
  } catch (error) {
    throw error instanceof BadValue ? invalidConfig([`${origin}: ${name}: ${error.message}`]) : error;
  }
}

function originOfArg({ command, layers }: Config, name: string): string {
  const path = ['nodeRegistration', 'kubeletExtraArgs'];
  for (const layer of layers.filter(({ kind }) => kind === MAIN_KIND[command]).reverse()) {
    const args = dig(layer.data, ...path);
    const index = Array.isArray(args) ? args.findLastIndex((arg) => isFields(arg) && arg.name === name) : -1;
    if (index >= 0) return layer.locate([...path, index]);
  }
  return 'kubeletExtraArgs';
}
