import { isDeepStrictEqual } from 'node:util';
import type { Api } from '../../cluster/api.ts';
import { awaitHeartbeat } from '../../cluster/heartbeat.ts';
import { type Node, isReady } from '../../cluster/objects.ts';
import type { Config } from '../../config/config.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import { type Change, isFileChange } from '../../plan/changes.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { enforce, ignoreFailures } from '../../preflight/preflight.ts';
import { NodebootError, NotYet } from '../../support/errors.ts';
import * as paths from '../../support/paths.ts';
import { sleep, withDeadline } from '../../support/waiting.ts';
import { changeHost, markSuccess } from '../change-host.ts';
import { admit } from '../join/admission.ts';
import { type Contact, askForNode } from '../join/contact.ts';
import { caFile, refuseOtherPins } from '../join/trust.ts';
import { kubeconfigFile } from '../node/credentials.ts';
import { type Identity, isUsable } from '../node/identity.ts';
import { patchChange, patchFor, patchNode } from '../node/node-object.ts';
import { type NodePlan, planNode } from '../node/plan.ts';
import { type RenderedNode, renderNode } from '../node/render.ts';
import { type KubeletStart, startKubelet } from '../node/start.ts';
import { type NodeRequest, requestNode, surveyHost } from '../node/survey.ts';
import { trialKubelet } from '../node/trial.ts';
import type { State } from '../state.ts';
import { roleOf } from '../status.ts';
import { findDrift, keepReplaced } from './drift.ts';
import { changesInputs } from './inputs.ts';
import type { Pass } from './pass.ts';

// Nobody is watching, so a kubelet must outlive its start-up before a change is kept.
const PROBATION_MS = 8000;

/**
 * Plans a member's kubelet again, and applies the difference. Unlike a join, it never asks for credentials, and leaves
 * alone a node whose kubelet was stopped or whose Node was deleted.
 */
export function maintainNode(outer: Pass, config: Config, state: State): Promise<void> {
  return withDeadline(outer.signal, runSpecOf(config).timeoutMs + PROBATION_MS, (signal) => {
    const pass = { ...outer, signal };
    return changeHost(pass, { dryRun: false }, async (transaction) => {
      const request = await requestNode(pass, config, { role: roleOf(state), configureOnly: false });
      const { identity } = request.past;
      if (!isDeepStrictEqual(request.past.state, state))
        throw new NotYet('LOCKED', 'Another nodeboot has just changed this node', 'The daemon looks again.');
      if (!isUsable(identity)) {
        const hint = "Run this node's join command with a fresh token.";
        throw new NodebootError('CREDENTIALS_INVALID', "The node's certificate has expired or is damaged", hint);
      }
      const plan = await planRepair(pass, request, identity, transaction.resumed);
      const api = pass.connect(identity.access);
      try {
        const asked = await pass.timed('node', () => askForNode(api, identity.nodeName, signal));
        const contact = { ...asked, api, cluster: identity.access, isNew: false } as Contact;
        await carryOut(pass, request, state, plan, contact, transaction);
      } finally {
        api.close();
      }
    });
  });
}

interface Repair extends NodePlan {
  rendered: RenderedNode;
  service: ServiceStatus;
}

async function planRepair(pass: Pass, request: NodeRequest, identity: Identity, resumed: boolean): Promise<Repair> {
  const { pins, caCertPath } = discoverySpecOf(request.config);
  refuseOtherPins(identity, pins);
  const { facts, findings, service } = await surveyHost(pass, request);
  // A runtime makes its socket anew when it restarts, as it must to take another cgroup driver.
  const sources = [facts.kubeletPath.value, facts.criSocket.value.replace('unix://', '')];
  pass.report.watch.push(...sources, '/etc/hostname', paths.DEFAULT_RESOLV_CONF, caCertPath);
  enforce(ignoreFailures(findings, request.spec.ignoredChecks), pass.reporter);
  if (!service || service.busy)
    throw new NotYet('SERVICE_ERROR', 'The kubelet is being started or stopped', 'The daemon looks again.');

  const rendered = await renderNode(pass, request, facts, request.past.settings);
  pass.report.watch.push(...rendered.files.map(({ path }) => path));
  const files = [
    await caFile(pass.host.target, caCertPath, identity.access.ca, []),
    ...(identity.needsKubeconfig ? [kubeconfigFile(identity.access)] : []),
  ];
  const plan = await planNode(pass, request, { ...rendered, service }, { files, resumed });
  // The init system already restarts a kubelet that keeps exiting, and with the same files it would fare no better.
  const futile = service.active && !service.pid && !resumed && !plan.changes.some(isOfNode);
  return { rendered, service, changes: plan.changes, start: futile ? undefined : plan.start };
}

