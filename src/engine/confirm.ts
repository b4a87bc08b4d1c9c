import { NodebootError } from '../support/errors.ts';
import type { Mode } from './mode.ts';
import type { Context, Result } from './run.ts';

export type Confirm = (question: string) => Promise<boolean>;

interface Consent<R> {
  confirm: Confirm | undefined;
  /** Nobody is asked, and no dry run comes first. */
  assumeYes: boolean | undefined;
  /** Such as "The restore". */
  what: string;
  /** For a dry run that has found changes. Undefined if they need no consent. */
  question(planned: R): string | undefined;
}

/**
 * Makes a dry run, asks the user, then makes the real run, which does not print the dry run's warnings again. The time
 * to think is thus no part of a deadline, and holds no lock. If the mode is a dry run, there is only that one.
 *
 * `attempt` is the whole command, with its `runCommand`. For the real run it is also given the dry run's result.
 */
export async function planAskApply<R extends Result>(
  context: Context,
  mode: Mode,
  consent: Consent<R>,
  attempt: (context: Context, mode: Mode, planned?: R) => Promise<R>,
): Promise<R> {
  if (mode.dryRun || consent.assumeYes) return attempt(context, mode);
  const planned = await attempt(context, { ...mode, dryRun: true });
  const question = planned.changed && consent.question(planned);
  if (question) await requireConsent(consent.confirm, question, consent.what, '--yes');
  return attempt({ ...context, shownWarnings: planned.warnings }, mode, planned);
}

/** `what` is such as "The reset", and `option` spares the question. */
export async function requireConsent(
  confirm: Confirm | undefined,
  question: string,
  what: string,
  option: string,
): Promise<void> {
  if (await confirm?.(question)) return;
  throw new NodebootError(
    'USAGE',
    `${what} was not confirmed, and nothing was changed`,
    `Answer "y", or pass ${option}.`,
  );
}
