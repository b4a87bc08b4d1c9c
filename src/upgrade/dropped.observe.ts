// The flags, gates and other names that the new version refuses, wherever they are set.
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import { tolerateFailures } from '../health/preflight.ts';
import { gateRefusal } from '../kubelet/feature-gates.ts';
import { type Flag, parseFlags, parseGates, splitList } from '../kubelet/flag.ts';
import { unmetNeeds } from '../kubelet/gate-dependencies.ts';
import { unsupportedReason } from '../kubelet/version-table.ts';
import { minorOf } from '../kubelet/version.ts';
import { type Cluster, argOf } from '../manifests/cluster.ts';
import { extrasOf } from '../manifests/components.render.ts';
import { EDIT_SETTINGS } from '../manifests/config-maps.render.ts';
import { etcdMinorOf } from '../manifests/etcd-version.ts';
import { tagOfPod, wordsOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, type Component } from '../manifests/static-pod.render.ts';
import type { ObservedNode } from '../node/inputs.ts';
import type { Pods } from '../state/pods.observe.ts';
import { dig, isFields } from '../support/data.ts';
import { type Finding, fail } from '../support/findings.ts';
import { KUBELET_ENV_FILE } from '../support/paths.ts';
import { etcdRefuses, removedIn } from './removals.ts';

export const DROPPED_CHECK = 'RemovedSettings';

const found = (who: string, origin: string, problems: string[], hint = 'Take it out there.'): Finding[] =>
  problems.map((problem) => fail(DROPPED_CHECK, `${who}: ${problem} (from ${origin})`, hint));

// A gate may be named for one component, as in kube:WatchList.
const gateProblems = (gates: [string, unknown][], minor: number): string[] =>
  gates.flatMap(([name, value]) => {
    const reason = gateRefusal(name.replace(/^kube:/, ''), String(value), minor);
    return reason ? [`the feature gate ${name} ${reason}`] : [];
  });

/** `gates` are all that one component gets, wherever they are set. */
function unmetGates(who: string, origin: string, gates: [string, unknown][], version: string): Finding[] {
  const minor = minorOf(version);
  // A gate that is locked or removed is reported as that.
  const accepted = gates.filter((gate) => gateProblems([gate], minor).length === 0);
  return unmetNeeds(accepted, minor).flatMap(({ gate, needs }) => {
    const problem = `the feature gate ${needs} is off, and in 1.${minor} ${gate} is on and needs it`;
    const isLocked = gateRefusal(gate, 'false', minor) !== undefined;
    return found(who, origin, [problem], `Turn ${needs} on${isLocked ? '' : `, or set ${gate}=false as well`}.`);
  });
}

function gatesOfConfig(config: unknown): [string, unknown][] {
  const gates = dig(config, 'featureGates');
  return isFields(gates) ? Object.entries(gates) : [];
}

const gatesOfFlags = (flags: Flag[]): [string, string][] =>
  flags.flatMap(({ name, value }) => (name === 'feature-gates' ? parseGates(value) : []));

/** In the featureGates of kube-proxy's config. */
export const droppedGates = (who: string, origin: string, config: unknown, version: string): Finding[] => [
  ...found(who, origin, gateProblems(gatesOfConfig(config), minorOf(version))),
  ...unmetGates(who, origin, gatesOfConfig(config), version),
];

/** The kubelet that is installed may be older, and will be upgraded with these flags. */
export function droppedFromKubelet({ command, kubelet, spec }: ObservedNode, version: string): Finding[] {
  const flags = parseFlags(command.words.slice(1));
  const ofFlags = flags.flatMap(({ name, value, origin }) => {
    const reason = unsupportedReason('flag', name, version);
    const gates = name === 'feature-gates' ? gateProblems(parseGates(value), minorOf(version)) : [];
    const problems = reason ? [`--${name} ${reason}`] : gates;
    if (origin !== KUBELET_ENV_FILE) return found('kubelet', origin, problems);
    if (spec.extraArgs.some((arg) => arg.name === name))
      return found(
        'kubelet',
        "this node's extra args",
        problems,
        "Run this node's join or init command again without it.",
      );
    // A profile's flag, or one that was kept from kubeadm, goes when nodeboot finds the new kubelet.
    const hint = "Once the new kubelet is installed, restart it with 'nodeboot upgrade node', which drops that.";
    return tolerateFailures(found('kubelet', origin, problems, hint));
  });
  const gates = Object.entries(kubelet.config.featureGates ?? {});
  const shared = kubelet.settings.kubeletConfig;
  const own = gates.filter(([name, value]) => dig(shared, 'featureGates', name) !== value);
  return [
    ...ofFlags,
    ...found('kubelet', 'the ConfigMap kubelet-config', gateProblems(gatesOfConfig(shared), minorOf(version))),
    ...found('kubelet', "this node's KubeletConfiguration or patches", gateProblems(own, minorOf(version))),
    ...unmetGates('kubelet', 'its config and flags', [...gates, ...gatesOfFlags(flags)], version),
  ];
}

/** In the manifests as they would be written. */
export function droppedFromPods({ node }: ControlPlaneSpec, pods: Pods): Finding[] {
  return COMPONENTS.flatMap((component) => {
    const extras = component === 'etcd' ? (node.cluster.etcd.local ?? {}) : extrasOf(component, node);
    const flags = parseFlags(wordsOfPod(pods[component]).map((text) => ({ text, origin: '' })));
    const origin = argOf(extras, 'feature-gates') === undefined ? 'a patch' : 'its extraArgs';
    const gates = component === 'etcd' ? [] : gatesOfFlags(flags);
    const ofFlags = flags.flatMap((flag) => {
      const problems =
        component === 'etcd' ? etcdProblems(flag, tagOfPod(pods.etcd)) : flagProblems(component, flag, node.cluster);
      return argOf(extras, flag.name) === undefined
        ? found(component, 'a patch', problems)
        : found(component, 'its extraArgs', problems, `Take it out with ${EDIT_SETTINGS}.`);
    });
    return [...ofFlags, ...unmetGates(component, origin, gates, node.cluster.kubernetesVersion)];
  });
}

const etcdProblems = ({ name }: Flag, tag: string | undefined): string[] =>
  etcdRefuses(name, etcdMinorOf(tag)) ? [`--${name} is no flag of ${tag}`] : [];

const LISTS: Record<string, 'admission-plugin' | 'api' | 'controller'> = {
  'enable-admission-plugins': 'admission-plugin',
  'disable-admission-plugins': 'admission-plugin',
  'runtime-config': 'api',
  controllers: 'controller',
};

function flagProblems(component: Exclude<Component, 'etcd'>, { name, value }: Flag, cluster: Cluster): string[] {
  const minor = minorOf(cluster.kubernetesVersion);
  const gone = (what: string, since = Infinity): string[] =>
    since <= minor ? [`${what} was removed in 1.${since}`] : [];
  if (name === 'feature-gates') return gateProblems(parseGates(value), minor);
  const kind = Object.hasOwn(LISTS, name) ? LISTS[name] : undefined;
  if (!kind) return gone(`--${name}`, removedIn(component, name));
  // Such as -route, or batch/v1/jobs=false.
  const items = splitList(value).map((item) =>
    item
      .replace(/^-|=.*/g, '')
      .split('/')
      .slice(0, 2)
      .join('/'),
  );
  return items.flatMap((item) => gone(`${item} in --${name}`, removedIn(kind, item)));
}
