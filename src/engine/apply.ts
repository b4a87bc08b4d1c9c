import { STATE_FOLDER } from '../support/paths.ts';
import { TimedOut, inBackground, timedOut, withAbort } from '../support/waiting.ts';
import type { Plan } from './compare.ts';
import { isFileChange, missingFolders } from './files.ts';
import { walk } from './graph.ts';
import type { Phases } from './mode.ts';
import type { Change, Resource, Step } from './resource.ts';
import type { Run } from './run.ts';
import type { Transaction } from './transaction.ts';

const dueChanges = ({ view }: Plan, id: string): Change[] => view.changesOf(id).filter(({ manual }) => !manual);

/** Whether a plan changes anything that a journal must cover. Records alone are each replaced in one step. */
export const needsJournal = (plan: Plan): boolean =>
  plan.resources.some(({ id }) => dueChanges(plan, id).some(({ entries, hidden }) => entries !== undefined && !hidden));

type Options = { done: Map<string, Change[]>; keepsRecords: boolean; phases: Phases };

/**
 * Applies and verifies all resources, each as soon as its needs are met. `done` is told of the changes as they are
 * made. When this rejects, no step is still at work.
 */
export function apply(run: Run, plan: Plan, transaction: Transaction, options: Options): Promise<void> {
  const { done, keepsRecords, phases } = options;
  const { resources, kinds, view } = plan;
  const isJournalled = needsJournal(plan) || plan.resumed !== undefined;
  return withAbort(run.signal, async (signal, abort) => {
    const step: Step = {
      ...view,
      signal,
      read: (path) => run.host.target.read(path),
      entry: transaction.entry,
      record: (entry) => transaction.record([entry]),
      write: (change, content) => (signal.throwIfAborted(), transaction.write(change, content)),
      commit: transaction.commit,
    };
    const prepared = new Map<string, Promise<unknown> | undefined>();
    // Without a journal, a failure could not take a record back, so records wait until all else has succeeded.
    const isPostponed = (change: Change): boolean => !isJournalled && !!change.hidden && isFileChange(change);

    const change = async (resource: Resource): Promise<void> => {
      const kind = kinds.get(resource.kind)!;
      const phase = [resource.phase ?? []].flat().find((name) => phases.runs(name));
      if (phase) run.reporter.phase?.(phase);
      const changes = dueChanges(plan, resource.id).filter((item) => !isPostponed(item));
      if (changes.length === 0 || done.has(resource.id)) return;
      const ready = await prepared.get(resource.id);
      signal.throwIfAborted();
      for (const { action, target } of changes) run.reporter.debug(`${action} ${target}`);
      if (!kind.apply) for (const item of changes.filter(isFileChange)) await step.write(item);
      done.set(resource.id, (await kind.apply?.(resource, changes, step, ready)) ?? changes);
    };

    for (const resource of resources) if (kinds.get(resource.kind)?.isPrerequisite) await change(resource);
    for (const resource of resources) {
      const changes = dueChanges(plan, resource.id);
      if (changes.length > 0) prepared.set(resource.id, kinds.get(resource.kind)?.prepare?.(resource, changes, step));
    }
    const preparing = [...prepared.values()].map((work) => inBackground(Promise.resolve(work)));
    // How things were must be on the disk before the first change.
    if (isJournalled) {
      const entries = resources.flatMap(({ id }) => dueChanges(plan, id)).flatMap((item) => item.entries ?? []);
      await transaction.record([...(await missingFolders(run.host.target, STATE_FOLDER)), ...entries]);
    }
    for (const work of preparing) work.catch(abort);

    const watches: Promise<unknown>[] = [];
    const outcomes = await walk(resources, async (resource) => {
      const kind = kinds.get(resource.kind)!;
      try {
        await change(resource);
        if (kind.watch ?? kind.verify) signal.throwIfAborted();
        if (kind.watch) watches.push(kind.watch(resource, step).catch(abort));
        await kind.verify?.(resource, step);
      } catch (error) {
        abort(error);
        throw error;
      }
    });
    const failures = outcomes.flatMap((outcome) => (outcome.status === 'rejected' ? [outcome.reason as Error] : []));
    // At the deadline, the step that was waiting knows best what for.
    const cause: unknown =
      (timedOut(signal) && failures.find((error) => !(error instanceof TimedOut))) || signal.reason;
    const hasFailed = failures.length > 0 || (signal.aborted && !run.signal.aborted);
    abort(new Error('All resources are verified'));
    await Promise.all(watches);
    if (hasFailed) throw cause;

    const records = keepsRecords ? resources.flatMap(({ id }) => dueChanges(plan, id)).filter(isPostponed) : [];
    for (const record of records.filter(isFileChange)) await transaction.write(record);
  });
}
