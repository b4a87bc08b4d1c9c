import { isReady, readyCondition } from '../cluster/objects.ts';
import { readOnlyMode } from '../config/mode.ts';
import { configInUse } from '../config/stored.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { connectAsMember } from '../observe/cluster-connection.ts';
import { isCrashLooping, observeNode } from '../observe/kubelet.ts';
import { detectHost } from '../observe/preflight.ts';
import { requestNode } from '../observe/request.ts';
import { ignoreFailures } from '../preflight/preflight.ts';
import type { NodeRequest } from '../render/inputs.ts';
import { membershipOf, nodeObject } from '../render/membership.ts';
import { nodeResources } from '../render/node.ts';
import { RESOURCE_KINDS } from '../resources/kinds.ts';
import { type Context, type Result, runCommand } from '../run/run.ts';
import { type Expiry, readLifetimes } from '../state/certificates.ts';
import { isUsable } from '../state/identity.ts';
import { readState } from '../state/state.ts';
import { NodebootError } from '../support/errors.ts';
import { KUBELET_SERVING_CERTIFICATE } from '../support/paths.ts';
import { controlPlaneOf, reportDrift } from './drift.ts';

export interface Status {
  /** What the last join or init, run again, would change. */
  drift: Result['changes'];
  kubelet?: { running: boolean; enabled: boolean; pid?: number };
  node?: { ready: boolean; message?: string; server: string };
  certificates: Expiry[];
  /** None on a healthy node. */
  problems: string[];
}

const TIMEOUT_MS = 30_000;

/** Compares the node with what the last run stored, and changes nothing. Throws UNHEALTHY if it finds a problem. */
export function status(context: Context): Promise<Result & Status> {
  return runCommand(context, TIMEOUT_MS, async (run) => {
    const config = configInUse((await readState(run.host.target)) ?? { command: 'join', inputs: {} });
    const report: Status = { drift: [], certificates: await readLifetimes(run), problems: [] };
    Object.assign(run.result, report);
    await withEngine(run, RESOURCE_KINDS, readOnlyMode(config, run.host.target.root), async (session) => {
      await inspect(session, await requestNode(session, config), report);
      if (session.unfinished()) report.problems.push('A run is under way or was interrupted');
    });
    for (const { path, daysLeft } of report.certificates) {
      // Nothing checks the kubelet's self-signed certificate, and nothing renews it.
      if (daysLeft < 0 && path !== KUBELET_SERVING_CERTIFICATE) report.problems.push(`${path} has expired`);
    }
    Object.assign(run.result, report);
    if (report.problems.length === 0) return report;
    const hint = "Run this node's join or init command again; with --dry-run it shows what it would change.";
    throw new NodebootError('UNHEALTHY', report.problems.join('\n'), hint);
  });
}

async function inspect(session: Session, request: NodeRequest, report: Status): Promise<void> {
  const { state, identity } = request.existing;
  const isLive = session.host.target.root === '/';
  const asProblem = (error: unknown): undefined => {
    if (!(error instanceof NodebootError) || session.signal.aborted) throw error;
    report.problems.push(error.message);
  };
  const [host, connection] = await Promise.all([
    detectHost(session, request),
    identity && connectAsMember(session, request, identity).catch(asProblem),
  ]);
  const { service } = host;
  const findings = isLive ? ignoreFailures(host.findings, request.spec.ignoredChecks) : [];
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  report.problems.push(...failures.map(({ check, message }) => `[${check}] ${message}`));
  if (service) report.kubelet = { running: service.pid !== undefined, enabled: service.enabled, pid: service.pid };
  if (service && !service.pid) report.problems.push('The kubelet is not running');
  else if (service && (await isCrashLooping(session, service))) report.problems.push('The kubelet keeps exiting');
  if (isLive && identity && !identity.expiresAt) report.problems.push("The node's certificate is missing or damaged");
  if (isLive && connection && isUsable(identity)) {
    const { node, unreachable, cluster } = connection;
    const message = unreachable ?? (node ? readyCondition(node)?.message : 'The cluster has no such Node');
    report.node = { ready: isReady(node), message, server: cluster.server };
    if (!isReady(node)) report.problems.push(`${identity.nodeName} is not known to be Ready: ${message}`);
  }
  if (!identity && (isLive ? request.role !== 'standalone' : !state))
    report.problems.push('This host has not joined a cluster');
  if (identity && !state)
    session.reporter.warn("kubeadm joined this node, so drift is not known. 'nodeboot join' adopts it.");
  // Drift that is found from an assumed fact would be made up.
  if (!state || failures.some(({ assumed }) => assumed)) return;

  const compareAll = async (): Promise<void> => {
    const node = await observeNode(session, request, host);
    const { changes } = await session.compare([
      ...nodeResources(node, connection && { ...membershipOf(node, connection), reason: undefined }),
      ...(connection ? [nodeObject(node, connection)] : []),
      ...((await controlPlaneOf(session, node).catch(asProblem)) ?? []),
    ]);
    // What a kubelet needs in order to start is no drift of one that is not running.
    const drift = changes.filter(({ action, target }) => service?.pid || `${action} ${target}` !== 'restart kubelet');
    reportDrift(report, drift);
  };
  await compareAll().catch(asProblem);
}
