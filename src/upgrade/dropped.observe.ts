// The flags, gates and other names that the new version refuses, wherever they are set.
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import { tolerateFailures } from '../health/preflight.ts';
import { gateRefusal } from '../kubelet/feature-gates.ts';
import { type Flag, parseFlags, parseGates, splitList } from '../kubelet/flag.ts';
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

/** In the featureGates of a kubelet's or kube-proxy's config. */
export function droppedGates(who: string, origin: string, config: unknown, version: string): Finding[] {
  const gates = dig(config, 'featureGates');
  return found(who, origin, gateProblems(isFields(gates) ? Object.entries(gates) : [], minorOf(version)));
}

/** The kubelet that is installed may be older, and will be upgraded with these flags. */
export function droppedFromKubelet({ command, kubelet, spec }: ObservedNode, version: string): Finding[] {
  const ofFlags = parseFlags(command.words.slice(1)).flatMap(({ name, value, origin }) => {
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
    ...droppedGates('kubelet', 'the ConfigMap kubelet-config', shared, version),
    ...found('kubelet', "this node's KubeletConfiguration or patches", gateProblems(own, minorOf(version))),
  ];
}

/** In the manifests as they would be written. */
export function droppedFromPods({ node }: ControlPlaneSpec, pods: Pods): Finding[] {
  return COMPONENTS.flatMap((component) => {
    const extras = component === 'etcd' ? (node.cluster.etcd.local ?? {}) : extrasOf(component, node);
    const flags = parseFlags(wordsOfPod(pods[component]).map((text) => ({ text, origin: '' })));
    return flags.flatMap((flag) => {
      const problems =
        component === 'etcd' ? etcdProblems(flag, tagOfPod(pods.etcd)) : flagProblems(component, flag, node.cluster);
      return argOf(extras, flag.name) === undefined
        ? found(component, 'a patch', problems)
        : found(component, 'its extraArgs', problems, `Take it out with ${EDIT_SETTINGS}.`);
    });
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
