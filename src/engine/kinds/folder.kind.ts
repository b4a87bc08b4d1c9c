import * as z from 'zod/mini';
import { missingFolders, removeEmptyFolder } from '../files.ts';
import type { FileChange, Kind, Resource } from '../resource.ts';

/** A folder that a program on the running host needs. One that exists keeps its mode. */
export interface Folder extends Resource {
  mode: number;
}

export const kind: Kind<Folder, FileChange> = {
  scope: 'host',
  async compare({ id: path, mode }, { host }) {
    const entries = await missingFolders(host.target, path);
    return entries.length > 0 ? [{ action: 'make-folder', target: path, mode, entries }] : [];
  },
  entrySchema: () => z.object({}),
  undo: ({ target }, { host }) => ({ prune: () => removeEmptyFolder(host.target, target) }),
};
