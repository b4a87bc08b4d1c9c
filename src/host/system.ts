import os from 'node:os';
import { allow, errnoOf } from '../support/errors.ts';
import type { Files } from './files.ts';

export interface NetworkAddress {
  interface: string;
  address: string;
}

/** What a kubelet reports of its machine, by which a Node can be told to be this host's. */
export interface MachineIdentity {
  machineId?: string;
  systemUuid?: string;
  bootId?: string;
}

export interface ProcessInfo {
  args: string[];
  /** The real path of the program, followed by " (deleted)" once that file has been replaced. */
  executable: string | undefined;
  /** By the wall clock, to within 20 ms. */
  startedAt: number;
  /** Clock ticks after boot. With the process ID, it names one process for the whole boot. */
  startTicks: number;
  /** By SIGSTOP or a debugger. */
  isStopped: boolean;
}

export interface SystemInfo {
  readonly pid: number;
  hostname(): string;
  kernelRelease(): string;
  /** By Go's name for it, such as amd64. */
  architecture(): string;
  isRoot(): boolean;
  /** The machine's processors, as the kubelet counts them. */
  cpuCount(): Promise<number>;
  /** How many of them this process may use. */
  parallelism(): number;
  memory(): Promise<{ totalBytes: number; swapBytes: number; availableBytes: number }>;
  /** For a support bundle: the load, the time, the memory and the file systems. */
  describe(): Promise<Record<string, unknown>>;
  /** How long this process has been at work rather than waiting, which shows how slow the host is just now. */
  busyMs(): number;
  /** The addresses of a name, by the host's resolver. None if it says that there is no such name. */
  resolve(name: string): Promise<string[]>;
  addresses(): NetworkAddress[];
  /** The local address that the kernel would use to reach a host, found without sending it anything. */
  sourceAddressFor(host: string): Promise<string | undefined>;
  isPortFree(port: number): Promise<boolean>;
  identity(): Promise<MachineIdentity>;
  /** Undefined when the process has ended. */
  process(pid: number): Promise<ProcessInfo | undefined>;
  /** The IDs of the processes outside containers whose name matches. The kernel cuts a name to 15 characters. */
  findProcesses(name: RegExp): Promise<number[]>;
  /** Which of this user's inotify limits keeps a program from watching a file, if one does. */
  inotifyShortage(): Promise<'instances' | 'watches' | undefined>;
}

// USER_HZ is 100 on every architecture that Kubernetes supports.
const TICK_MS = 10;

/** `own` are the files whose /proc has this process, where those are not the host's. */
export function createSystemInfo(files: Files, own = files): SystemInfo {
  const line = async (path: string, from = files): Promise<string | undefined> =>
    (await from.read(path).catch(() => undefined))?.trim() || undefined;
  return {
    pid: process.pid,
    hostname: () => os.hostname(),
    kernelRelease: () => os.release(),
    architecture: () => (process.arch === 'x64' ? 'amd64' : process.arch),
    isRoot: () => process.geteuid?.() === 0,
    cpuCount: async () => (await (await import('./capacity.ts')).countCpus()) || os.availableParallelism(),
    parallelism: () => os.availableParallelism(),
    memory: async () => (await import('./capacity.ts')).readMemory(),
    describe: async () => (await import('./host-facts.ts')).readHostFacts(),
    busyMs: () => performance.now() - performance.nodeTiming.idleTime,
    async resolve(name) {
      const { lookup } = await import('node:dns/promises');
      const found = await lookup(name, { all: true }).catch(allow((error) => errnoOf(error) === 'ENOTFOUND'));
      return found?.map(({ address }) => address) ?? [];
    },
    // systeminformation's networkInterfaces() gives one address of each family, and runs ip and nmcli.
    addresses: () =>
      Object.entries(os.networkInterfaces()).flatMap(([name, addresses = []]) =>
        addresses.map(({ address }) => ({ interface: name, address })),
      ),
    async sourceAddressFor(host) {
      const { createSocket } = await import('node:dgram');
      const socket = createSocket(host.includes(':') ? 'udp6' : 'udp4');
      return new Promise<string | undefined>((resolve) => {
        socket.on('error', () => resolve(undefined));
        socket.connect(443, host, (error?: Error) => resolve(error ? undefined : socket.address().address));
      }).finally(() => socket.close());
    },
    async isPortFree(port) {
      const server = (await import('node:net')).createServer();
      return new Promise((resolve) => {
        server.on('error', (error) => resolve(errnoOf(error) !== 'EADDRINUSE'));
        server.listen(port, () => server.close(() => resolve(true)));
      });
    },
    // These are the files that the kubelet reads. systeminformation's uuid() would run programs to learn the same.
    identity: async () => ({
      machineId: (await line('/etc/machine-id')) ?? (await line('/var/lib/dbus/machine-id')),
      systemUuid: await line('/sys/class/dmi/id/product_uuid'),
      bootId: await line('/proc/sys/kernel/random/boot_id'),
    }),
    async process(pid) {
      const stat = await line(`/proc/${pid}/stat`, own);
      // The fields follow the program's name, which is in brackets and may hold anything.
      const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
      if (!fields || fields[0] === 'Z' || fields[0] === 'X') return undefined;
      const startTicks = Number(fields[19]);
      return {
        startTicks,
        isStopped: fields[0] === 'T',
        startedAt: Date.now() - os.uptime() * 1000 + startTicks * TICK_MS,
        args: ((await own.read(`/proc/${pid}/cmdline`)) ?? '').split('\0').slice(0, -1),
        executable: await own.readLink(`/proc/${pid}/exe`).catch(() => undefined),
      };
    },
    async findProcesses(name) {
      const namespaceOf = (pid: string): Promise<unknown> => own.readLink(`/proc/${pid}/ns/pid`).catch(() => undefined);
      const namespace = await namespaceOf('self');
      const found: number[] = [];
      for (const pid of (await own.list('/proc')).filter((entry) => /^\d+$/.test(entry))) {
        if (name.test((await line(`/proc/${pid}/comm`, own)) ?? '') && (await namespaceOf(pid)) === namespace)
          found.push(Number(pid));
      }
      return found;
    },
    // The kernel does not say how many are in use.
    async inotifyShortage() {
      try {
        return void (await import('node:fs')).watch('/').close();
      } catch (error) {
        return errnoOf(error) === 'EMFILE' ? 'instances' : errnoOf(error) === 'ENOSPC' ? 'watches' : undefined;
      }
    },
  };
}

/** Whether the program that a process was started as is another file by now. */
export const isOutdated = async (files: Files, { executable, args }: ProcessInfo): Promise<boolean> =>
  !!executable && executable !== (await files.realPath(args[0] ?? ''));
