import * as z from 'zod/mini';
import type { Kind, Resource } from '../../engine/resource.ts';
import { requireInitSystem } from '../../host/init-system.ts';

/**
 * A checkpoint of the kubelet's CPU or memory manager, whose path is its id. A kubelet with other settings refuses to
 * start on it, so it is set aside. The kubelet's service needs this resource, and the node has been drained.
 */
export type Checkpoint = Resource;

const asideOf = (path: string): string => `${path}.before`;

export const kind: Kind<Checkpoint> = {
  scope: 'host',
  async compare({ id: target }, view) {
    // After a killed run, the file may be the new kubelet's.
    const isDone = view.entry('checkpoint', target) && (await view.host.target.stat(asideOf(target)));
    const found = !isDone && (await view.host.target.stat(target));
    return found ? [{ action: 'set-aside', target, entries: [] }] : [];
  },
  async apply({ id: path }, _, step) {
    // A kubelet that runs would write it again.
    await (await requireInitSystem(step.host)).stop('kubelet');
    await step.host.target.remove(asideOf(path));
    await step.record({ kind: 'checkpoint', target: path });
    await step.host.target.rename(path, asideOf(path));
  },
  entrySchema: () => z.object({}),
  undo: ({ target: path }, { host: { target } }) => ({
    restore: async () => (await target.stat(asideOf(path))) && target.rename(asideOf(path), path),
  }),
};
