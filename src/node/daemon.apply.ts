import type { Action } from '../engine/actions.ts';
import type { Run } from '../engine/run.ts';
import { findDaemon, findDaemonUnit } from './daemon.observe.ts';

const NAME = 'nodeboot';

/** What makes the daemon run, now and after each boot. One that runs already is left to whoever started it. */
export async function startOfDaemon({ host, reporter, ownCommand }: Run): Promise<Action[]> {
  if (await findDaemon(host)) return [];
  const initSystem = await host.initSystem();
  const { present, command, file } = await findDaemonUnit(host.target, await ownCommand?.());
  if (initSystem?.kind !== 'systemd' || !command) {
    const why = command ? 'systemd is not running' : `${present?.path ?? 'no program on the PATH'} does not start it`;
    reporter.warn(`This node needs its daemon, and ${why}. Start 'nodeboot daemon' as a service.`, 'MANUAL_STEP');
    return [];
  }
  const { exists, enabled, active } = await initSystem.status(NAME);
  const isNew = file && file.content !== present?.content;
  const write = async (): Promise<void> => {
    await host.target.write(file!.path, file!.content, 0o644);
    // A reload is slow, and systemd reads a unit that is new to it by itself.
    if (exists || !(await initSystem.status(NAME)).exists) await initSystem.reload();
  };
  return [
    ...(isNew ? [{ action: 'write', target: file.path, perform: write }] : []),
    ...(active ? [] : [{ action: 'start', target: NAME, perform: () => initSystem.restart(NAME) }]),
    ...(enabled ? [] : [{ action: 'enable', target: NAME, perform: () => initSystem.enable(NAME) }]),
  ];
}
