import type { Kind, Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { requireInitSystem } from '../../host/init-system.ts';

/** systemd has read these files. */
export interface UnitReload extends Resource {
  units: string[];
}

const reload = async ({ host }: Run): Promise<void> => (await requireInitSystem(host)).reload();

export const kind: Kind<UnitReload> = {
  scope: 'host',
  async compare({ units }, view) {
    const isStale = units.some((path) => view.planned(path) ?? view.entry('file', path));
    const applies = isStale && (await view.host.initSystem())?.kind === 'systemd';
    return applies ? [{ action: 'reload', target: 'systemd' }] : [];
  },
  apply: (_, __, step) => step.timed('reload', () => reload(step)),
  remove: async (_, run) =>
    (await run.host.initSystem())?.kind === 'systemd'
      ? [{ action: 'reload', target: 'systemd', perform: () => reload(run) }]
      : [],
};
