// `rollout status` and `rollout history`, which only read.
import { readHistory } from '../cluster/revisions.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import type { Author, Revision } from '../kube/revision.ts';
import { failoverAdminClient } from '../state/admin.ts';
import { type Fields, diffFields, digString, isEmpty, isFields } from '../support/data.ts';
import { retry } from '../support/waiting.ts';
import { API_WAIT_MS } from './api-retry.ts';
import { findCoordinator } from './coordinator/lease.ts';
import { listAsAdministrator } from './nodes.observe.ts';
import { selectNodes } from './plan/plan.observe.ts';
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
    const api = await failoverAdminClient(run, kubeconfig);
    return retry(run, async () => {
      const all = await listAsAdministrator(api, run.signal);
      const { rollout } = (await readRollout(api, run.signal)) ?? {};
      if (!rollout) return { nodes: [] };
      const selected = await selectNodes(api, rollout, all, run.signal);
      const coordinator = await findCoordinator(run, api);
      const nodes = selected.map(progressReader(rollout, await readSettings(api, run)));
      const isPaused = rollout.phase === 'running' && !coordinator && !rollout.isHandedOver;
      const isRolledBack = rollout.phase === 'done' && nodes.some(({ state }) => state === 'rolled-back');
      const phase = isPaused ? 'paused' : isRolledBack ? 'rolled-back' : rollout.phase;
      return { rollout: { ...summaryOf(rollout), phase, coordinator }, nodes };
    });
  });
}

export interface RevisionInfo {
  number: number;
  /** Absent for settings that were changed outside nodeboot, and that it has yet to record. */
  createdAt?: string;
  /** Absent if nodeboot found the settings so, as after an edit with kubectl. */
  author?: Omit<Author, 'request'>;
  kubernetesVersion: string;
  /** The fields in which it differs from the revision before, such as `maxPods` or `apiServer.extraArgs`. */
  changed: string[];
}

export interface HistoryResult extends Result {
  /** Oldest first. The last is what the cluster has now. */
  revisions: RevisionInfo[];
}

/** The revisions of the cluster's version and settings. */
export function rolloutHistory(
  context: Context,
  { kubeconfig, timeoutMs = API_WAIT_MS }: RolloutStatusOptions & { timeoutMs?: number } = {},
): Promise<HistoryResult> {
  return runCommand(context, timeoutMs, async (run) => {
    const api = await failoverAdminClient(run, kubeconfig);
    const { revisions, unrecorded } = await retry(run, () => readHistory(api, run.signal));
    const describe = (revision: Revision, index: number): RevisionInfo => {
      const { number, createdAt, author, settings } = revision;
      const { request, ...who } = author ?? { command: '' };
      const before = revisions[index - 1]?.settings ?? settings;
      const changed = (['clusterConfig', 'kubeletConfig'] as const).flatMap((name) =>
        fieldsOf(diffFields(before[name], settings[name])),
      );
      if ((before.files?.id ?? '') !== (settings.files?.id ?? '')) changed.push('files');
      for (const name of Object.keys(diffFields(before.addons ?? {}, settings.addons ?? {})))
        changed.push(`add-on ${name}`);
      const kubernetesVersion = digString(settings.clusterConfig, 'kubernetesVersion') ?? '';
      return {
        number,
        createdAt: revision === unrecorded ? undefined : createdAt,
        author: author && who,
        kubernetesVersion,
        changed,
      };
    };
    return { revisions: revisions.map(describe) };
  });
}

const fieldsOf = (patch: Fields): string[] =>
  Object.entries(patch).flatMap(([key, value]) =>
    isFields(value) && !isEmpty(value) ? fieldsOf(value).map((inner) => `${key}.${inner}`) : key,
  );
