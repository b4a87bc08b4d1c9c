// An upgrade that brings the node's software with it.
import { ignoredChecksOf } from '../config/mode.ts';
import type { UpgradeSpec } from './upgrade-spec.ts';
import type { Resource } from '../engine/resource.ts';
import type { Session } from '../engine/session.ts';
import { observeLinks } from '../install/links.observe.ts';
import type { ObservedUpgrade } from './upgrade.observe.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { downloadResources, importResources, softwareResources } from '../install/install.render.ts';
import { upgradeResources, withSoftware } from './upgrade.render.ts';
import { inPhase } from '../registry/kinds.ts';

/** The resources of an upgrade. With --install, all is downloaded and imported first, while the node runs on. */
export async function prepareUpgrade(
  session: Session,
  spec: UpgradeSpec,
  upgrade: ObservedUpgrade,
): Promise<Resource[]> {
  const { installation, findings, live } = upgrade;
  const resources = upgradeResources(upgrade, live !== undefined);
  if (!installation) return resources;

  const weighed = ignoreFailures(findings, ignoredChecksOf(session.mode, spec.ignorePreflightErrors ?? []));
  if (!session.mode.dryRun && weighed.some(({ outcome }) => outcome === 'fail'))
    enforce((session.result.checks = weighed), session.reporter);
  for (const stage of [downloadResources, importResources])
    await session.prepare(inPhase('kubelet-config', stage(installation)));
  return withSoftware(softwareResources(installation, await observeLinks(session, installation.releases)), resources);
}
