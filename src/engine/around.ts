import type { Applying, Kind } from './resource.ts';
import type { Run } from './run.ts';

/** The view of a plan that has not been compared. */
export const NO_CHANGES: Applying['view'] = { changesOf: () => [], planned: () => undefined };

/** Runs `work` within what these kinds put around a plan, each once. */
export function enclosed<T>(
  run: Run,
  kinds: Iterable<Kind | undefined>,
  plan: Applying,
  work: () => Promise<T>,
): Promise<T> {
  const all = new Set([...kinds].flatMap((kind) => kind?.around ?? []));
  return [...all].reduce((inner, around) => () => around(run, plan, inner), work)();
}
