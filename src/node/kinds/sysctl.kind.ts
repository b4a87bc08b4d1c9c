import * as z from 'zod/mini';
import type { Kind, Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';

/** A kernel setting as it is now, whose id is its key. It needs the modules that may provide it. */
export interface Sysctl extends Resource {
  value: string;
}

const pathOf = (key: string): string => `/proc/sys/${key.replaceAll('.', '/')}`;

const read = async ({ host }: Run, key: string): Promise<string | undefined> =>
  (await host.files.read(pathOf(key)))?.trim();

/** Says whether it had another value. A setting whose module did not load has none. */
async function set(run: Run, key: string, value: string): Promise<boolean> {
  const differs = ![undefined, value].includes(await read(run, key));
  if (differs) await run.host.files.overwrite(pathOf(key), `${value}\n`);
  return differs;
}

export const kind: Kind<Sysctl> = {
  scope: 'host',
  async compare({ id: key, value, needs = [] }, view) {
    const current = await read(view, key);
    if (current === undefined ? needs.flatMap(view.changesOf).length === 0 : current === value) return [];
    const entries = current === undefined ? [] : [{ kind: 'sysctl', target: key, value: current }];
    return [{ action: 'sysctl', target: key, note: `to ${value}`, entries }];
  },
  apply: async ({ id: key, value }, changes, step) => ((await set(step, key, value)) ? changes : []),
  entrySchema: () => z.object({ value: z.string() }),
  undo: ({ target, value }, run) => ({ restore: () => set(run, target, value as string) }),
};
