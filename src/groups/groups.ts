import { keepWatching } from '../cluster/keep-watching.ts';
import { guardsJoins, replacesControlPlanes } from '../config/group-spec.ts';
import { type Context, type Run, runCommand } from '../engine/run.ts';
import type { Api } from '../kube/api.ts';
import { isHardened } from '../manifests/hardening.ts';
import { adminClient } from '../state/admin.ts';
import { readRecord } from '../state/record.ts';
import { readState } from '../state/state.ts';
import { APPROVER_FILE } from '../support/paths.ts';
import { becomeApprover, stopApproving, whileApprover } from './auto-approval.apply.ts';
import { type DeadWatches, deleteDeadNodes } from './dead-nodes.apply.ts';
import { grantRoles } from './roles.apply.ts';
import { rulesOfOthers } from './rules.observe.ts';
import { forgetKey, keepUploaded } from './uploads.apply.ts';

const ROUNDS = { roundMs: 3_600_000, pauseMs: 1000 };

/**
 * The command `daemon groups`: what a control plane does for nodes that come and go, by the settings that it has stored,
 * until it is interrupted. Without such settings it ends at once. A task that fails does not stop the others.
 */
export async function serveGroups(context: Context): Promise<object> {
  const { target } = context.host;
  const [state, record] = await Promise.all([readState(target), readRecord(target)]);
  if (!state?.cluster || !record) return {};
  const { nodeName } = state;
  const { daemon = {} } = state.inputs.NodebootConfiguration ?? {};
  const { approveJoins, nodeRoles, deleteDeadNodes: deadRules } = daemon;
  if (!replacesControlPlanes(daemon)) await forgetKey(context, record.cluster);
  const isGuarded = guardsJoins(daemon, record.cluster);
  if (!isGuarded && (await target.stat(APPROVER_FILE)))
    await runCommand(context, Infinity, async (run) => stopApproving(run, await adminClient(run), nodeName));

  const tasks: Promise<void>[] = [];
  const keep = (consequence: string, task: (run: Run, api: Api) => Promise<void>): void =>
    void tasks.push(
      keepWatching(context, { ...ROUNDS, consequence }, async (run) => task(run, await adminClient(run))),
    );
  if (isGuarded) {
    const { approveJoins: approve } = await import('./join-approver.apply.ts');
    const issuedAt = new Map<string | undefined, number>();
    keep('No join is approved', async (run, api) => {
      const findPattern = async (): Promise<string> =>
        (approveJoins ?? (await rulesOfOthers(api, run.signal)).approveJoins)?.namePattern ?? '.*';
      const approver = { nodeName, findPattern, issuedAt };
      await becomeApprover(run, api, nodeName);
      await Promise.race([approve(run, api, approver), whileApprover(run, api, nodeName)]);
    });
  }
  if (isHardened(record.cluster) && !daemon.approveServingCertificates) {
    const { approveServingCertificates } = await import('../certs/serving-approver.apply.ts');
    const findRules = async (api: Api, signal: AbortSignal) =>
      (await rulesOfOthers(api, signal)).approveServingCertificates;
    tasks.push(approveServingCertificates(context, findRules).then(() => {}));
  }
  if (replacesControlPlanes(daemon))
    keep('The certificates are not uploaded', (run, api) => keepUploaded(run, api, record.cluster));
  if (nodeRoles?.length) keep('No role is given', (run, api) => grantRoles(run, api, nodeRoles));
  const watches: DeadWatches = new Map();
  if (deadRules) keep('No dead Node is deleted', (run, api) => deleteDeadNodes(run, api, deadRules, watches));
  await Promise.all(tasks);
  return {};
}
