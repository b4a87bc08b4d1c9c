import * as z from 'zod/mini';
import type { Kind } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import { runServiceCommand } from '../../host/init-system.ts';
import { CRIO_DROP_IN } from './places.ts';

const NAME = 'crio';

/** A CRI-O that runs has read the mirrors as they are now. It reads CAs and logins at each pull. */
export const kind: Kind = {
  scope: 'host',
  async compare(_, view) {
    if (!(view.planned(CRIO_DROP_IN) ?? view.entry(NAME, NAME)) || !(await isRunning(view))) return [];
    return [{ action: 'reload', target: NAME, entries: [{ kind: NAME, target: NAME }] }];
  },
  apply: (_, __, step) => reload(step),
  remove: async (_, run) =>
    (await isRunning(run)) ? [{ action: 'reload', target: NAME, perform: () => reload(run) }] : [],
  entrySchema: () => z.object({}),
  undo: (_, run) => ({ start: async () => (await isRunning(run)) && reload(run) }),
};

const isRunning = async ({ host }: Run): Promise<boolean> => !!(await (await host.initSystem())?.status(NAME))?.pid;

/** OpenRC's service has no reload. CRI-O's containers outlive a restart. */
async function reload({ host }: Run): Promise<void> {
  const isSystemd = (await host.initSystem())?.kind === 'systemd';
  const [program, ...args] = isSystemd ? ['systemctl', 'reload', NAME] : ['rc-service', '--nodeps', NAME, 'restart'];
  await runServiceCommand(host.exec, program, args, "Look at CRI-O's log.");
}
