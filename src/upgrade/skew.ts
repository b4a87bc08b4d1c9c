// Kubernetes' rules for the versions in one cluster.
import { minorOf } from '../kubelet/version.ts';
import { CONTROL_PLANE_MINORS } from '../manifests/images.ts';
import { type Finding, dataAtRisk, fail, fatal, pass } from '../support/findings.ts';
import { someOf } from '../support/text.ts';

/** A program's version on a node, or at an address. */
export interface Running {
  name: string;
  version: string;
}

export const SKEW_CHECK = 'VersionSkew';

const named = (items: Running[]): string => someOf(items.map(({ name, version }) => `${name} (${version})`));

/** Whether a control plane can go from each of these versions to another at all. */
export function checkStep(from: string[], to: string): Finding[] {
  const first = CONTROL_PLANE_MINORS[0];
  const last = CONTROL_PLANE_MINORS.at(-1);
  const unknown = [...from, to].find((version) => !CONTROL_PLANE_MINORS.includes(minorOf(version)));
  if (unknown)
    return [
      fatal(
        SKEW_CHECK,
        `This nodeboot upgrades from 1.${first} to 1.${last}, which ${unknown} is not within`,
        'Check the version. A newer one needs a newer nodeboot.',
      ),
    ];
  const far = from.find((version) => Math.abs(minorOf(to) - minorOf(version)) > 1);
  if (!far) return [];
  const next = minorOf(far) + Math.sign(minorOf(to) - minorOf(far));
  return [fatal(SKEW_CHECK, `${to} is more than one minor version from ${far}`, `Go to 1.${next} first.`)];
}

/** Whether an API server can read what `newest` has stored. `minimum` is the newest's --min-compatibility-version. */
export function checkOlderReader(version: string, newest: string, minimum = ''): Finding[] {
  const oldest = Math.max(minorOf(newest) - 1, minorOf(minimum) || 0);
  if (!(minorOf(version) < oldest)) return [];
  const message = `${newest} has stored objects that no API server before 1.${oldest} is sure to read, and the earlier one is ${version}`;
  return [dataAtRisk('StoredData', message, 'Only a restore of a backup goes further back.')];
}

export interface Neighbours {
  /** Those of the other control planes. */
  apiServers: Running[];
  kubelets: Running[];
}

/** Whether an API server of this version may run beside the rest of the cluster. */
export function checkSkew(version: string, { apiServers, kubelets }: Neighbours, isForced = false): Finding[] {
  const ahead = (item: Running): number => minorOf(item.version) - minorOf(version);
  const rule = (items: Running[], what: string, hint: string): Finding[] =>
    items.length > 0 ? [fail(SKEW_CHECK, `${what}: ${named(items)}`, hint)] : [];
  const findings = [
    ...rule(
      apiServers.filter((item) => Math.abs(ahead(item)) > 1),
      `These API servers are more than one minor version from ${version}`,
      "Run 'nodeboot upgrade node' on them first.",
    ),
    ...rule(
      kubelets.filter((item) => ahead(item) > 0),
      `These kubelets are newer than ${version}`,
      `Install a kubelet of 1.${minorOf(version)} or older on them first, and restart it.`,
    ),
    ...rule(
      kubelets.filter((item) => ahead(item) < -3 && !isForced),
      `These kubelets would be more than three minor versions behind ${version}`,
      'Upgrade them first.',
    ),
  ];
  return findings.length > 0 ? findings : [pass(SKEW_CHECK, `Every API server and kubelet may run beside ${version}`)];
}

/** Whether a worker's kubelet may start. A kubelet that reaches an older API server may fail to start pods. */
export function checkKubelet(version: string, apiServers: Running[]): Finding {
  const older = apiServers.filter((item) => minorOf(item.version) < minorOf(version));
  if (older.length === 0) return pass(SKEW_CHECK, `No API server is older than kubelet ${version}`);
  return fail(SKEW_CHECK, `Kubelet ${version} is newer than ${named(older)}`, 'Upgrade every control plane first.');
}

type Allowed = { allowExperimentalUpgrades?: boolean; allowRCUpgrades?: boolean; forceUpgrade?: boolean };

export function checkRelease(
  version: string,
  { allowExperimentalUpgrades, allowRCUpgrades, forceUpgrade }: Allowed,
): Finding[] {
  const stage = /^v[\d.]+-(alpha|beta|rc)/.exec(version)?.[1];
  if (!stage || forceUpgrade || allowExperimentalUpgrades || (stage === 'rc' && allowRCUpgrades)) return [];
  const option = stage === 'rc' ? '--allow-release-candidate-upgrades' : '--allow-experimental-upgrades';
  return [fail(SKEW_CHECK, `${version} is not a release`, `To take it, add ${option}.`)];
}
