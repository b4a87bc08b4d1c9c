import type { Kind, Resource } from '../engine/resource.ts';

/** For a reset: a folder, whose path is the id, that is renamed and not deleted. */
export interface SetAside extends Resource {
  keptAt: string;
}

export const kind: Kind<SetAside> = {
  scope: 'file',
  async remove({ id: path, keptAt }: SetAside, { host: { target } }) {
    const perform = (): Promise<void> => target.rename(path, keptAt);
    return (await target.lstat(path)) ? [{ action: 'set-aside', target: keptAt, perform }] : [];
  },
};
