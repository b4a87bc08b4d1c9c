// The checks before a rollout begins. Each node makes its own checks again in its update.
import { type Node, isControlPlane } from '../../kube/objects.ts';
import { type Finding, fatal, warn } from '../../support/findings.ts';
import { someOf } from '../../support/text.ts';
import { checkRelease, checkSkew, checkStep } from '../../upgrade/skew.ts';
import { isOutdated, updateOf } from '../node-labels.ts';
import { nameOf } from '../nodes.observe.ts';
import { canProve, isDue, kubeletVersionOf } from '../progress.ts';
import { KUBELET_MAP, type SettingsMap, alteredMaps } from '../stored-settings.ts';
import type { Spec } from './options.ts';
import type { Plan } from './plan.observe.ts';

const CHECK = 'RolloutNodes';
const START_DAEMON = "'systemctl enable --now nodeboot'";

export function checkVersion({ rollout, stored, all, selected, apiServers }: Plan, spec: Spec): Finding[] {
  const { kubeletVersion } = rollout.change;
  if (kubeletVersion) {
    // The API servers are to follow, and cannot while one kubelet stays ahead.
    const staying = selected
      .map(({ progress }) => progress)
      .filter((node) => !isDue(node) || !node.changes.includes('kubelet'));
    const kubelets = staying.map(({ name, kubeletVersion: version }) => ({ name, version }));
    return checkSkew(kubeletVersion, { apiServers: [], kubelets }).map((finding) =>
      finding.outcome === 'fail'
        ? { ...finding, message: `${finding.message}. They are away, or a rollout cannot replace their kubelet` }
        : finding,
    );
  }
  const version = rollout.change.kubernetesVersion;
  if (!version) return [];
  const ofStep = checkStep([stored.cluster.kubernetesVersion], version);
  // Nothing else can be checked for a version that is out of reach.
  if (ofStep.length > 0) return ofStep;
  const kubelets = all.map((node) => ({ name: nameOf(node), version: kubeletVersionOf(node) }));
  return [...checkRelease(version, spec), ...checkSkew(version, { apiServers, kubelets })];
}

export function checkNodes({ rollout, stored, all, selected, notUpgraded, previous }: Plan): Finding[] {
  const { change, request, task } = rollout;
  const names = new Set(selected.map(({ progress }) => progress.name));
  const hasWorkers = selected.some(({ node }) => !isControlPlane(node));
  const first =
    (change.cluster ?? change.files) ? all.filter(isControlPlane).map(nameOf) : hasWorkers ? notUpgraded : [];
  const leftOut = first.filter((name) => !names.has(name));
  const absent = selected
    .map(({ progress }) => progress)
    .filter(({ name, state }) => notUpgraded.includes(name) && ['behind', 'skipped'].includes(state));
  const untried = alteredMaps(change, stored).filter(({ map }) => !selected.some((item) => mayProve(item, map)));
  const outdated = all.filter((node) => change.files && isControlPlane(node) && isOutdated(node)).map(nameOf);
  // What was for selected nodes is stored nowhere but in the record that this rollout replaces.
  const isLost = !!previous?.selector && !previous.task && previous.request !== request;
  const isLeftOut = (node: Node): boolean => !task && !names.has(nameOf(node));
  const forgotten = all.filter((node) => updateOf(node)?.isBehind && (isLost || isLeftOut(node))).map(nameOf);

  const findings = [
    leftOut.length > 0 &&
      fatal(CHECK, `The selector leaves out control planes that must go first: ${someOf(leftOut)}`, 'Select them too.'),
    ...absent.map(({ name, detail }) =>
      fatal(
        CHECK,
        `${name} must run ${change.kubernetesVersion} before any worker does, and ${detail}`,
        `Bring it back, start its daemon with ${START_DAEMON}, or run 'nodeboot upgrade' there.`,
      ),
    ),
    ...outdated.map((name) =>
      fatal(CHECK, `The nodeboot of ${name} is too old to take files`, 'Upgrade nodeboot there first.'),
    ),
    ...untried.map(({ map }) =>
      fatal(CHECK, `No node could try the new ${map.name} before it is stored`, `Run ${START_DAEMON} on the nodes.`),
    ),
    forgotten.length > 0 &&
      warn(
        CHECK,
        `These are behind the last rollout, and will not catch up with it once this one begins: ${someOf(forgotten)}`,
        'Run that rollout again when they are back.',
      ),
  ];
  return findings.filter((finding) => !!finding);
}

export const mayProve = ({ node, progress }: Plan['selected'][number], map: SettingsMap): boolean =>
  canProve(node, progress) && (map === KUBELET_MAP || isControlPlane(node));
