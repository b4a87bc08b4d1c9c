import { dirname } from 'node:path';
import { checksumOf } from '../support/checksum.ts';
import { hasCode, NodebootError } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { type Action, perform } from './actions.ts';
import { apply, needsJournal } from './apply.ts';
import { enclosed } from './around.ts';
import { type Plan, compare, listed, requireApplicable } from './compare.ts';
import { exclusively } from './exclusive.ts';
import { removeEmptyFolder } from './files.ts';
import { closeGeneration, keep } from './generations.ts';
import { loadKinds, select } from './graph.ts';
import { type Journal, type Owner, acceptLaterEdits, readUnfinished } from './journal.ts';
import { type Mode, hostInMode } from './mode.ts';
import type { Change, Kinds, Resource } from './resource.ts';
import { type Run, recordChanges } from './run.ts';
import { beginTransaction } from './transaction.ts';
import { undoAfter } from './undo.ts';
import { finishDecided, isReliedOn, mayFinish, runUnfinished } from './unfinished.ts';
import { asUnprivileged } from './unprivileged.ts';

/** What resources found or made, by id. A dry run has nothing, except that `applyAside` gives what it has found. */
export type Outputs = ReadonlyMap<string, unknown>;

/** A run that has the engine. Unless it is a dry run, it holds the host's lock. */
export interface Session extends Run {
  mode: Mode;
  /** The journal of another run, which is under way or was killed. */
  unfinished(): Journal | undefined;
  compare(resources: Resource[]): Promise<Plan>;
  /** Applies, verifies and commits, or undoes and throws. A dry run only lists the changes. */
  apply(plan: Plan): Promise<Outputs>;
  converge(resources: Resource[]): Promise<Outputs>;
  /** For resources that nothing uses yet, such as downloads. They get no journal, and finish no killed run's. */
  prepare(resources: Resource[]): Promise<Outputs>;
  /** For changes that no journal covers. A dry run only lists them. Gives what each gave, if it was done. */
  perform<T>(actions: Action<T>[]): Promise<(T | undefined)[]>;
}

type Work<T> = (session: Session) => Promise<T>;

export async function withEngine<T>(run: Run, kinds: Kinds, mode: Mode, work: Work<T>): Promise<T> {
  if (mode.dryRun) return work(await openSession(mode.isPreview ? asUnprivileged(run) : run, kinds, mode));
  const { target } = run.host;
  const value = await exclusively(run, mode, async () => {
    await finishDecided(run, kinds, mode);
    const session = await openSession(run, kinds, mode);
    const outcome = await work(session);
    if (!mode.filesOnly && !mode.keepsNoHistory && !session.unfinished()) await noteOutcome(run, kinds);
    if (mode.hasStages) await closeGeneration(target, ownerOf(mode));
    return outcome;
  });
  if (mode.isWhole) await markSuccess(run, mode);
  if (!mode.keepsNoHistory) return value;
  await target.remove(paths.RESULT_FILE);
  for (const folder of [paths.LOCK_FOLDER, paths.RUN_FOLDER, paths.STATE_FOLDER])
    await removeEmptyFolder(target, folder);
  return value;
}

const ownerOf = ({ command, inputs }: Mode): Owner => ({ command, inputs: checksumOf(inputs) });

/** The run's work is done whether or not this succeeds. */
async function noteOutcome(run: Run, kinds: Kinds): Promise<void> {
  await kinds.afterRun(run).catch((error: unknown) => {
    if (!(error instanceof NodebootError)) throw error;
    run.reporter.warn(`The next run notes this node's data and mounts. ${error.message}`, 'RETRYING');
  });
}

