import { isDeepStrictEqual } from 'node:util';
import { RENEW_BY_TOKEN } from '../certs/host-certificate.ts';
import type { Config } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { daemonMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { changesInputs } from '../config/stored.ts';
import type { Plan } from '../engine/compare.ts';
import { isFileChange } from '../engine/files.ts';
import { HEARTBEAT, KUBELET_SERVICE } from '../engine/ids.ts';
import type { Run } from '../engine/run.ts';
import { type Session, markSuccess, withEngine } from '../engine/session.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import { type Node, isReady } from '../kube/objects.ts';
import { parseFlags } from '../kubelet/flag.ts';
import { settleNetwork } from '../network/node-network.apply.ts';
import { validateAdmission } from '../node/admission.observe.ts';
import { askForNode, connectAsMember } from '../node/cluster-connection.observe.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import { findDrift } from '../node/drift.ts';
import type { ClusterConnection, NodeRequest, ObservedNode } from '../node/inputs.ts';
import type { ServiceChange } from '../node/kinds/service.kind.ts';
import { STABILITY_WAIT_MS, isCrashLooping, startedKubelet } from '../node/kubelet-process.observe.ts';
import { heartbeatOf, membershipOf, nodeObject } from '../node/membership.render.ts';
import { observeNode } from '../node/node.observe.ts';
import { kubeletHealth, nodeResources } from '../node/node.render.ts';
import { checkNewThresholds } from '../node/preflight/eviction.observe.ts';
import { validateKubelet } from '../node/preflight/kubelet-validation.observe.ts';
import { requestRunningNode } from '../node/request.observe.ts';
import { refuseOtherPins } from '../node/trust.observe.ts';
import type { Access } from '../pki/kubeconfig.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { isUsable } from '../state/identity.ts';
import type { State } from '../state/state.ts';
import { hasCode, NodebootError, RetryableError } from '../support/errors.ts';
import { DEFAULT_RESOLV_CONF, KUBELET_UNIT } from '../support/paths.ts';
import { withDeadline } from '../support/waiting.ts';
import type { Reconcile, ReconcileReport } from './report.ts';

/**
 * Compares a member with a config, and applies the difference in its kubelet. Unlike a join, it never asks for
 * credentials, and leaves alone a node whose kubelet was stopped or whose Node was deleted. The probes report whatever it leaves.
 */
export function reconcileKubelet(run: Reconcile, config: Config, state: State): Promise<void> {
  const mode = { ...daemonMode(config), isUpkeep: !changesInputs(config, state) };
  const timeoutMs = runSpecOf(config).timeoutMs + STABILITY_WAIT_MS;
  run.onDeadline?.(timeoutMs);
  return withDeadline(run.signal, timeoutMs, (signal) =>
    withEngine({ ...run, signal }, RESOURCE_KINDS, mode, async (session) => {
      const request = await requestRunningNode(session, config);
      const { identity } = request.existing;
      if (!isDeepStrictEqual(request.existing.state, state))
        throw new RetryableError('LOCKED', 'Another nodeboot has just changed this node', 'The daemon looks again.');
      if (!isUsable(identity)) {
        const hint = identity?.expiresAt ? RENEW_BY_TOKEN : "Run this node's join command with a fresh token.";
        throw new NodebootError('CREDENTIALS_INVALID', "The node's certificate has expired or is damaged", hint);
      }
      await refuseOtherPins(session, identity, discoverySpecOf(config).pins);
      const node = await observe(session, request, run.report);
      const connection = await connectAsMember(session, request, identity);
      await repair(session, node, connection, run.report);
      if (connection.node) await settleNetwork(session, node, true);
    }),
  );
}

async function observe(run: Run, request: NodeRequest, { watch }: ReconcileReport): Promise<ObservedNode> {
  const host = await detectHost(run, request);
  // A runtime makes its socket anew when it restarts, as it must to take another cgroup driver.
  const sources = [host.facts.kubeletPath.value, host.facts.criSocket.value.replace('unix://', '')];
  watch.push(...sources, '/etc/hostname', DEFAULT_RESOLV_CONF, discoverySpecOf(request.config).caCertPath);
  enforce(ignoreFailures(host.findings, request.spec.ignoredChecks), run.reporter);
  if (!host.service || host.service.busy)
    throw new RetryableError('SERVICE_ERROR', 'The kubelet is being started or stopped', 'The daemon looks again.');
  const node = await observeNode(run, request, host);
  watch.push(...new Set([...node.files.map(({ path }) => path), ...node.command.sources]));
  return node;
}

async function repair(
  session: Session,
  node: ObservedNode,
  connection: ClusterConnection,
  report: ReconcileReport,
): Promise<void> {
  const config = node.config;
  const service = node.service!;
  const state = node.existing.state!;
  // A kubelet registers only as it starts, so a restart would bring the Node back.
  if (!connection.node && !connection.unreachable) return;

  // Nobody is watching, so a kubelet must outlive its start-up. While the cluster is down, it can give no other proof.
  const stabilityWait = { ...kubeletHealth(node.kubelet, STABILITY_WAIT_MS), port: 0 };
  const resources = [...nodeResources(node, membershipOf(node, connection)), stabilityWait];
  if (connection.node) resources.push(heartbeatOf(node, connection));
  let plan = await session.compare(resources);
  const [restart] = plan.view.changesOf(KUBELET_SERVICE).slice(-1) as ServiceChange[];
  const isLooping = await isCrashLooping(session, service);
  // The init system already restarts a kubelet that keeps exiting, and with the same files it would fare no better.
  const restartWontHelp = isLooping && !plan.resumed && !plan.changes.some(isFileChange);
  if (restartWontHelp) plan = await session.compare(resources.filter(({ id }) => id !== KUBELET_SERVICE));

  const isNewConfig = changesInputs(config, state);
  const labels = isNewConfig ? [] : (await session.compare([nodeObject(node, connection)])).changes;
  const drift = [...(plan.resumed ? [] : findDrift(plan.changes, state)), ...labels.filter(({ manual }) => !manual)];
  if (service.pid) report.watch.push(`/proc/${service.pid}/exe`);
  if (!plan.resumed && wasStopped(service, plan)) return;
  // No undo could take back a change in somebody else's file.
  if (restart?.foreignSource && !isLooping && !plan.resumed) return;
  if (drift.length > 0 && config.documents.NodebootConfiguration?.daemon?.drift === 'report') return;

  if (isNewConfig) await validateAdmission(session, node, connection);
  if (restart && isNewConfig) {
    const next = { flags: parseFlags(node.command.words), config: node.kubelet.config };
    enforce(
      ignoreFailures(await checkNewThresholds(session.host, service.pid, next), node.spec.ignoredChecks),
      session.reporter,
    );
  }
  if (restart && !restartWontHelp) await validateKubelet(session, node);
  for (const { action, target } of plan.changes) session.reporter.step(`Applying: ${action} ${target}`);
  const outputs = await session
    .apply(plan)
    .catch((error: unknown) => blameCluster(session, connection.cluster, node.name, error));
  const started = startedKubelet(outputs);
  if (started) report.watch.push(`/proc/${started.pid}/exe`);

  const reported = (outputs.get(HEARTBEAT) as Node | undefined) ?? connection.node;
  await session.converge([nodeObject(node, { node: reported })]);
  if (reported && (runSpecOf(config).wait === 'registered' || isReady(reported)))
    await markSuccess(session, session.mode);
}

/** Whether an operator or `kubeadm reset` stopped the kubelet. Not so if it has not run since the boot, or has lost its unit. */
function wasStopped({ active, runId, enabled }: ServiceStatus, { changes }: Plan): boolean {
  const lostUnit = changes.some((change) => isFileChange(change) && change.target.startsWith(KUBELET_UNIT));
  return !active && !lostUnit && (runId !== '0' || !enabled);
}

/** A cluster that went down while the kubelet started is no fault of the config. */
async function blameCluster(run: Run, cluster: Access, name: string, error: unknown): Promise<never> {
  if (!hasCode(error, 'KUBELET_SILENT')) throw error;
  const { unreachable } = await askForNode({ ...run, signal: new AbortController().signal }, cluster, name);
  throw unreachable ? new RetryableError('API_UNREACHABLE', unreachable, 'The daemon tries again.') : error;
}
