// `upgrade plan` and `upgrade diff`, which show an upgrade and change nothing.
import type { Config } from '../config/config.ts';
import { renderPods } from '../control-plane/manifests.render.ts';
import { describeChanges } from '../engine/describe.ts';
import { type Context, recordChanges } from '../engine/run.ts';
import { isSamePod } from '../manifests/edits.ts';
import { tagOf, tagOfPod } from '../manifests/read-pod.ts';
import { COMPONENTS, manifestPath } from '../manifests/static-pod.render.ts';
import { mergeFields } from '../support/data.ts';
import { toYaml } from '../support/yaml.ts';
import { addonImages } from './addons.render.ts';
import { compareAndCheck } from './checks.ts';
import { kubeletsOf } from './cluster.observe.ts';
import { type UpgradeResult, withUpgrade } from './session.ts';
import type { Running } from './skew.ts';
import { upgradeSpecOf } from './upgrade-spec.ts';
import type { ObservedUpgrade } from './upgrade.observe.ts';
import { upgradeResources } from './upgrade.render.ts';

export interface ComponentUpgrade {
  name: string;
  currentVersion: string;
  newVersion: string;
  nodeName?: string;
}

/** The fields are those of kubeadm's UpgradePlan. */
export interface UpgradePlan extends UpgradeResult {
  kind: 'UpgradePlan';
  apiVersion: 'output.kubeadm.k8s.io/v1alpha3';
  /** None if the cluster has that version everywhere. */
  availableUpgrades: { description: string; components: ComponentUpgrade[] }[];
  configVersions: { group: string; currentVersion: string; preferredVersion: string; manualUpgradeRequired: boolean }[];
}

const TYPE = { kind: 'UpgradePlan', apiVersion: 'output.kubeadm.k8s.io/v1alpha3' } as const;

// No release from 1.30 to 1.37 has another version of either.
const CONFIG_VERSIONS = [
  { group: 'kubeproxy.config.k8s.io', currentVersion: 'v1alpha1' },
  { group: 'kubelet.config.k8s.io', currentVersion: 'v1beta1' },
].map((config) => ({ ...config, preferredVersion: config.currentVersion, manualUpgradeRequired: false }));

/** Makes every check of `upgrade apply`, says what it would upgrade, and changes nothing. */
export async function upgradePlan(
  config: Config,
  context: Context,
  options: { kubeconfig?: string } = {},
): Promise<UpgradePlan> {
  const spec = upgradeSpecOf(config, 'plan', options);
  return withUpgrade(context, spec, async (session, upgrade) => {
    const components = componentsOf(upgrade);
    const isDue = components.some(({ currentVersion, newVersion }) => currentVersion !== newVersion);
    const description = spec.kubernetesVersion
      ? 'the version that was named'
      : spec.install?.bundle
        ? "the bundle's version"
        : 'the newest version on this host';
    const plan = {
      ...TYPE,
      availableUpgrades: isDue ? [{ description, components }] : [],
      configVersions: CONFIG_VERSIONS,
    };
    Object.assign(session.result, plan);
    await compareAndCheck(session, upgrade, upgradeResources(upgrade));
    return plan;
  });
}

function componentsOf({ cluster, live, controlPlane }: ObservedUpgrade): ComponentUpgrade[] {
  if (!live) return [];
  const etcdTag = controlPlane?.etcdTag ?? tagOfPod(controlPlane?.existing.pods.etcd) ?? '';
  const onNodes = (name: string, running: Running[]): ComponentUpgrade[] =>
    running.map(({ name: nodeName, version }) => ({
      name,
      currentVersion: version,
      newVersion: name === 'etcd' ? etcdTag : cluster.kubernetesVersion,
      nodeName,
    }));
  return [
    ...onNodes('kubelet', kubeletsOf(live)),
    ...COMPONENTS.slice(1).flatMap((name) => onNodes(name, live.components[name])),
    ...addonImages(cluster, live.addons).map(({ name, from, to }) => ({
      name: name === 'coredns' ? 'CoreDNS' : name,
      currentVersion: tagOf(from),
      newVersion: tagOf(to),
    })),
    ...onNodes('etcd', live.components.etcd),
  ];
}

/** How this control plane's manifests would change, an edit by hand included. Both sides are laid out alike. */
export async function upgradeDiff(
  config: Config,
  context: Context,
  options: { kubeconfig?: string } = {},
): Promise<UpgradeResult> {
  const spec = upgradeSpecOf(config, 'diff', options);
  return withUpgrade(context, spec, (session, { controlPlane, host }) => {
    const present = controlPlane!.existing.pods;
    const wanted = renderPods(controlPlane!, host.patches);
    const changes = COMPONENTS.flatMap((component) => {
      const before = present[component];
      const after = wanted[component];
      if (!after || (before && isSamePod(before, after))) return [];
      const meant = before && toYaml(mergeFields(before, { status: null, metadata: { creationTimestamp: null } }));
      return [{ action: 'write', target: manifestPath(component), diff: { before: meant, after: toYaml(after) } }];
    });
    recordChanges(session, changes);
    return Promise.resolve({ diff: describeChanges(changes, spec.contextLines ?? 3) });
  });
}
