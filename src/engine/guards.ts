import type { Run } from './run.ts';
import { NodebootError } from '../support/errors.ts';
import type { Kinds, Resource } from './resource.ts';

/** The kinds, and what the engine does with them for every command. */
export interface GuardedKinds extends Kinds {
  /** The resources that a plan gets besides its own, whatever its phases. They refuse what is unsafe. */
  guardsFor?(resources: Resource[], run: Run): Promise<Resource[]>;
  /** Notes what a run that succeeded has left on this host. Nothing takes that back. */
  afterRun?(run: Run): Promise<void>;
}

/** The run's work is done whether or not this succeeds. */
export async function noteOutcome(run: Run, kinds: GuardedKinds): Promise<void> {
  await kinds.afterRun?.(run).catch((error: unknown) => {
    if (!(error instanceof NodebootError)) throw error;
    run.reporter.warn(`The next run notes this node's data and mounts. ${error.message}`);
  });
}
