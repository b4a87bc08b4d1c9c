import type { Exec } from './exec.ts';
import type { Files } from './files.ts';
import { type InitSystem, LOG_LINES, runServiceCommand } from './init-system.ts';
import { linesSince, startMark } from './log-file.ts';
import type { SystemInfo } from './system.ts';

const HINT = "See 'rc-status' and the service's log in /var/log.";

// The mark goes between the old process's last line and the new one's first. One shell does all three steps, so that
// the service is not left stopped when nodeboot is killed.
const RESTART = `rc-service --nodeps "$1" stop || exit
[ ! -e "$2" ] || echo "$3" >> "$2"
exec rc-service "$1" start`;

export function createOpenRc(exec: Exec, files: Files, system: SystemInfo): InitSystem {
  const run = async (program: string, ...args: string[]): Promise<void> =>
    void (await runServiceCommand(exec, program, args, HINT));
  const exists = async (path: string): Promise<boolean> => (await files.lstat(path)) !== undefined;
  return {
    kind: 'openrc',
    async status(service) {
      const active = await exists(`/run/openrc/started/${service}`);
      // Under supervise-daemon the PID file names the supervisor, and the service's own PID is kept as an option.
      const recorded =
        (await files.read(`/run/openrc/options/${service}/child_pid`)) ?? (await files.read(`/run/${service}.pid`));
      const pid = active ? Number(recorded) || undefined : undefined;
      return {
        exists: await exists(`/etc/init.d/${service}`),
        active,
        enabled: await exists(`/etc/runlevels/default/${service}`),
        masked: false,
        pid: pid && (await system.process(pid)) ? pid : undefined,
        busy: await exists(`/run/openrc/starting/${service}`),
        runId: String(pid ?? ''),
        needsReload: false,
      };
    },
    // OpenRC reads a service's files each time that it starts it.
    reload: () => Promise.resolve(),
    enable: (service) => run('rc-update', 'add', service, 'default'),
    disable: (service) => run('rc-update', 'del', service, 'default'),
    async restart(service) {
      const args = ['-c', RESTART, 'sh', service, logOf(service), startMark(Date.now())];
      await runServiceCommand(exec, 'sh', args, HINT, `rc-service ${service} restart`);
    },
    stop: (service) => run('rc-service', service, 'stop'),
    reboot: () => run('reboot'),
    async log(service, since) {
      const { stdout } = await exec.run('tail', ['-n', String(LOG_LINES), logOf(service)]);
      const file = stdout ? await files.stat(logOf(service)) : undefined;
      return file ? linesSince(stdout.split('\n').filter(Boolean), since, file.modifiedAt) : [];
    },
  };
}

const logOf = (service: string): string => `/var/log/${service}/${service}.log`;
