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
