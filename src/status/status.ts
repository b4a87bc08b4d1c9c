import { isReady, readyCondition } from '../kube/objects.ts';
import { probeBackups } from '../backup/backups.probe.ts';
import { inventoryOf } from '../certs/certificates.probe.ts';
import { askForOwnNode } from '../node/probes/cluster.probe.ts';
import { type Diagnosed, PROBE_WAIT_MS, asProbe, diagnose, isCause } from '../health/diagnose.ts';
import { CHAIN } from '../registry/probes.ts';
import { serviceOf } from '../node/probes/kubelet.probe.ts';
import { type Chain, type Observation, type Probe, type Probing, complaintAbout, failing } from '../health/probe.ts';
import { probeRun } from './run.probe.ts';
import { readSubject } from '../health/subject.observe.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { type Expiry, readLifetimes } from '../certs/inventory.observe.ts';
import { isUsable } from '../state/identity.ts';
import { NodebootError } from '../support/errors.ts';
import { probeDrift, probeSettings } from './drift.probe.ts';
import { type ShownOption, showOptions } from './stored-options.render.ts';

export interface Status {
  /** What the last join or init, run again, would change. */
  drift: Result['changes'];
  kubelet?: { running: boolean; enabled: boolean; pid?: number };
  node?: { ready: boolean; message?: string; server: string };
  certificates: Expiry[];
  /** What the failed probes observed, without their echoes. None on a healthy node. */
  problems: string[];
  probes?: Probe[];
  /** What the node has from its last join or init, and from its config files. */
  options?: ShownOption[];
}

export interface StatusOptions {
  /** How long to wait for what does not answer. */
  timeoutMs?: number;
}

/** Finds what is wrong with this node, and changes nothing. Throws UNHEALTHY if there is anything. */
export function status(context: Context, { timeoutMs = PROBE_WAIT_MS }: StatusOptions = {}): Promise<Result & Status> {
  return runCommand(context, Infinity, async (run) => {
    const report = await examineNode(run, timeoutMs);
    Object.assign(run.result, report);
    if (report.problems.length === 0) return report;
    const hints = new Set(report.probes.filter(isCause).flatMap(({ hint }) => hint ?? []));
    throw new NodebootError('UNHEALTHY', report.problems.join('\n'), [...hints].join('\n'));
  });
}

/** For `status`, the daemon and the support bundle. What is only a warning goes to the reporter. */
export async function examineNode(run: Run, waitMs: number): Promise<Status & { probes: Probe[] }> {
  const report: Status = { drift: [], certificates: [], problems: [] };
  const subject = await readSubject(run.host.target);
  if (subject.state) report.options = showOptions(subject.state);
  const isLive = run.host.target.root === '/';
  const isNode = isLive ? subject.identity !== undefined || subject.role === 'standalone' : subject.role !== undefined;
  const chain: Chain = {
    ...(isLive && (isNode ? CHAIN : { disk: CHAIN.disk, runtime: CHAIN.runtime })),
    certificates: noting(CHAIN.certificates, async (probing) => {
      report.certificates = await readLifetimes(probing.host.target, await inventoryOf(probing));
    }),
    node: isNode ? noting(CHAIN.node, (probing) => noteNode(probing, report)) : () => Promise.resolve([NO_NODE]),
    drift: (probing) => probeDrift(probing, report.drift),
    ...(isLive && { settings: probeSettings, backup: probeBackups }),
  };
  if (isNode && isLive) chain.kubelet = noting(CHAIN.kubelet, (probing) => noteKubelet(probing, report));
  if (isNode && !isLive) delete chain.node;

  const before = await probeRun(run);
  const found = await diagnose(run, subject, chain, waitMs);
  const other = (await probeRun(run)) ?? (before?.outcome === 'unknown' ? before : undefined);
  const probes = (other ? [{ name: 'run' as const, ...other }, ...found.map(besideRun(other))] : found).map(asProbe);
  for (const { name, outcome, observed, hint, causedBy } of probes) {
    const isNews = outcome === 'warn' || (outcome === 'unknown' && !causedBy);
    if (isNews) run.reporter.warn(`[${name}] ${observed}.${hint ? ` ${hint}` : ''}`);
  }
  return { ...report, probes, problems: probes.filter(isCause).map(({ observed }) => observed) };
}

const NO_NODE = failing('This host has not joined a cluster', "Run 'nodeboot join' or 'nodeboot init'.");

/** A node that is being changed passes through many states, and one that was left half changed has drift. */
const besideRun =
  (other: Observation) =>
  (found: Diagnosed): Diagnosed => {
    if (found.outcome !== 'fail') return found;
    if (other.outcome === 'unknown') return { ...found, outcome: 'unknown', causedBy: 'run' };
    return found.name === 'drift' || found.isPassing ? { ...found, causedBy: 'run' } : found;
  };

/** A probe that also notes what it has learnt, for the report's own fields. */
const noting =
  (probe: (probing: Probing) => Promise<Observation[]>, note: (probing: Probing) => Promise<void>) =>
  async (probing: Probing): Promise<Observation[]> => {
    const found = await probe(probing);
    await note(probing);
    return found;
  };

async function noteKubelet(probing: Probing, report: Status): Promise<void> {
  const { value: service } = await serviceOf(probing);
  if (service) report.kubelet = { running: service.pid !== undefined, enabled: service.enabled, pid: service.pid };
}

async function noteNode(probing: Probing, report: Status): Promise<void> {
  const { identity } = probing.subject;
  if (!isUsable(identity)) return;
  const { server } = identity.access;
  const { value: node, error } = await askForOwnNode(probing, server);
  const known = node ? readyCondition(node)?.message : 'The cluster has no such Node';
  report.node = { ready: isReady(node), message: error ? complaintAbout(server, error) : known, server };
}
