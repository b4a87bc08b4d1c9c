// Takes charge of a rollout, and keeps its record.
import type { Api } from '../../kube/api.ts';
import { follow } from '../../kube/follow.ts';
import { type ConfigMap, collectionPath } from '../../kube/objects.ts';
import * as record from '../record.ts';
import type { Run } from '../../engine/run.ts';
import { NodebootError } from '../../support/errors.ts';
import { withAbort } from '../../support/waiting.ts';
import { type Caller, SLACK_MS, callerOf, rewriting } from '../api-retry.ts';
import { type Confirm, withRolloutLease } from './lease.ts';
import { followNodes, listNodes } from '../nodes.observe.ts';
import { planRollout } from '../plan/plan.observe.ts';
import { readSettings } from '../stored-settings.ts';
import { type Stages, windDown } from './stages.ts';
import { type RolloutNode, judgeOf } from '../progress.ts';

/** Is told of a node whenever its state has changed, and given all of them. */
export type Progress = (node: RolloutNode, all: ReadonlyMap<string, RolloutNode>) => void;

/** A run that holds the lease. */
export interface LeaseHolder extends Run {
  api: Api;
  kubeconfig?: string;
  call: Caller;
  confirmLease: Confirm;
}

export function inCharge<T>(
  run: Run,
  api: Api,
  { timeoutMs, waitMs }: { timeoutMs: number; waitMs: number },
  work: (run: LeaseHolder) => Promise<T>,
): Promise<T> {
  const callerFor = (signal: AbortSignal): Caller => callerOf({ ...run, signal }, api, timeoutMs + SLACK_MS);
  return withRolloutLease(run, callerFor, waitMs, (signal, confirmLease) =>
    work({ ...run, signal, api, call: callerFor(signal), confirmLease }),
  );
}

/** Writes what `next` makes of the record as it is, unless that is undefined. Gives the record as it then is. */
export function updateRollout(
  call: Caller,
  next: (current: record.Rollout | undefined) => record.Rollout | undefined,
): Promise<record.Rollout | undefined> {
  return rewriting(call, async (api, signal) => {
    const current = await record.readRollout(api, signal);
    const rollout = next(current?.rollout);
    if (!rollout) return current?.rollout;
    const body = record.rolloutObject({ rollout, resourceVersion: current?.resourceVersion });
    await api.call(current ? 'PUT' : 'POST', current ? record.ROLLOUT_PATH : collectionPath(body), { body, signal });
    return rollout;
  });
}

export interface Ending {
  rollout: record.Rollout;
  nodes: RolloutNode[];
}

/**
 * Runs the stages of a rollout that is in the record. If a node fails or the rollout is aborted, it takes the other
 * turns back first, and records the failure last: until then, the same command can go on from here.
 */
export function coordinate(
  outer: LeaseHolder,
  rollout: record.Rollout,
  stages: (run: Stages) => Promise<void>,
  progress?: Progress,
): Promise<Ending> {
  return withAbort(outer.signal, async (signal, crash) => {
    const call = callerOf({ ...outer, signal }, outer.api, rollout.pace.timeoutMs + SLACK_MS);
    const plan = await call(async (api, within) => {
      const run = { ...outer, signal: within };
      const all = await listNodes(api, undefined, within);
      return planRollout(run, api, rollout, await readSettings(api, run), all);
    });
    const judge = judgeOf(rollout, plan.stored);
    const nodes = followNodes(outer.api, plan.all, signal, crash);
    const shown = new Map(plan.selected.map(({ standing }) => [standing.name, standing]));
    const show: Stages['show'] = (name, state, detail) => {
      const before = shown.get(name);
      if (before?.state === state && before.detail === detail) return;
      const now = judge(nodes.get(name) ?? { metadata: { name } });
      shown.set(name, { ...before, ...now, state, detail: detail ?? (state === 'done' ? now.detail : undefined) });
      progress?.(shown.get(name)!, shown);
    };

    let failure: record.Failure | undefined;
    const hasStopped = await withAbort(signal, async (stopping, halt) => {
      const end = (): void => halt(new NodebootError('ROLLOUT_ABORTED', 'The rollout has stopped', ''));
      const stop: Stages['stop'] = (cause) => ((failure ??= cause), end());
      const run = { ...outer, signal, call, rollout, plan, judge, nodes, stopping, stop, show };
      if (['failed', 'aborted'].includes(rollout.phase)) end();
      else onAbort(outer.api, rollout, end, signal).catch(crash);
      await stages(run);
      if (!stopping.aborted) return false;
      await windDown(run);
      return true;
    });

    const phase = !hasStopped ? 'done' : failure && rollout.phase !== 'aborted' ? 'failed' : undefined;
    const isNews = (current?: record.Rollout): boolean =>
      current?.id === rollout.id && !!phase && current.phase !== phase;
    const last = await updateRollout(call, (current) =>
      isNews(current) ? { ...current!, phase: phase!, failure } : undefined,
    );
    return { rollout: last?.id === rollout.id ? last : { ...rollout, phase: 'aborted' }, nodes: [...shown.values()] };
  });
}

/** Deleting the record is an abort too. */
function onAbort(api: Api, { id }: record.Rollout, end: () => void, signal: AbortSignal): Promise<void> {
  const update = (map: ConfigMap): void => {
    const current = record.rolloutIn(map);
    if (current.id === id && current.phase === 'aborted') end();
  };
  const path = `/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3D${record.ROLLOUT_NAME}`;
  return follow<ConfigMap>(api, { path }, { replace: (maps) => maps.forEach(update), update, remove: end }, signal);
}
