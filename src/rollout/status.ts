import { type Context, runCommand } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { retry } from '../support/waiting.ts';
import { API_WAIT_MS } from './api-retry.ts';
import { findCoordinator } from './coordinator/lease.ts';
import { inOrder, listAsAdministrator, listNodes } from './nodes.observe.ts';
import { progressReader } from './progress.ts';
import { readRollout } from './record.ts';
import { type RolloutResult, summaryOf } from './result.ts';
import { readSettings } from './stored-settings.ts';

export interface RolloutStatusOptions {
  /** An administrator's, in place of this control plane's own. */
  kubeconfig?: string;
}

/** The cluster's last rollout, and each node's progress in it. */
export function rolloutStatus(context: Context, { kubeconfig }: RolloutStatusOptions = {}): Promise<RolloutResult> {
  return runCommand(context, API_WAIT_MS, async (run) => {
    const api = await adminClient(run, kubeconfig);
    return retry(run, async () => {
      const all = await listAsAdministrator(api, run.signal);
      const { rollout } = (await readRollout(api, run.signal)) ?? {};
      if (!rollout) return { nodes: [] };
      const selected = rollout.selector ? await listNodes(api, rollout.selector, run.signal) : all;
      const coordinator = await findCoordinator(run, api);
      const phase = rollout.phase === 'running' && !coordinator ? 'paused' : rollout.phase;
      const nodes = inOrder(selected).map(progressReader(rollout, await readSettings(api, run)));
      return { rollout: { ...summaryOf(rollout), phase, coordinator }, nodes };
    });
  });
}
