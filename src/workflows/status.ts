import { type Node, isReady, readyCondition } from '../cluster/objects.ts';
import { configOfDocuments } from '../config/config.ts';
import { lifetimeOf, parseCertificates } from '../pki/inspect.ts';
import { readJournal } from '../plan/journal.ts';
import { NodebootError } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { askForNode } from './join/contact.ts';
import { kubeconfigFile } from './node/credentials.ts';
import { type Identity, isUsable } from './node/identity.ts';
import { patchChange, patchFor } from './node/node-object.ts';
import { planNode } from './node/plan.ts';
import { renderNode } from './node/render.ts';
import { type NodeRequest, requestNode, surveyHost } from './node/survey.ts';
import { type Context, type Result, type Run, runWorkflow } from './run.ts';
import { type State, readState } from './state.ts';

export interface Status {
  /** What the last join or init, run again, would change. */
  drift: Result['changes'];
  kubelet?: { running: boolean; enabled: boolean; pid?: number };
  node?: { ready: boolean; message?: string; server: string };
  certificates: { path: string; expiresAt: string; daysLeft: number }[];
  /** None on a healthy node. */
  problems: string[];
}

const TIMEOUT_MS = 30_000;

/** Plans the node again from what the last run stored, and changes nothing. Throws UNHEALTHY if it finds a problem. */
export function status(context: Context): Promise<Result & Status> {
  return runWorkflow(context, TIMEOUT_MS, async (run) => {
    const { target } = run.host;
    const state = await readState(target);
    const config = configOfDocuments(state?.command ?? 'join', state?.inputs ?? {}, paths.STATE_FILE);
    const request = await requestNode(run, config, { role: roleOf(state), configureOnly: target.root !== '/' });
    const report: Status = { drift: [], certificates: await readCertificates(run), problems: [] };
    Object.assign(run.result, report);

    await inspect(run, request, report);
    if (await readJournal(target)) report.problems.push('A run is under way or was interrupted');
    if (report.drift.length > 0)
      report.problems.push(`Drift: ${report.drift.map((change) => `${change.action} ${change.target}`).join(', ')}`);
    for (const { path, daysLeft } of report.certificates) {
      // Nothing checks the kubelet's self-signed certificate, and nothing renews it.
      if (daysLeft < 0 && path !== paths.KUBELET_SERVING_CERTIFICATE) report.problems.push(`${path} has expired`);
    }
    Object.assign(run.result, report);
    if (report.problems.length === 0) return report;
    throw new NodebootError(
      'UNHEALTHY',
      report.problems.join('\n'),
      "Run this node's join or init command again; with --dry-run it shows what it would change.",
    );
  });
}

export function roleOf(state: State | undefined): NodeRequest['role'] {
  if (state?.inputs.NodebootConfiguration?.standalone) return 'standalone';
  return state?.command === 'init' || state?.inputs.JoinConfiguration?.controlPlane ? 'control-plane' : 'worker';
}

async function inspect(run: Run, request: NodeRequest, report: Status): Promise<void> {
  const { state, identity, settings } = request.past;
  const [{ facts, findings, service }, node] = await Promise.all([
    surveyHost(run, request),
    request.configureOnly ? undefined : inspectNode(run, identity, report),
  ]);
  const failures = request.configureOnly ? [] : findings.filter(({ outcome }) => outcome === 'fail');
  report.problems.push(...failures.map(({ check, message }) => `[${check}] ${message}`));
  if (service) report.kubelet = { running: service.pid !== undefined, enabled: service.enabled, pid: service.pid };
  if (service && !service.pid) report.problems.push('The kubelet is not running');
  if (!identity && (request.configureOnly ? !state : request.role !== 'standalone'))
    report.problems.push('This host has not joined a cluster');
  if (identity && !state)
    run.reporter.warn("kubeadm joined this node, so drift is not known. 'nodeboot join' adopts it.");
  // Drift that is judged from an assumed fact would be made up.
  if (!state || failures.some(({ assumed }) => assumed)) return;

  try {
    const rendered = await renderNode(run, request, facts, settings);
    const files = identity?.needsKubeconfig ? [kubeconfigFile(identity.access)] : [];
    const { changes, start } = await planNode(run, request, { ...rendered, service }, { files });
    report.drift.push(
      ...changes.filter(({ target }) => target !== paths.STATE_FILE).map(({ action, target }) => ({ action, target })),
    );
    const ca = state.inputs.JoinConfiguration?.caCertPath ?? paths.CA_CERTIFICATE;
    if (identity && !(await run.host.target.stat(ca))) report.drift.push({ action: 'write', target: ca });
    if (start && service?.pid) report.drift.push({ action: 'restart', target: 'kubelet' });
    if (node && patchFor(node, request.spec.labels, rendered)) report.drift.push(patchChange(facts.nodeName.value));
  } catch (error) {
    if (!(error instanceof NodebootError && error.code === 'KUBELET_SETTING_REFUSED')) throw error;
    report.problems.push(error.message);
  }
}

async function inspectNode(run: Run, identity: Identity | undefined, report: Status): Promise<Node | undefined> {
  if (!isUsable(identity)) {
    if (identity && !identity.expiresAt) report.problems.push("The node's certificate is missing or damaged");
    return undefined;
  }
  const api = run.connect(identity.access);
  try {
    const { node, unreachable } = await askForNode(api, identity.nodeName, run.signal);
    const message = unreachable ?? (node ? readyCondition(node)?.message : 'The cluster has no such Node');
    report.node = { ready: isReady(node), message, server: api.server };
    if (!isReady(node)) report.problems.push(`${identity.nodeName} is not known to be Ready: ${message}`);
    return node;
  } catch (error) {
    if (!(error instanceof NodebootError) || run.signal.aborted) throw error;
    report.problems.push(error.message);
    return undefined;
  } finally {
    api.close();
  }
}

export async function readCertificates({ host: { target } }: Run): Promise<Status['certificates']> {
  const inFolder = async (folder: string): Promise<string[]> =>
    (await target.list(folder)).filter((name) => name.endsWith('.crt')).map((name) => `${folder}/${name}`);
  const candidates = [
    paths.KUBELET_CLIENT_PEM,
    paths.KUBELET_SERVING_CERTIFICATE,
    `${paths.KUBELET_PKI_FOLDER}/kubelet-server-current.pem`,
    ...(await inFolder(paths.PKI_FOLDER)),
    ...(await inFolder(`${paths.PKI_FOLDER}/etcd`)),
  ];
  const found: Status['certificates'] = [];
  for (const path of candidates) {
    const [certificate] = parseCertificates((await target.read(path)) ?? '');
    if (certificate) found.push({ path, ...lifetimeOf(certificate) });
  }
  return found;
}
