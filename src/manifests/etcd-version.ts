// Which etcd may follow which.
import { type Finding, fail, fatal, pass, warn } from '../support/findings.ts';
import { EDIT_SETTINGS } from './config-maps.render.ts';
import { isOlder } from './version-label.ts';

/** Of a tag or a version. NaN for one that is not of etcd 3, so that no comparison with it holds. */
export const etcdMinorOf = (version = ''): number => Number(/^v?3\.(\d+)\./.exec(version)?.[1]);

/** For each minor version: what every member must run before any is upgraded to it, and a published tag that will do. */
export const MINIMUM_VERSIONS: Record<number, { version: string; tag: string }> = {
  // Earlier releases can leave a promoted member stored as a learner, a removed one as a member, and data of etcd 2.
  6: { version: '3.5.32', tag: '3.5.33-0' },
  7: { version: '3.6.11', tag: '3.6.14-0' },
};

export const ETCD_VERSION_CHECK = 'EtcdVersion';

export interface EtcdStep {
  /** The tags in the manifest, and for the new version of Kubernetes. */
  present: string;
  wanted: string;
  /** The ClusterConfiguration names the tag. */
  isPinned: boolean;
  /** What each member that answers says that it runs. */
  members: { name: string; version: string }[];
  /** Its data has never had another member, so none of the faults that 3.6's minimum version fixes can be in it. */
  wasAlwaysAlone: boolean;
  ignoresMinimum: boolean;
  /** The image of the minimum version cannot be had here. */
  lacksInterim?: boolean;
}

/** The tag that this member is to run. Until all may take the wanted tag, each takes the minimum version, as an interim. */
export function chooseEtcdTag(step: EtcdStep): { tag: string; finding: Finding; isInterim?: boolean } {
  const { present, isPinned, members } = step;
  const from = etcdMinorOf(present);
  const check = ETCD_VERSION_CHECK;
  const stay = (finding: Finding): ReturnType<typeof chooseEtcdTag> => ({ tag: present, finding });
  const skips = etcdMinorOf(step.wanted) > from + 1;
  if (isPinned && (skips || etcdMinorOf(step.wanted) < from)) {
    const message = `etcd.local.imageTag is ${step.wanted}, and etcd ${present} only goes forward, by one minor version at a time`;
    return stay(fatal(check, message, `Change it with ${EDIT_SETTINGS}, or add --etcd-upgrade=false.`));
  }
  const tag = (skips && MINIMUM_VERSIONS[from + 2]?.tag) || step.wanted;
  if (isPinned ? tag === present : !isOlder(present, tag) || Number.isNaN(from))
    return stay(pass(check, `etcd stays on ${present}`));

  const minimum = etcdMinorOf(tag) > from ? MINIMUM_VERSIONS[from + 1] : undefined;
  const below = members.filter(({ version }) => minimum && isOlder(version, minimum.version));
  if (!minimum || below.length === 0) return { tag, finding: pass(check, `etcd goes from ${present} to ${tag}`) };
  const behind = below.map(({ name, version }) => `${name} runs ${version}`).join(', ');
  const rule = `Before etcd 3.${from + 1}, every member must run ${minimum.version} or later, and ${behind}`;
  if (step.wasAlwaysAlone && from === 5)
    return { tag, finding: pass(check, `${rule}; but its data has had no other member`) };
  if (isPinned || step.ignoresMinimum) {
    const hint = `Take etcd.local.imageTag out with ${EDIT_SETTINGS}. An upgrade then goes by way of ${minimum.tag}.`;
    return { tag, finding: fail(check, rule, hint) };
  }
  const next = `Once all do, the next upgrade or 'nodeboot upgrade node' takes etcd to ${tag}.`;
  if (!isOlder(present, minimum.version)) return stay(warn(check, `${rule}, so etcd stays on ${present}`, next));
  if (!step.lacksInterim)
    return { tag: minimum.tag, isInterim: true, finding: warn(check, `${rule}, so etcd goes to ${minimum.tag}`, next) };
  const hint = `Give each control plane the image of etcd ${minimum.tag}, and run 'nodeboot upgrade node' there. ${next}`;
  return stay(warn(check, `${rule}, so etcd stays on ${present}`, hint));
}

/**
 * The tag of a new member, where the table's will not do: an upgrade may have held etcd back, and a rollback leaves it
 * ahead. A newer member would skip the minimum version, and an older one would not start.
 */
export function tagOfNewMember(wanted: string, members: string[]): string | undefined {
  const known = members.filter((tag) => !Number.isNaN(etcdMinorOf(tag)));
  if (known.some((tag) => etcdMinorOf(tag) === etcdMinorOf(wanted))) return undefined;
  return known.find((tag) => !known.some((other) => isOlder(tag, other)));
}
