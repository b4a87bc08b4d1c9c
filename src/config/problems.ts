import { NodebootError } from '../support/errors.ts';

const MAX_SHOWN = 20;

/** Each problem begins with its place: `FILE:LINE: `, or the option's name. */
export function invalidConfig(
  problems: string[],
  hint = "Fix that, and check it with 'nodeboot config validate'.",
): NodebootError {
  const more = problems.length > MAX_SHOWN ? [`and ${problems.length - MAX_SHOWN} more`] : [];
  return new NodebootError('CONFIG_INVALID', [...problems.slice(0, MAX_SHOWN), ...more].join('\n'), hint);
}
