import type { NodeSpec } from '../config/node-spec.ts';
import type { Files } from '../host/files.ts';
import type { ClusterSettings } from '../kube/settings.observe.ts';
import { isWrittenByNodeboot, parseKubeadmWritten } from '../kubelet/configuration.render.ts';
import { FLAGS_VARIABLE, parseEnvFile, splitWords } from '../kubelet/env-file.render.ts';
import { type Flag, flagValue, parseFlags, splitList } from '../kubelet/flag.ts';
import { splitPair } from '../kubelet/labels.ts';
import { type Fields, digString } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { Fact } from '../support/findings.ts';
import * as paths from '../support/paths.ts';
import { parseYamlFields } from '../support/yaml.ts';
import { type Identity, readIdentity } from './identity.ts';
import { type State, readState } from './state.ts';

/** A control plane's taints go onto its Node through the API, and a standalone kubelet has no Node. */
export type Role = 'worker' | 'control-plane' | 'standalone';

/** What earlier runs of nodeboot or kubeadm have left on the host. */
export interface ExistingNode {
  state: State | undefined;
  identity: Identity | undefined;
  /** The cluster's settings as last known here. */
  settings: Partial<ClusterSettings>;
  /** The name and the runtime of a node that has joined. Only the user may change the runtime, and nobody the name. */
  nodeName: string | undefined;
  criSocket: string | undefined;
  adoptedFlags: Flag[] | undefined;
  /** The kubelet's env file and config.yaml as they stand. */
  flags: Flag[];
  config: Fields;
  /** kubeadm wrote the kubelet's config last. */
  kubeadmConfig: Fields | undefined;
  /** What it is, whichever command made it. Undefined for a host that is no node. */
  role: Role | undefined;
}

/** The flags that nodeboot derives from the host on every run. */
const DERIVED = /^(container-runtime(-endpoint)?|network-plugin|hostname-override|cgroup-driver)$/;

export async function readExistingNode(files: Files): Promise<ExistingNode> {
  const state = await readState(files);
  const identity = await readIdentity(files, state);
  const configText = (await files.read(paths.KUBELET_CONFIG)) ?? '';
  const config = parseYamlFields(configText);
  const flags = await readWrittenFlags(files);
  const instanceConfig = parseYamlFields((await files.read(paths.KUBELET_INSTANCE_CONFIG)) ?? '');
  const socket =
    digString(instanceConfig, 'containerRuntimeEndpoint') ?? flagValue(flags, 'container-runtime-endpoint');

  const adopting = identity !== undefined && !state?.cluster && !isWrittenByNodeboot(configText);
  const kubeadmConfig = parseKubeadmWritten(configText);
  const kubeletConfig = kubeadmConfig ?? (adopting ? config : undefined) ?? state?.baseConfig;
  return {
    state,
    identity,
    settings: { kubeletConfig, clusterConfig: state?.clusterConfig },
    nodeName: identity && (identity.nodeName ?? (state?.cluster && state.nodeName)),
    criSocket: identity && socket ? socket.replace(/^\//, 'unix:///') : undefined,
    adoptedFlags: adopting ? flags.filter(({ name }) => !DERIVED.test(name)) : identity && state?.adoptedFlags,
    flags,
    config: config ?? {},
    kubeadmConfig,
    role: await findRole(files, state, identity),
  };
}

async function findRole(files: Files, state?: State, identity?: Identity): Promise<Role | undefined> {
  if (!state && !identity) return undefined;
  if (state?.inputs.NodebootConfiguration?.standalone) return 'standalone';
  const signs = [paths.CONTROL_PLANE_FILE, `${paths.MANIFESTS_FOLDER}/kube-apiserver.yaml`];
  const found = await Promise.all(signs.map((path) => files.stat(path)));
  const wasAsked = state?.command === 'init' || state?.inputs.JoinConfiguration?.controlPlane;
  return wasAsked || found.some(Boolean) ? 'control-plane' : 'worker';
}

/** The flags in the env file as it stands. */
export async function readWrittenFlags(files: Files): Promise<Flag[]> {
  const value = parseEnvFile((await files.read(paths.KUBELET_ENV_FILE)) ?? '').get(FLAGS_VARIABLE) ?? '';
  return parseFlags(splitWords(value).map((text) => ({ text, origin: `kubeadm's ${paths.KUBELET_ENV_FILE}` })));
}

/** The user's settings, with what the node already is filling the gaps. */
export function withExistingNode(spec: NodeSpec, { nodeName, criSocket, adoptedFlags = [] }: ExistingNode): NodeSpec {
  const { given } = spec;
  if (nodeName && given.nodeName && given.nodeName.value !== nodeName) {
    throw new NodebootError(
      'OTHER_IDENTITY',
      `This host has joined as ${nodeName}, and ${given.nodeName.source} names it ${given.nodeName.value}`,
      `A node cannot be renamed. Drain and delete ${nodeName}, run 'nodeboot reset', and join again.`,
    );
  }
  const resolvConf = adoptedFlags.findLast(({ name }) => name === 'resolv-conf');
  const joined = (what: string, value?: string): Fact | undefined =>
    value ? { value, source: `the ${what} that it joined with` } : undefined;
  const facts = {
    nodeName: given.nodeName ?? joined('name', nodeName),
    criSocket: given.criSocket ?? joined('socket', criSocket),
    resolvConf: given.resolvConf ?? (resolvConf && { value: resolvConf.value, source: resolvConf.origin }),
  };
  const labels = splitList(flagValue(adoptedFlags, 'node-labels') ?? '').map(splitPair);
  return { ...spec, given: { ...given, ...facts }, labels: { ...Object.fromEntries(labels), ...spec.labels } };
}
