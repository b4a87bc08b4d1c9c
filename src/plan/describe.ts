import { createTwoFilesPatch } from 'diff';
import { maskSecrets } from '../support/secrets.ts';
import type { Change } from './changes.ts';

/** The changes as a unified diff, with a comment line for each one that has no text to show. */
export const describeChanges = (changes: Change[]): string => maskSecrets(changes.map(describe).join(''));

function describe(change: Change): string {
  const { action, target } = change;
  if (action === 'link') return `# link ${target} to ${change.to}\n`;
  if (action === 'sysctl') return `# set ${target}=${change.value}\n`;
  if (action !== 'write') return `# ${action} ${target}\n`;

  const { before, content, mode, secret } = change;
  if (secret) return `# write ${target} (mode 0${mode.toString(8)}; secret, not shown)\n`;
  if (before === content) return `# set the mode of ${target} to 0${mode.toString(8)}\n`;
  const patch = createTwoFilesPatch(before === undefined ? '/dev/null' : target, target, before ?? '', content);
  return patch.slice(patch.indexOf('---'));
}
