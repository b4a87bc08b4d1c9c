// The fourth invariant: exit 0 means that what was asked for is so, exit 6 that the host is as it was, and exit 1 a bug.
import { isDeepStrictEqual } from 'node:util';
import { isUnfinished } from './hosts.js';
import { DISKS } from './mounts.js';
import { differences, runningSettings } from './settings.js';

/** How a host is before a step. */
export const stateOf = (host) => ({
  snapshot: host.snapshot(),
  settings: runningSettings(host),
  isUnfinished: isUnfinished(host),
  isMember: host.isMember,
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
  const { snapshot, settings, isUnfinished: wasUnfinished } = before[failed.name];
  // A run that fails takes back the killed one that it carried on, too.
  if (wasUnfinished && !isUnfinished(failed)) return;
  if (isAlone || rollout) fail(differences(failed.name, runningSettings(failed), settings));
  if (isAlone && !rollout) fail(changedParts(snapshot, host.snapshot()).map((part) => `${part} has changed`));
}

function changedParts(before, after) {
  const [was, is] = [before, after].map(({ files, pods, ...rest }) => ({ ...files, ...pods, ...rest }));
  // The manual's exception: an etcd that has served on a newer version stays on it.
  const isExempt = (part) => /\/etcd\.yaml$|^etcd-/.test(part) || part.startsWith(`${DISKS.backups}/`);
  return Object.keys({ ...was, ...is }).filter((part) => !isExempt(part) && !isDeepStrictEqual(was[part], is[part]));
}
