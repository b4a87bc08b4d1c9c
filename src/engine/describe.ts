import { createTwoFilesPatch } from 'diff';
import { maskSettings } from '../support/redaction.ts';
import { maskSecrets } from '../support/secrets.ts';
import type { Change } from './resource.ts';

/** The changes as a unified diff, with a comment line for each one that has no text to show. */
export const describeChanges = (changes: Change[], contextLines = 4): string =>
  maskSecrets(changes.map((change) => describe(change, contextLines)).join(''));

function describe({ action, target, diff, note }: Change, context: number): string {
  // Before the diff is made, whose context may begin between a variable's name and its value.
  const [before, after = ''] = [diff?.before, diff?.after].map((text) => text && maskSettings(text));
  if (!diff || before === after) return `# ${action} ${target}${note ? ` ${note}` : ''}\n`;
  const { name = target } = diff;
  const patch = createTwoFilesPatch(
    before === undefined ? '/dev/null' : name,
    name,
    before ?? '',
    after,
    undefined,
    undefined,
    { context },
  );
  return patch.slice(patch.indexOf('---'));
}
