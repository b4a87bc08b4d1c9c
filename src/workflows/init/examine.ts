import type { ClusterSettings } from '../../cluster/settings.ts';
import type { Facts } from '../../detect/facts.ts';
import { type Check, enforce, ignoreFailures, tolerateFailures } from '../../preflight/preflight.ts';
import { renderNode } from '../node/render.ts';
import { type NodeRequest, surveyHost } from '../node/survey.ts';
import { type JudgedNode, judgeNode, vetNode } from '../node/vet.ts';
import type { Run } from '../run.ts';
import type { Setting } from './cluster.ts';

/** Detects the facts, lets `decide` make the cluster's settings of them, renders the node, and runs the checks that apply. */
export async function examineHost(
  run: Run,
  request: NodeRequest,
  { runSpec, phases }: Setting,
  decide: (facts: Facts) => Promise<ClusterSettings>,
  checks: Check[] = [],
): Promise<JudgedNode> {
  const isChecked = !request.configureOnly && phases.runs('preflight');
  if (isChecked && !runSpec.dryRun) return vetNode(run, request, decide, { checks, patient: true });

  const survey = await surveyHost(run, request);
  const settings = await decide(survey.facts);
  const { findings } = isChecked ? await judgeNode(run, request, survey, settings, checks) : survey;
  // A dry run may be a preview on a machine that will never be the node.
  const isPreview = runSpec.dryRun && (!run.host.system.isRoot() || findings.some(({ assumed }) => assumed));
  if (isChecked || phases.runs('kubelet-start')) {
    const tolerant = isPreview || run.host.target.root !== '/';
    enforce(tolerant ? tolerateFailures(findings) : ignoreFailures(findings, request.spec.ignoredChecks), run.reporter);
  }
  return { ...survey, ...(await renderNode(run, request, survey.facts, settings)) };
}
