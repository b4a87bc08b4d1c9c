import type { ClusterSettings } from '../../cluster/settings.ts';
import type { Facts } from '../../detect/facts.ts';
import { detectRunningRuntime } from '../../detect/runtime.ts';
import { parseFlags } from '../../kubelet/flag.ts';
import { KUBELET_CHECKS, NODE_CHECKS } from '../../preflight/node-checks.ts';
import { type Check, type CheckContext, enforce, ignoreFailures, runChecks } from '../../preflight/preflight.ts';
import { NotYet } from '../../support/errors.ts';
import type { Finding } from '../../support/findings.ts';
import { retry, sleep } from '../../support/waiting.ts';
import type { Run } from '../run.ts';
import { type RenderedNode, renderNode } from './render.ts';
import { type NodeRequest, type Survey, kubeletService, surveyHost } from './survey.ts';

/** A node that has been rendered, and what preflight makes of it. */
export interface JudgedNode extends RenderedNode, Survey {}

export interface Vetting {
  /** Checks beyond those of every node. */
  checks?: Check[];
  /** Wait for a runtime that is still starting. A run that changes nothing has no reason to. */
  patient: boolean;
}

// Long enough for a healthy cluster to answer, and short enough that a fault of the host is still reported at once.
const CLUSTER_GRACE_MS = 700;

/** Detects, renders and runs preflight, while the cluster's settings are still on their way. Throws unless the host is fit. */
export async function vetNode(
  run: Run,
  request: NodeRequest,
  coming: Promise<ClusterSettings> | ((facts: Facts) => Promise<ClusterSettings>),
  vetting: Vetting,
): Promise<JudgedNode> {
  let survey = await surveyHost(run, request);
  let settings: ClusterSettings | undefined;
  const arrival = (typeof coming === 'function' ? coming(survey.facts) : coming).then(
    (value) => void (settings = value),
  );
  await Promise.race([arrival.catch(() => {}), sleep(CLUSTER_GRACE_MS, run.signal).catch(() => {})]);
  const judge = (): Promise<JudgedNode> => judgeNode(run, request, survey, settings, vetting.checks);

  let judgedWith = settings;
  let node = await judge();
  while (vetting.patient && onlyTransient(node.findings)) {
    const runtime = awaitRuntime(run, request, survey);
    // A wrong token need not wait for the runtime. At the deadline, the fault of the host comes first.
    await Promise.race([
      runtime,
      arrival.then(
        () => runtime,
        (error: Error) => (run.signal.aborted ? runtime : Promise.reject(error)),
      ),
    ]);
    survey = await surveyHost(run, request);
    judgedWith = settings;
    node = await judge();
  }
  if (!judgedWith) {
    enforce(node.findings, run.reporter);
    await arrival;
    survey = { ...survey, service: await kubeletService(run) };
    node = await judge();
  }
  enforce(node.findings, run.reporter);
  return node;
}

/** Renders the node and runs the checks. Without `settings`, the cluster's may still differ from those used. */
export async function judgeNode(
  run: Run,
  request: NodeRequest,
  survey: Survey,
  settings: Partial<ClusterSettings> | undefined,
  checks: Check[] = [],
): Promise<JudgedNode> {
  return run.timed('preflight', async () => {
    const { facts, service } = survey;
    // With no kubelet, the user's flags and the host would be judged against a made-up version.
    const noKubelet = survey.findings.some(({ check, assumed }) => check === 'KubeletVersion' && assumed);
    if (noKubelet) {
      request = { ...request, spec: { ...request.spec, extraArgs: [], kubeletConfig: {} } };
    }
    const rendered = await renderNode(run, request, facts, settings ?? request.past.settings);
    const [program, ...args] = rendered.commandLine;
    const subject: CheckContext = {
      host: run.host,
      nodeName: facts.nodeName.value,
      kubeletPath: program?.text ?? facts.kubeletPath.value,
      kubeletVersion: facts.kubeletVersion.value,
      ownFlags: rendered.flags,
      flags: parseFlags(args),
      config: rendered.config,
      configIsFinal: settings !== undefined,
      commandOrigin: program?.origin ?? 'A drop-in of kubelet.service',
      service,
    };
    const applicable = [...NODE_CHECKS, ...checks].filter((check) => !noKubelet || !KUBELET_CHECKS.includes(check));
    const findings = [...survey.findings, ...(await runChecks(applicable, subject))];
    return { ...rendered, service, findings: ignoreFailures(findings, request.spec.ignoredChecks) };
  });
}

function onlyTransient(findings: Finding[]): boolean {
  const failures = findings.filter(({ outcome }) => outcome === 'fail');
  return failures.length > 0 && failures.every(({ transient }) => transient);
}

function awaitRuntime(run: Run, { spec }: NodeRequest, { facts }: Survey): Promise<void> {
  return run.timed('runtime', () =>
    retry(run, async () => {
      const { findings } = await detectRunningRuntime(run.host, spec.given, facts.kubeletVersion.value);
      const cause = findings.find(({ transient }) => transient);
      if (cause) throw new NotYet('PREFLIGHT_FAILED', `[${cause.check}] ${cause.message}`, cause.hint ?? '');
    }),
  );
}
