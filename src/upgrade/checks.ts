import { ignoredChecksOf } from '../config/mode.ts';
import { SNAPSHOT, newImages } from '../control-plane/pods.render.ts';
import type { Plan } from '../engine/compare.ts';
import { isInMode } from '../engine/mode.ts';
import type { Resource } from '../engine/resource.ts';
import type { Session } from '../engine/session.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import { requireSafePlan } from '../node/converge.ts';
import { adminClient } from '../state/admin.ts';
import type { Finding } from '../support/findings.ts';
import { addonImages } from './addons.render.ts';
import { checkDrainedFor, checkWrites } from './cluster-checks.observe.ts';
import { checkSnapshotSpace } from './health.observe.ts';
import { checkImages } from './images.ts';
import type { ObservedUpgrade } from './upgrade.observe.ts';

/** Compares the resources, and throws one error for all the checks that fail. An upgrade that goes ahead has its images. */
export async function compareAndCheck(
  session: Session,
  upgrade: ObservedUpgrade,
  resources: Resource[],
): Promise<Plan> {
  const { spec, host, cluster, live, controlPlane, etcdBytes = 0 } = upgrade;
  const plan = await session.compare(resources);
  const addons = live ? addonImages(cluster, live.addons).flatMap(({ from, to }) => (from === to ? [] : to)) : [];
  const bundled = upgrade.installation?.bundle?.index.images.map(({ name }) => name);
  const images = [...newImages(resources, controlPlane?.existing.pods ?? {}), ...addons].filter(
    (image) => !bundled?.includes(image),
  );
  // A bundle is for a host with no other network.
  const policy = bundled ? { imagePullPolicy: 'Never' as const } : spec;
  const needs = { socket: host.kubelet.facts.criSocket.value, images, policy };
  const writes = live && (plan.changes.length > 0 || addons.length > 0);
  const checks = [
    writes && {
      phase: 'preflight',
      find: async () => checkWrites(session, await adminClient(session, host.kubeconfig), host.name),
    },
    // A rollout has drained the node, or was told not to.
    upgrade.installation && !spec.change && { find: () => checkDrainedFor(session, host.name, resources) },
    plan.view.changesOf(SNAPSHOT).length > 0 && { find: () => checkSnapshotSpace(session, etcdBytes) },
    { phase: ['preflight', 'control-plane'], find: () => checkImages(session, needs) },
  ];
  const findings = observedFindings(upgrade);
  for (const check of checks) if (check && isInMode(session.mode, check)) findings.push(...(await check.find()));
  requireSafePlan(session, plan, findings, spec.ignorePreflightErrors ?? []);
  return plan;
}

/** A real run downloads nothing for an upgrade that already fails a check. A dry run goes on, to report every check. */
export async function stopBeforeDownloads(session: Session, upgrade: ObservedUpgrade): Promise<void> {
  const findings = observedFindings(upgrade);
  if (!findings.some(({ outcome }) => outcome === 'fail')) return;
  const perform = () => Promise.resolve(enforce((session.result.checks = findings), session.reporter));
  await session.perform([{ action: 'refuse', target: 'downloads', hidden: true, perform }]);
}

// What the node's join was told to ignore counts only for the checks of the host, which have already applied it.
const observedFindings = ({ findings, spec }: ObservedUpgrade): Finding[] =>
  ignoreFailures(findings, ignoredChecksOf(spec.mode, spec.ignorePreflightErrors ?? []));
