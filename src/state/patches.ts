import * as z from 'zod/mini';
import { type Format, readStored } from '../engine/stored.ts';
import type { Files } from '../host/files.ts';
import { PATCHES_FILE } from '../support/paths.ts';

const FORMAT: Format = {
  version: 1,
  schema: () => z.object({ version: z.literal(1), files: z.array(z.tuple([z.string(), z.string()])) }),
  hint: 'Remove it, and run the command again with --patches.',
};

/** The path and text of each patch that the node last used, if those came from this folder. */
export async function readPatchCopies(files: Files, folder: string): Promise<[path: string, text: string][]> {
  const stored = await readStored<{ files: [string, string][] }>(files, PATCHES_FILE, FORMAT);
  return stored?.files.filter(([path]) => path.startsWith(folder.replace(/\/*$/, '/'))) ?? [];
}
