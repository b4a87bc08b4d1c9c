import type { ClusterSettings } from '../../kube/settings.observe.ts';
import { detectFacts } from '../detect/host.observe.ts';
import type { Facts } from '../../kubelet/facts.ts';
import { detectRunningRuntime } from '../../runtime/runtime.observe.ts';
import type { Mode } from '../../engine/mode.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import { parseFlags } from '../../kubelet/flag.ts';
import { KUBELET_CHECKS, NODE_CHECKS } from './checks.ts';
import { type Check, enforce, ignoreFailures, runChecks, tolerateFailures } from '../../health/preflight.ts';
import type { Installing, NodeRequest, ObservedNode } from '../inputs.ts';
import type { Run } from '../../engine/run.ts';
import { RetryableError } from '../../support/errors.ts';
import type { Finding } from '../../support/findings.ts';
import { retry, sleep } from '../../support/waiting.ts';
import { type DetectedHost, observeNode } from '../node.observe.ts';

// A phase that neither checks the host nor starts the kubelet needs no runtime or service.
const concernsKubelet = ({ phases }: Mode): boolean => phases.runs('preflight') || phases.runs('kubelet-start');

export function detectHost(run: Run, { spec, mode, installing }: NodeRequest): Promise<DetectedHost> {
  const isLive = !mode.filesOnly && concernsKubelet(mode);
  return run.timed('detect', async () => {
    const detecting = detectFacts(run.host, spec.given, isLive);
    const [detected, service] = await Promise.all([detecting, isLive ? kubeletService(run) : undefined]);
    const { facts, findings } = afterInstall(detected, installing);
    Object.assign(run.result, { nodeName: facts.nodeName.value, facts });
    for (const [name, fact] of Object.entries(facts))
      if (fact) run.reporter.debug(`${name}: ${fact.value} (${fact.source})`);
    return { facts, findings, service };
  });
}

/** The host as it will be. What was found wrong with the software that it has until then does not count. */
export function afterInstall<Host extends { facts: object; findings: Finding[] }>(
  host: Host,
  installing?: Installing,
): Host {
  const { facts = {} } = installing ?? {};
  const settled = [facts.kubeletPath ? ['KubeletVersion'] : [], facts.criSocket ? ['CRI', 'CgroupDriver'] : []].flat();
  const findings = host.findings.filter(({ check }) => !settled.includes(check));
  return { ...host, facts: { ...host.facts, ...facts }, findings };
}

export const kubeletService = async ({ host }: Run): Promise<ServiceStatus | undefined> =>
  (await host.initSystem())?.status('kubelet');

type Settings = Partial<ClusterSettings>;

export interface Validation {
  /** Finds the cluster's settings. By default they are those that the node last had. */
  decide?: (facts: Facts) => Promise<Settings>;
  /** Beyond those of every node. */
  checks?: Check[];
}

// Long enough for a healthy cluster to answer, and short enough that a fault of the host is still reported at once.
const CLUSTER_GRACE_MS = 700;

/** Detects the host, renders its kubelet and runs preflight, while the cluster's settings are still on their way. */
export async function validateHost(run: Run, request: NodeRequest, how: Validation = {}): Promise<ObservedNode> {
  const { mode, spec, existing } = request;
  const checks = !mode.filesOnly && mode.phases.runs('preflight') ? [...NODE_CHECKS, ...(how.checks ?? [])] : [];
  let host = await detectHost(run, request);
  let settings: Settings | undefined;
  const deciding = Promise.resolve(how.decide?.(host.facts) ?? existing.settings);
  const arrival = deciding.then((value) => void (settings = value));
  const check = (): Promise<Checked> => checkHost(run, request, { ...host, settings }, checks);

  if (mode.filesOnly || mode.isPreview || !concernsKubelet(mode)) {
    await arrival;
    const { findings } = checks.length > 0 ? await check() : host;
    const isElsewhere = mode.isPreview && (!run.host.system.isRoot() || findings.some(({ assumed }) => assumed));
    const isTolerant = isElsewhere || run.host.target.root !== '/';
    const weighed = isTolerant ? tolerateFailures(findings) : ignoreFailures(findings, spec.ignoredChecks);
    if (concernsKubelet(mode)) enforce(weighed, run.reporter);
    return observeNode(run, request, host, settings);
  }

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

type Checked = { node: ObservedNode; findings: Finding[]; isFinal: boolean };
type Known = DetectedHost & { settings?: Settings };

/** Renders the kubelet and runs the checks. Without `settings`, the cluster's may still differ from those used. */
export function checkHost(run: Run, given: NodeRequest, host: Known, checks: Check[]): Promise<Checked> {
  return run.timed('preflight', async () => {
    const { facts, service, settings } = host;
    // With no kubelet, the user's flags and the host would be checked against a made-up version.
    const noKubelet = host.findings.some(({ check, assumed }) => check === 'KubeletVersion' && assumed);
    const request = noKubelet ? { ...given, spec: { ...given.spec, extraArgs: [], kubeletConfig: {} } } : given;
    const node = await observeNode(run, request, host, settings);
    const [program, ...args] = node.command.words;
    const applicable = checks.filter((check) => !noKubelet || !KUBELET_CHECKS.includes(check));
    const found = await runChecks(applicable, {
      host: run.host,
      nodeName: node.name,
      kubeletPath: program?.text ?? facts.kubeletPath.value,
      kubeletVersion: facts.kubeletVersion.value,
      ownFlags: node.kubelet.flags,
      flags: parseFlags(args),
      config: node.kubelet.config,
      configIsFinal: settings !== undefined,
      commandOrigin: program?.origin ?? 'A drop-in of kubelet.service',
      service,
      isKubeletComing: request.installing?.kubeletFile !== undefined,
    });
    const findings = ignoreFailures([...host.findings, ...found], given.spec.ignoredChecks);
    return { node, findings, isFinal: !!settings };
  });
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
