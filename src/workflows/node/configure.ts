import type { ClusterSettings } from '../../cluster/settings.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { enforce, ignoreFailures, tolerateFailures } from '../../preflight/preflight.ts';
import type { Run } from '../run.ts';
import { planNode } from './plan.ts';
import { renderNode } from './render.ts';
import { type NodeRequest, surveyHost } from './survey.ts';

/** --configure-only and --root: detect, render and write the kubelet's files, and no more. */
export async function configureNode(
  run: Run,
  request: NodeRequest,
  transaction: Transaction,
  settings: Partial<ClusterSettings> = request.past.settings,
): Promise<void> {
  const { facts, findings } = await surveyHost(run, request);
  const underRoot = run.host.target.root !== '/';
  enforce(underRoot ? tolerateFailures(findings) : ignoreFailures(findings, request.spec.ignoredChecks), run.reporter);
  const { changes } = await planNode(run, request, await renderNode(run, request, facts, settings));
  await run.timed('apply', () => transaction.apply(changes));
}