async function openSession(given: Run, kinds: Kinds, mode: Mode): Promise<Session> {
  // Probes of this machine explain nothing if it is not the node.
  const outer = mode.filesOnly || mode.isPreview ? { ...given, explain: undefined } : given;
  const files = outer.host.target;
  const host = hostInMode(outer.host, mode);
  const run = { ...outer, host, author: { command: mode.command, ...outer.author } };
  const owner = ownerOf(mode);
  let unfinished = await readUnfinished(files, kinds);
  const isInUse = unfinished !== undefined && (await isReliedOn(run, kinds, unfinished));

  const comparePlan: Session['compare'] = async (all) => {
    const loaded = await loadKinds(kinds, all);
    const selected = select(all, loaded, mode);
    const guards = await kinds.guardsFor(selected, run);
    for (const [name, kind] of await loadKinds(kinds, guards)) loaded.set(name, kind);
    const resources = [...selected, ...guards];
    const resumes = unfinished && !isInUse && mayFinish(unfinished, owner, mode, resources);
    return run.timed('compare', () => compare(run, resources, loaded, resumes ? unfinished : undefined));
  };

  const applyPlan: Session['apply'] = async (plan) => {
    // All is compared before anything changes, so a refusal leaves the host untouched.
    requireApplicable(plan);
    for (const { manual } of plan.changes) if (manual) run.reporter.warn(manual, 'MANUAL_STEP');
    if (mode.dryRun) return describe(run, plan);
    if (unfinished && !isInUse && !plan.resumed && needsJournal(plan)) throw runUnfinished(unfinished);
    return enclosed(run, plan.kinds.values(), plan, () => transact(plan));
  };

  const transact: Session['apply'] = async (plan) => {
    if (unfinished && isInUse && (needsJournal(plan) || mayFinish(unfinished, owner, mode, plan.resources))) {
      run.reporter.step('Keeping the work of a run that was interrupted, which is in use');
      await beginTransaction(run, {}, unfinished).commit();
      unfinished = undefined;
    }

    if (plan.resumed) {
      run.reporter.step('Resuming a run that was interrupted');
      unfinished = undefined;
    }
    const resumed = plan.resumed && (await acceptLaterEdits(files, plan.resumed));
    const keepsGeneration = !mode.keepsNoHistory && !mode.isFinal;
    const header = {
      owner,
      resources: toVerify(plan),
      keepsGeneration,
      hasStages: mode.hasStages,
      isUpkeep: mode.isUpkeep,
    };
    const previous = keepsGeneration ? previousOf(plan) : [];
    // No journal covers these changes, so what takes them back is saved before they are made.
    if (previous.length > 0) await keep(files, header, { files: [], resources: previous });
    const transaction = beginTransaction(run, header, resumed);
    const done = new Map<string, Change[]>();
    const report = (): void => recordChanges(run, listed(plan.resources, done));
    try {
      await run.timed('apply', () =>
        apply(run, plan, transaction, { done, keepsRecords: !unfinished, phases: mode.phases }),
      );
      await transaction.commit();
    } catch (failure) {
      const cause = (await run.explain?.(failure)) ?? failure;
      const journal = transaction.journal();
      const error = journal ? await undoAfter(cause, run, kinds, journal) : cause;
      if (!journal || hasCode(error, 'UNDO_FAILED')) report();
      throw error;
    }
    report();
    return plan.view.outputs;
  };

  return {
    ...outer,
    mode,
    unfinished: () => unfinished,
    compare: comparePlan,
    apply: applyPlan,
    converge: async (resources) => applyPlan(await comparePlan(resources)),
    prepare: (resources) => applyAside(run, kinds, mode, resources),
    perform: (actions) => perform(run, mode, actions),
  };
}

/** With no journal and no lock of the host: for resources that nothing uses yet, and for the cluster's objects. */
export async function applyAside(run: Run, kinds: Kinds, mode: Mode, resources: Resource[]): Promise<Outputs> {
  const loaded = await loadKinds(kinds, resources);
  const plan = await compare(run, select(resources, loaded, mode), loaded);
  requireApplicable(plan);
  if (mode.dryRun) return describe(run, plan).then(() => plan.view.outputs);
  const options = { done: new Map<string, Change[]>(), keepsRecords: false, phases: mode.phases };
  await enclosed(run, loaded.values(), plan, () => apply(run, plan, beginTransaction(run, {}, undefined), options));
  recordChanges(run, listed(plan.resources, options.done));
  return plan.view.outputs;
}

/** The resources that change, and the proofs that they work. */
function toVerify({ resources, kinds, view, resumed }: Plan): string[] {
  const changes = (id: string): boolean => view.changesOf(id).some(({ entries, hidden }) => entries && !hidden);
  const own = resources.filter(({ id, kind }) => changes(id) || !kinds.get(kind)?.compare).map(({ id }) => id);
  return [...new Set([...(resumed?.resources ?? []), ...own])];
}

/** A change of nodeboot's records alone is nothing to go back from. */
function previousOf({ resources, view }: Plan): Resource[] {
  const changes = resources.flatMap(({ id }) => view.changesOf(id)).filter(({ previous }) => previous);
  return changes.some(({ hidden }) => !hidden) ? changes.map(({ previous }) => previous!) : [];
}

async function describe(run: Run, plan: Plan): Promise<Outputs> {
  const changes = plan.changes.filter(({ manual }) => !manual);
  recordChanges(run, changes);
  run.result.diff = (run.result.diff ?? '') + (await import('./describe.ts')).describeChanges(changes);
  return new Map();
}

export async function markSuccess({ host: { target } }: Run, { successFile, spentFiles = [] }: Mode): Promise<void> {
  for (const path of spentFiles) await target.remove(path);
  if (!successFile || (await target.stat(successFile))) return;
  await target.makeFolder(dirname(successFile), 0o755);
  await target.write(successFile, 'success\n', 0o644);
}
