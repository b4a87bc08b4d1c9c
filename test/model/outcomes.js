// The fourth invariant: exit 0 means that what was asked for is so, exit 6 that the host is as it was, and exit 1 a bug.
import { isDeepStrictEqual } from 'node:util';
import { tagOf } from '../helpers/fake-upgrade.js';
import { isUnfinished } from './hosts.js';
import { DISKS } from './mounts.js';
import { differences, runningSettings } from './settings.js';

/** How a host is before a step. */
export const stateOf = (host) => ({
  snapshot: host.snapshot(),
  settings: runningSettings(host),
  isUnfinished: isUnfinished(host),
  isMember: host.isMember,
  etcdTag: tagOf(host, 'etcd'),
});

/** `command` is what an action's `prepare` gave, and `before` has each host's `stateOf` by name. */
export async function checkOutcome(site, { host, command, result, isAlone }, before) {
  const { exitCode, error, rollout } = result;
  const fail = (problems) => site.fail(...problems.map((problem) => `It exited ${exitCode}, but ${problem}`));
  if (exitCode === 0) fail(await command.unmet(result));
  if (exitCode === 1) site.fail(error.message);
  if (exitCode !== 6) return;
  // A rollout promises that of the node that failed, whose daemon may have done its other duties meanwhile.
  const failed = site.hosts[rollout?.failure?.nodeName] ?? host;
  const { settings, isUnfinished: wasUnfinished } = before[failed.name];
  // A run that fails takes back the killed one that it carried on, too.
  if (wasUnfinished && !isUnfinished(failed)) return;
  if (isAlone || rollout) fail(differences(failed.name, runningSettings(failed), settings));
  if (isAlone && !rollout) fail(changedParts(before[host.name], stateOf(host)).map((part) => `${part} has changed`));
}

function changedParts(before, after) {
  const [was, is] = [before, after].map(({ snapshot: { files, pods, ...rest } }) => ({ ...files, ...pods, ...rest }));
  // The manual's exception: an etcd that has served on a newer version stays on it.
  const isNewerEtcd = (part) => before.etcdTag < after.etcdTag && /\/etcd\.yaml$|^etcd-/.test(part);
  const isExempt = (part) => isNewerEtcd(part) || part.startsWith(`${DISKS.backups}/`);
  return Object.keys({ ...was, ...is }).filter((part) => !isExempt(part) && !isDeepStrictEqual(was[part], is[part]));
}
