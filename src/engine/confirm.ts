import type { Context } from './run.ts';
import { NodebootError } from '../support/errors.ts';

export type Confirm = (question: string) => Promise<boolean>;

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

/** For the run after a question: it does not print the warnings of the dry run before that again. Its result has them. */
export function withoutRepeating(context: Context, warnings: string[]): Context {
  const { reporter } = context;
  return {
    ...context,
    reporter: {
      step: (message) => reporter.step(message),
      debug: (message) => reporter.debug(message),
      phase: (name) => reporter.phase?.(name),
      progress: (what, done, total) => reporter.progress?.(what, done, total),
      warn: (message) => (warnings.includes(message) ? undefined : reporter.warn(message)),
    },
  };
}
