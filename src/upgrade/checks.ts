import { ignoredChecksOf } from '../config/mode.ts';
import type { Plan } from '../engine/compare.ts';
import type { Resource } from '../engine/resource.ts';
import type { Session } from '../engine/session.ts';
import { checkSnapshotSpace } from './health.observe.ts';
import { checkImages } from './images.observe.ts';
import type { ObservedUpgrade, UpgradeRequest } from './upgrade.observe.ts';
import { checkWrites } from './writes.observe.ts';
import { ignoreFailures } from '../health/preflight.ts';
import { addonImages } from './addons.render.ts';
import { SNAPSHOT, newImages } from '../control-plane/pods.render.ts';
import { adminClient } from '../state/admin.ts';
import { checkDrainedFor } from './drained.observe.ts';
import { requireSafePlan } from '../node/converge.ts';

/** Stops an upgrade with all that speaks against it. One that is to go ahead pulls its images first. */
export async function requireSafeUpgrade(
  session: Session,
  spec: UpgradeRequest,
  upgrade: ObservedUpgrade,
  resources: Resource[],
  plan: Plan,
): Promise<void> {
  const { host, cluster, live, controlPlane, findings, etcdBytes = 0 } = upgrade;
  const { phases, dryRun } = session.mode;
  const addons = live ? addonImages(cluster, live.addons).flatMap(({ from, to }) => (from === to ? [] : to)) : [];
  const bundled = upgrade.installation?.bundle?.index.images.map(({ name }) => name);
  const images = [...newImages(resources, controlPlane?.existing.pods ?? {}), ...addons].filter(
    (image) => !bundled?.includes(image),
  );
  // A bundle is for a host with no other network.
  const policy = bundled ? { imagePullPolicy: 'Never' as const } : spec;
  const needs = { socket: host.kubelet.facts.criSocket.value, images, policy, pulls: !dryRun };
  // What the node's join was told to ignore counts only for the checks of the host, which are weighed already.
  const ignored = spec.ignorePreflightErrors ?? [];
  const writes = live && (plan.changes.length > 0 || addons.length > 0) && phases.runs('preflight');
  const all = [
    ...ignoreFailures(findings, ignoredChecksOf(session.mode, ignored)),
    ...(writes ? await checkWrites(session, await adminClient(session, host.kubeconfig), host.name) : []),
    // A rollout has drained the node, or was told not to.
    ...(upgrade.installation && !spec.change ? await checkDrainedFor(session, host.name, resources) : []),
    ...(plan.view.changesOf(SNAPSHOT).length > 0 ? await checkSnapshotSpace(session, etcdBytes) : []),
    ...(phases.runs('preflight') || phases.runs('control-plane') ? await checkImages(session, needs) : []),
  ];
  requireSafePlan(session, plan, all, ignored);
}
