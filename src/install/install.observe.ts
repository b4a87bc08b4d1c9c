// Which software a host keeps, and which it gets.
import coerce from 'semver/functions/coerce.js';
import type { Run } from '../engine/run.ts';
import { minorOf } from '../kubelet/version.ts';
import { isOlder } from '../manifests/version-label.ts';
import { CNI_PLUGINS_FOLDER } from '../support/paths.ts';
import { observeImports } from './bundle/images.observe.ts';
import { type Bundle, unfitBundle } from './bundle/read.observe.ts';
import { type RuntimeGoal, observeContainerd, usesContainerd } from './containerd.observe.ts';
import { chooseBuilds, hasSelinux, requireRoom } from './fitness.observe.ts';
import type { InstallSpec } from './install-spec.ts';
import type { Installation } from './install.render.ts';
import {
  type Installed,
  type Obstacle,
  findInstalled,
  obstacleAt,
  refuseObstacles,
  which,
} from './installed.observe.ts';
import { observeLinks } from './links.observe.ts';
import * as catalog from './software.ts';
import { findLinkFolder, isStored } from './store.observe.ts';

export interface InstallGoal extends RuntimeGoal {
  /** How near to that version of Kubernetes a kubelet must be. */
  match: 'exact' | 'minor' | 'any';
}

/** `named` has the versions that the user has named. */
type Wanted = InstallGoal & { named: Partial<Record<catalog.Software, string>> };

/** Throws, before anything is downloaded, if something of somebody else's is in the way. */
export async function observeInstall(
  run: Run,
  spec: InstallSpec,
  goal: InstallGoal,
  bundle?: Bundle,
): Promise<Installation> {
  const { host, reporter } = run;
  const arch = host.system.architecture();
  catalog.requireArchitecture(arch);
  // A bundle's images are of the bundle's version, so that must match even if the host keeps its kubelet.
  if (bundle && goal.match === 'exact') versionInBundle(bundle, 'kubelet', goal.kubernetes);
  const withRuntime = await usesContainerd(run, goal);
  const names = catalog.SOFTWARE.filter(
    (name) => name === (spec.only ?? name) && (withRuntime || (name !== 'containerd' && name !== 'runc')),
  );
  const found = await Promise.all(names.map((name) => findInstalled(host, name)));

  const wanted: Wanted = { ...goal, named: spec.named };
  const software: Installation['software'] = {};
  const obstacles: Obstacle[] = [];
  for (const [index, name] of names.entries()) {
    const present = found[index];
    const needed = present && findMisfit(name, present, wanted);
    const isKept = present && (!needed || !present.isOwn);
    // A damaged release is mended, and a bundle may have only another version of it.
    if (bundle && isKept && present.isOwn && !(await isStored(host.target, { name, version: present.version! })))
      versionInBundle(bundle, name, present.version);
    software[name] = isKept
      ? present
      : {
          path: `${await findLinkFolder(host.target, name)}/${name}`,
          version: chooseVersion(name, wanted, bundle),
          isOwn: true,
        };
    // All else goes with the kubelet that the host ends up with.
    if (name === 'kubelet' && !needed) wanted.kubernetes = software.kubelet?.version ?? wanted.kubernetes;
    if (!isKept || !needed) continue;
    const obstacle = await obstacleAt(run, present.path, describeMisfit(name, present, needed));
    // A node works without kubectl.
    if (name === 'kubectl') reporter.warn(`${obstacle.message}. It is left as it is.`, 'UNSUPPORTED_VERSION');
    else obstacles.push(obstacle);
  }
  refuseObstacles(obstacles);
  if (software.cni) software.cni = { ...software.cni, path: CNI_PLUGINS_FOLDER };

  const own = names.flatMap((name) => {
    const { isOwn, version } = software[name]!;
    return isOwn && version ? [{ name, version, arch }] : [];
  });
  const releases = await chooseBuilds(host, own, bundle);
  await observeLinks(run, releases);
  await requireRoom(host, releases);
  if (software.containerd) warnOfOldContainerd(run, software.containerd, wanted.kubernetes);
  const containerd = software.containerd && (await observeContainerd(run, software.containerd, wanted));
  const imports = bundle && (await observeImports(run, bundle, software.containerd));
  if (!(await which(host, 'iptables')) && !(await which(host, 'nft')))
    reporter.warn(
      "iptables is not installed, and the CNI plugins need it. Install the distribution's package.",
      'HOST_INCOMPLETE',
    );
  return { software, releases, mirror: spec.mirror, bundle, containerd, imports, hasSelinux: await hasSelinux(host) };
}

/** A distribution fixes its own packages, so only a containerd of nodeboot's is past its end of life. */
function warnOfOldContainerd({ reporter }: Run, { version = '', isOwn }: Installed, kubernetes: string): void {
  const recommended = catalog.recommendedContainerd(kubernetes);
  const paired = catalog.pairedVersions(kubernetes).containerd;
  const remedy = isOwn ? `Take --containerd-version ${paired}.` : 'Upgrade its package.';
  const problem = isOlder(version, recommended)
    ? `is older than the ${recommended} that upstream recommends for Kubernetes ${kubernetes}`
    : isOwn &&
      version !== paired &&
      isOlder(version, `${catalog.CONTAINERD_SERIES}.0`) &&
      'is of a series at its end of life';
  if (problem) reporter.warn(`containerd ${version} ${problem}. ${remedy}`, 'UNSUPPORTED_VERSION');
}

/** What is needed in place of a program that the host has, such as "1.7.0 or newer". Undefined when it fits. */
function findMisfit(name: catalog.Software, { version, isOwn }: Installed, wanted: Wanted): string | undefined {
  const { kubernetes, match, named } = wanted;
  const minor = minorOf(kubernetes);
  const distance = Math.abs(minorOf(version ?? '') - minor);
  if (name === 'kubectl' && !isOwn) return distance <= 1 ? undefined : `1.${minor - 1} to 1.${minor + 1}`;
  if (name === 'kubelet' && match === 'any') return version ? undefined : kubernetes;
  if (name === 'kubelet' && match === 'minor') return distance === 0 ? undefined : `1.${minor}`;
  const exact = name === 'kubelet' || name === 'kubectl' ? kubernetes : named[name];
  if (exact) return version === exact ? undefined : exact;
  const isReplaceable = name === 'containerd' && isOwn;
  const oldest = isReplaceable ? catalog.recommendedContainerd(kubernetes) : catalog.oldestVersions(kubernetes)[name];
  return !oldest || (coerce(version)?.compare(oldest) ?? -1) >= 0 ? undefined : `${oldest} or newer`;
}

const describeMisfit = (name: catalog.Software, { version }: Installed, needed: string): string =>
  `${version ? `is ${version}` : 'does not say its version'}, and ${catalog.titleOf(name)} ${needed} is needed`;

const chooseVersion = (name: catalog.Software, { kubernetes, named }: Wanted, bundle: Bundle | undefined): string =>
  bundle ? versionInBundle(bundle, name, named[name]) : (named[name] ?? catalog.pairedVersions(kubernetes)[name]);

function versionInBundle(bundle: Bundle, name: catalog.Software, asked: string | undefined): string {
  const held = bundle.index.releases.find((release) => release.name === name)?.version;
  if (held && held === (asked ?? held)) return held;
  const message = `The bundle ${bundle.name} has ${held ? `${catalog.titleOf(name)} ${held}` : `no ${name}`}`;
  throw unfitBundle(`${message}, and ${asked ?? 'one'} is needed`, `Make one with ${catalog.versionOptionOf(name)}.`);
}
