// Advice in the words of the runtime that a socket belongs to, and of this host's init system.
import type { Host } from '../host/host.ts';

interface KnownRuntime {
  /** Matches its socket, and the name that it gives itself. */
  pattern: RegExp;
  name: string;
  program: string;
  service: string;
  setDriver(driver: string): string;
}

export const KNOWN_RUNTIMES: KnownRuntime[] = [
  {
    pattern: /containerd/,
    name: 'containerd',
    program: 'containerd',
    service: 'containerd',
    setDriver: (driver) =>
      `Set SystemdCgroup = ${driver === 'systemd'} in the runc options of containerd's config; 'containerd config dump' shows whether it took effect.`,
  },
  {
    pattern: /cri-?o/,
    name: 'CRI-O',
    program: 'crio',
    service: 'crio',
    setDriver: (driver) =>
      `Set cgroup_manager = "${driver}"${driver === 'systemd' ? '' : ' and conmon_cgroup = "pod"'} under [crio.runtime] in /etc/crio/crio.conf.d, and restart CRI-O.`,
  },
  {
    pattern: /docker/,
    name: 'cri-dockerd',
    program: 'cri-dockerd',
    service: 'cri-docker',
    setDriver: (driver) =>
      `Add "native.cgroupdriver=${driver}" to exec-opts in /etc/docker/daemon.json, and restart Docker.`,
  },
];

/** `clues` are a runtime's name or socket, the surest first. */
export const identifyRuntime = (...clues: string[]): KnownRuntime | undefined =>
  clues.map((clue) => KNOWN_RUNTIMES.find(({ pattern }) => pattern.test(clue))).find(Boolean);

export async function startHint(host: Host, runtime: KnownRuntime | undefined): Promise<string> {
  if (!runtime) return 'Start the runtime, and look at its log.';
  const log = (await isOpenRc(host)) ? 'in /var/log' : `with 'journalctl -u ${runtime.service}'`;
  return `Start ${runtime.name}, and look at its log ${log}.`;
}

/** In quotes. */
export const restartCommand = async (host: Host, service: string): Promise<string> =>
  (await isOpenRc(host)) ? `'rc-service ${service} restart'` : `'systemctl restart ${service}'`;

export const driverHint = (runtime: KnownRuntime | undefined, driver: string): string =>
  runtime?.setDriver(driver) ?? `Set the runtime's cgroup driver to ${driver}.`;

export const isOpenRc = async (host: Host): Promise<boolean> => (await host.initSystem())?.kind === 'openrc';
