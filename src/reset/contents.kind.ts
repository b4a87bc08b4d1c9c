import * as z from 'zod/mini';
import { removeEmptyFolder } from '../engine/files.ts';
import type { Kind, Resource } from '../engine/resource.ts';
import { allowCode } from '../support/errors.ts';

/** What is in a folder. The folder itself may be a link or a mount point, and is then never removed. */
export interface Contents extends Resource {
  /** For a reset: a pattern for the names that go. Without one, all go but the file of the kubelet's package. */
  names?: string;
  /** For a reset: one change stands for all of them, and the folder goes too if that leaves it empty. */
  asOne?: boolean;
}

/** What a kubelet makes in its folder. An undo removes those of them that are new, and nothing of anybody else's. */
const MADE_BY_KUBELET =
  /^(pki|pods|plugins|plugins_registry|pod-resources|device-plugins|checkpoints|image_manager|\w+_state)$/;

export const kind: Kind<Contents> = {
  scope: 'file',
  async compare({ id: path }, { host }) {
    const entry = { kind: 'contents', target: path, names: await host.target.list(path) };
    return [{ action: 'guard', target: path, hidden: true, entries: [entry] }];
  },

  async remove({ id: path, names = '^(?!\\.kubelet-keep$)', asOne }: Contents, { host: { target } }) {
    const doomed = (await target.list(path)).flatMap((name) => (name.match(names) ? `${path}/${name}` : []));
    const each = doomed.map((item) => ({ action: 'remove', target: item, perform: () => target.removeTree(item) }));
    if (!asOne) return each;
    const perform = async (): Promise<void> => {
      for (const item of doomed) await target.removeTree(item);
      await removeEmptyFolder(target, path);
    };
    return [{ action: 'remove', target: path, perform, hidden: doomed.length === 0 }];
  },

  entrySchema: () => z.object({ names: z.array(z.string()) }),
  undo: ({ target: folder, names }, { host: { target } }) => ({
    async clear() {
      for (const name of await target.list(folder)) {
        if ((names as string[]).includes(name) || !MADE_BY_KUBELET.test(name)) continue;
        // A pod's volume is for `nodeboot reset` to unmount, once the pod has been stopped.
        await target.removeTree(`${folder}/${name}`).catch(allowCode('MOUNT_BUSY'));
      }
    },
  }),
};
