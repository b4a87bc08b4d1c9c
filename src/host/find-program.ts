import { USUAL_FOLDERS } from './exec.ts';
import type { Files } from './files.ts';

/** For a root other than this process's, where PATH means nothing. */
export async function findProgram(files: Files, program: string): Promise<string | undefined> {
  for (const folder of USUAL_FOLDERS) {
    const found = await files.stat(`${folder}/${program}`);
    if (found?.type === 'file' && found.mode & 0o111) return `${folder}/${program}`;
  }
  return undefined;
}
