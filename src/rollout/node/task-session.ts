import { plainMode } from '../../config/mode.ts';
import { type Result, type Run, runCommand } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { withExplainingEngine } from '../../health/explaining-engine.ts';
import { type Subject, readSubject } from '../../health/subject.observe.ts';
import type { Rollout } from '../record.ts';

/** Runs one step of a task as a command of its own. Its journal is the rollout's, so the same update finishes it. */
export function withTaskSession(
  outer: Run,
  { id, pace, task }: Rollout,
  work: (session: Session, subject: Subject) => Promise<unknown>,
): Promise<Result> {
  return runCommand(outer, pace.timeoutMs, (run) =>
    withExplainingEngine(run, plainMode('rollout', [id], { isFinal: !!task?.rotate }), async (session) => {
      await work(session, await readSubject(session.host.target));
    }),
  );
}
