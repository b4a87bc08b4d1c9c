import { needsKubelet } from '../../config/mode.ts';
import { type Mode, isInMode } from '../../engine/mode.ts';
import type { Run } from '../../engine/run.ts';
import { enforce, ignoreFailures, tolerateFailures } from '../../health/preflight.ts';
import type { ClusterSettings } from '../../kube/settings.observe.ts';
import { parseFlags } from '../../kubelet/flag.ts';
import { detectRunningRuntime } from '../../runtime/runtime.observe.ts';
import { NodebootError, RetryableError } from '../../support/errors.ts';
import { type Finding, unknown } from '../../support/findings.ts';
import { retry, sleep } from '../../support/waiting.ts';
import { type DetectedHost, detectHost, kubeletService } from '../detect/host.observe.ts';
import type { Check, CheckContext, NodeRequest, ObservedNode } from '../inputs.ts';
import { observeNode } from '../node.observe.ts';
import { KUBELET_CHECKS, NODE_CHECKS } from './checks.ts';

/** What preflight learns only from the cluster or from the choice of an address. */
export interface PreflightInputs {
  settings: Partial<ClusterSettings>;
  /** In addition to `NODE_CHECKS`. */
  checks?: Check[];
}

// Long enough for a healthy cluster to answer, and short enough that a fault of the host is still reported at once.
const CLUSTER_GRACE_MS = 700;

/**
 * Renders the kubelet and checks the host for it. It does not wait long for `pending`, so that a slow cluster hides no
 * fault of the host. It checks again when that has come.
 */
export async function runPreflight(
  run: Run,
  request: NodeRequest,
  detected: DetectedHost,
  pending: PreflightInputs | Promise<PreflightInputs> = { settings: request.existing.settings },
): Promise<ObservedNode> {
  const { mode } = request;
  if (mode.isPreview || !request.isLive) return checkOnce(run, request, detected, await pending);

  let host = detected;
  let inputs: PreflightInputs | undefined;
  const arrival = Promise.resolve(pending).then((value) => void (inputs = value));
  const check = (): Promise<CheckedHost> =>
    checkHost(run, request, { ...host, settings: inputs?.settings }, checksOf(mode, inputs));

  await Promise.race([arrival.catch(() => {}), sleep(CLUSTER_GRACE_MS, run.signal).catch(() => {})]);
  let checked = await check();
  // A run that changes nothing has no reason to wait for a runtime that is still starting.
  while (!mode.dryRun && onlyTransient(checked.findings)) {
    const runtime = run.timed('runtime', () => retry(run, () => requireRuntime(run, request, host)));
    // A wrong token need not wait for the runtime. At the deadline, the fault of the host comes first.
    const refusal = arrival.catch((error: Error) => (run.signal.aborted ? undefined : Promise.reject(error)));
    await Promise.all([runtime, Promise.race([runtime, refusal])]);
    host = await detectHost(run, request);
    checked = await check();
  }
  if (!checked.isFinal) {
    enforce(checked.findings, run.reporter);
    await arrival;
    host = { ...host, service: await kubeletService(run) };
    checked = await check();
  }
  enforce(checked.findings, run.reporter);
  return checked.node;
}

const checksOf = (mode: Mode, inputs: PreflightInputs | undefined): Check[] =>
  isInMode(mode, { phase: 'preflight', scope: 'host' }) ? [...NODE_CHECKS, ...(inputs?.checks ?? [])] : [];

/** For a run that starts nothing. If it may be meant for another machine, failures are only warnings. */
async function checkOnce(
  run: Run,
  request: NodeRequest,
  host: DetectedHost,
  inputs: PreflightInputs,
): Promise<ObservedNode> {
  const { mode, spec } = request;
  const { settings } = inputs;
  const checks = checksOf(mode, inputs);
  const { findings } = checks.length > 0 ? await checkHost(run, request, { ...host, settings }, checks) : host;
  const isElsewhere = mode.isPreview && (!run.host.system.isRoot() || findings.some(({ assumed }) => assumed));
  const isTolerant = isElsewhere || run.host.target.root !== '/';
  if (needsKubelet(mode))
    enforce(isTolerant ? tolerateFailures(findings) : ignoreFailures(findings, spec.ignoredChecks), run.reporter);
  return observeNode(run, request, host, settings);
}

type CheckedHost = { node: ObservedNode; findings: Finding[]; isFinal: boolean };

/** Renders the kubelet and runs the checks. Without `settings`, the cluster's may still differ from those used. */
export function checkHost(
  run: Run,
  given: NodeRequest,
  host: DetectedHost & Partial<PreflightInputs>,
  checks: Check[],
): Promise<CheckedHost> {
  return run.timed('preflight', async () => {
    const { facts, settings } = host;
    // With no kubelet, the user's flags and the host would be checked against a made-up version.
    const noKubelet = host.findings.some(({ check, assumed }) => check === 'KubeletVersion' && assumed);
    const request = noKubelet ? { ...given, spec: { ...given.spec, extraArgs: [], kubeletConfig: {} } } : given;
    const node = await observeNode(run, request, host, settings);
    const applicable = checks.filter((check) => !noKubelet || !KUBELET_CHECKS.includes(check));
    const found = await runChecks(applicable, {
      host: run.host,
      node,
      kubeletVersion: facts.kubeletVersion.value,
      flags: parseFlags(node.command.words.slice(1)),
      config: node.kubelet.config,
      configIsFinal: settings !== undefined,
    });
    const findings = ignoreFailures([...host.findings, ...found], given.spec.ignoredChecks);
    return { node, findings, isFinal: !!settings };
  });
}

/** Runs the checks at once. One that cannot do its work says so, and does not hide the others. */
async function runChecks(checks: Check[], context: CheckContext): Promise<Finding[]> {
  const run = async (check: Check): Promise<Finding[]> => {
    try {
      return await check(context);
    } catch (error) {
      if (!(error instanceof NodebootError)) throw error;
      return [unknown('Preflight', `A check could not be made. ${error.message}`)];
    }
  };
  return (await Promise.all(checks.map(run))).flat();
}

function onlyTransient(findings: Finding[]): boolean {
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  return failures.length > 0 && failures.every(({ transient }) => transient);
}

async function requireRuntime({ host }: Run, { spec }: NodeRequest, { facts }: DetectedHost): Promise<void> {
  const { findings } = await detectRunningRuntime(host, spec.given, facts.kubeletVersion.value);
  const cause = findings.find(({ transient }) => transient);
  if (cause) throw new RetryableError('PREFLIGHT_FAILED', `[${cause.check}] ${cause.message}`, cause.hint ?? '');
}
