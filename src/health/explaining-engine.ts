import type { Mode } from '../engine/mode.ts';
import type { Run } from '../engine/run.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { NodebootError } from '../support/errors.ts';

/** As `withEngine`, but a failure to come up or to reach the cluster is traced to its cause by the probes of `status`. */
export function withExplainingEngine<T>(run: Run, mode: Mode, work: (session: Session) => Promise<T>): Promise<T> {
  let isExplained = false;
  const explain = async (error: unknown): Promise<unknown> => {
    if (isExplained || !(error instanceof NodebootError) || ![4, 5, 6].includes(error.exitCode)) return error;
    isExplained = true;
    // Whatever goes wrong in the search, the error itself must still be told.
    return (await import('./explain.ts')).explainFailure(run, error).catch(() => error);
  };
  return withEngine({ ...run, explain }, RESOURCE_KINDS, mode, (session) =>
    work(session).catch(async (error: unknown) => Promise.reject(((await session.explain?.(error)) ?? error) as Error)),
  );
}
