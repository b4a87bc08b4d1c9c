import type { Kind, Resource } from '../engine/resource.ts';

/** For a reset: a folder that gets another name, where it would otherwise be deleted. */
export interface SetAside extends Resource {
  path: string;
  keptAt: string;
}

export const kind: Kind<SetAside> = {
  scope: 'file',
  async remove(resource, { host: { target } }) {
    const { path, keptAt } = resource as SetAside;
    const perform = (): Promise<void> => target.rename(path, keptAt);
    return (await target.lstat(path)) ? [{ action: 'set-aside', target: keptAt, perform }] : [];
  },
};