const isOfNode = ({ target }: Change): boolean => target !== paths.STATE_FILE;

async function carryOut(
  pass: Pass,
  request: NodeRequest,
  state: State,
  repair: Repair,
  contact: Contact,
  transaction: Transaction,
): Promise<void> {
  const { report, reporter } = pass;
  const { config, spec } = request;
  const { rendered, service, changes, start } = repair;
  const name = rendered.facts.nodeName.value;
  const isNewConfig = changesInputs(config, state);
  const drift = transaction.resumed ? [] : findDrift(changes.filter(isOfNode), state);
  const labelsDrifted = !isNewConfig && contact.node && patchFor(contact.node, spec.labels, rendered);
  const listed = [...drift, ...(labelsDrifted ? [patchChange(name)] : [])];
  report.drift = listed.map(({ action, target }) => ({ action, target }));

  const leave = (problem: string, next: 'soon' | 'interval'): void =>
    void Object.assign(report, { problems: [problem], next });
  // A kubelet registers only as it starts, so a restart would bring the Node back.
  if (!contact.node && !contact.unreachable)
    return leave(`The cluster has no Node ${name}. 'nodeboot join' registers it again`, 'soon');
  if (!transaction.resumed && wasStopped(repair)) return leave('The kubelet was stopped', 'soon');
  if (listed.length > 0 && config.documents.NodebootConfiguration?.daemon?.drift === 'report')
    return leave(`Drift: ${listed.map(({ action, target }) => `${action} ${target}`).join(', ')}`, 'interval');

  if (isNewConfig) await admit(pass, request, rendered, contact);
  if (start) await trialKubelet(pass, request, rendered);
  const kept = await keepReplaced(pass.host.target, drift);
  for (const { target } of kept) reporter.warn(`A file was changed by hand, and is repaired. It is kept as ${target}`);
  for (const { action, target } of changes.filter(isOfNode)) reporter.step(`Applying: ${action} ${target}`);
  await pass.timed('apply', () => transaction.apply([...kept, ...changes]));
  const node = start ? await restart(pass, start, name, contact, transaction) : contact.node;
  await transaction.commit();

  if (node) await patchNode(pass, contact.api, name, patchFor(node, spec.labels, rendered));
  report.drift = [];
  const runSpec = runSpecOf(config);
  if (node && (runSpec.wait === 'registered' || isReady(node))) await markSuccess(pass, runSpec);
  if (!service.pid && !start) leave("The kubelet keeps exiting; see 'journalctl -u kubelet'", 'soon');
  else if (contact.unreachable) leave(`The Node was not checked. ${contact.unreachable}`, 'soon');
}

/** By an operator, or by `kubeadm reset`. One that has not run since the boot, or has lost its unit, was not. */
function wasStopped({ service, changes }: Repair): boolean {
  const lostUnit = changes.some((change) => isFileChange(change) && change.target.startsWith(paths.KUBELET_UNIT));
  return !service.active && !lostUnit && (service.runId !== '0' || !service.enabled);
}

async function restart(
  pass: Pass,
  start: KubeletStart,
  nodeName: string,
  { api, node: nodeBefore }: { api: Api; node: Node | undefined },
  transaction: Transaction,
): Promise<Node | undefined> {
  try {
    // While the cluster is down, staying alive is all the proof that a kubelet can give.
    const [node] = await pass.timed('kubelet', () =>
      startKubelet(pass, transaction, start, (startedAt, waiting) =>
        Promise.all([
          nodeBefore && awaitHeartbeat(api, { nodeName, startedAt, nodeBefore }, waiting),
          sleep(PROBATION_MS, waiting.signal),
        ]),
      ),
    );
    return node;
  } catch (error) {
    if (!(error instanceof NodebootError && error.code === 'KUBELET_SILENT')) throw error;
    // A cluster that went down meanwhile is no fault of the config.
    const { unreachable } = await askForNode(api, nodeName, new AbortController().signal);
    throw unreachable ? new NotYet('API_UNREACHABLE', unreachable, 'The daemon tries again.') : error;
  }
}
