import { planWrite } from '../files.ts';
import type { FileChange, Kind, Resource } from '../resource.ts';

/** A public file that starts as a copy of another, which this run may be about to make. One that exists stays. */
export interface FileCopy extends Resource {
  source: string;
}

export const kind: Kind<FileCopy, FileChange> = {
  scope: 'file',
  async compare({ id: path, source }, view) {
    const has = async (file: string): Promise<unknown> => view.planned(file) ?? view.read(file);
    return (await has(source)) && !(await has(path)) ? [await planWrite(view.host.target, path, 0o644)] : [];
  },
  apply: async ({ source }, [change], step) => step.write(change!, (await step.read(source)) ?? ''),
};
