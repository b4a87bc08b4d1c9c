import { timedOut } from '../support/waiting.ts';
import { type Mode, type Scope, isInMode } from './mode.ts';
import { type Run, recordChanges } from './run.ts';

/** A change that no journal covers, so nothing undoes it. A run that stops part-way is finished by the next. */
export interface Action<T = unknown> {
  action: string;
  target: string;
  /** No result lists it. */
  hidden?: boolean;
  /** As a resource's phase, except that an action without one is part of every run. */
  phase?: string | string[];
  /** A run that keeps to files leaves out the scopes `host` and `cluster`. */
  scope?: Scope;
  /** It is done even after an interrupt, as the removal of temporary files must be. */
  isCleanup?: boolean;
  /** For an action whose steps list themselves as they are done: the steps that a dry run lists in its place. */
  steps?: Pick<Action, 'action' | 'target'>[];
  /** Gives false if it has left everything as it was. The result then does not list it. */
  perform(): Promise<T>;
}

/**
 * Does in order the actions that the mode keeps, even past the run's deadline, and lists them in the result. A dry run
 * only lists them. Gives what each action gave, or undefined where it was not done.
 *
 * It needs neither root nor a lock. A command that has a session calls `session.perform`.
 *
 * @example const [archive] = await perform(run, mode, [{ action: 'write', target: path, perform: writeArchive }]);
 */
export async function perform<T>(run: Run, mode: Partial<Mode>, actions: Action<T>[]): Promise<(T | undefined)[]> {
  const outputs: (T | undefined)[] = actions.map(() => undefined);
  for (const [index, action] of actions.entries()) {
    if (!isInMode(mode, action)) continue;
    if (!action.isCleanup && !timedOut(run.signal)) run.signal.throwIfAborted();
    run.reporter.debug(`${action.action} ${action.target}`);
    if (!mode.dryRun) outputs[index] = await action.perform();
    else if (action.steps) recordChanges(run, action.steps);
    if (outputs[index] !== false && !action.hidden && !action.steps) recordChanges(run, [action]);
  }
  return outputs;
}
