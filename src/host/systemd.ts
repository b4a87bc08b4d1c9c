import { setImmediate } from 'node:timers/promises';
import type { Exec } from './exec.ts';
import { type InitSystem, LOG_LINES, runServiceCommand } from './init-system.ts';

const PROPERTIES =
  'LoadState,ActiveState,UnitFileState,MainPID,Job,ExecMainStartTimestampMonotonic,NeedDaemonReload,NRestarts';

export function createSystemd(exec: Exec): InitSystem {
  const systemctl = (...args: string[]): Promise<string> =>
    runServiceCommand(exec, 'systemctl', args, "See 'systemctl status' and 'journalctl -xe'.");
  // Starting a process is slow, so the units that are asked about at one moment share one.
  let batch: { units: string[]; shown: Promise<string> } | undefined;
  const showBatch = async (units: string[]): Promise<string> => {
    await setImmediate();
    batch = undefined;
    return systemctl('show', ...units, `--property=${PROPERTIES}`);
  };
  const show = async (unit: string): Promise<string> => {
    const units = batch?.units ?? [];
    const index = units.push(unit) - 1;
    batch ??= { units, shown: showBatch(units) };
    return (await batch.shown).split('\n\n')[index] ?? '';
  };
  return {
    kind: 'systemd',
    async status(service) {
      const shown = await show(`${service}.service`);
      const get = (name: string): string => new RegExp(`^${name}=(.*)$`, 'm').exec(shown)?.[1] ?? '';
      return {
        exists: get('LoadState') !== 'not-found',
        active: ['active', 'activating', 'reloading'].includes(get('ActiveState')),
        enabled: ['enabled', 'static', 'generated'].includes(get('UnitFileState')),
        masked: get('LoadState') === 'masked',
        pid: Number(get('MainPID')) || undefined,
        busy: Number.parseInt(get('Job')) > 0,
        runId: get('ExecMainStartTimestampMonotonic'),
        needsReload: get('NeedDaemonReload') === 'yes',
        restarts: Number(get('NRestarts')),
      };
    },
    reload: async () => void (await systemctl('daemon-reload')),
    enable: async (service) => void (await systemctl('enable', '--no-reload', `${service}.service`)),
    disable: async (service) => void (await systemctl('disable', '--no-reload', `${service}.service`)),
    restart: async (service) => void (await systemctl('restart', '--no-block', `${service}.service`)),
    async stop(service) {
      await systemctl('stop', `${service}.service`);
      // This fails when the unit has been unloaded, which leaves nothing to clear.
      await exec.run('systemctl', ['reset-failed', `${service}.service`]);
    },
    reboot: async () => void (await systemctl('reboot')),
    async log(service, since) {
      const args = [`--unit=${service}.service`, `--since=@${(since / 1000).toFixed(3)}`, `--lines=${LOG_LINES}`];
      const { stdout } = await exec.run('journalctl', [...args, '--output=cat', '--all', '--no-pager', '--quiet']);
      return withoutPredecessor(stdout.split('\n').filter(Boolean));
    },
  };
}

/** A process goes on logging until the restart that replaces it has stopped it. */
function withoutPredecessor(lines: string[]): string[] {
  const firstJobLine = lines.find((line) => /^(Start|Stopp)(ing|ed) /.test(line));
  if (!firstJobLine?.startsWith('Stopping ')) return lines;
  return lines.slice(lines.findIndex((line) => line.startsWith('Stopped ')) + 1);
}
