import { readdirSync, statSync } from 'node:fs';
import { errnoOf } from '../support/errors.ts';

/**
 * Text that changes when a file does, or a file directly in a folder. The change time is left out, so a file that an
 * undo has put back has its old signature.
 */
export function signatureOf(path: string, isEntry = false): string {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return '';
    if (!stats.isDirectory() || isEntry) return `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.mode}`;
    const names = readdirSync(path).filter((name) => !name.startsWith('.'));
    return names.map((name) => `${name} ${signatureOf(`${path}/${name}`, true)}`).join('/');
  } catch (error) {
    return errnoOf(error) ?? 'unreadable';
  }
}
