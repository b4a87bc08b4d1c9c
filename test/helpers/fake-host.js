// A host in a temporary folder: real file and CRI adapters, and a pretended systemd, kernel and kubelet.
import { readFileSync } from 'node:fs';
import { basename, join as joinPath } from 'node:path';
import { buildConfig } from '../../src/config/config.ts';
import { DISCOVERY_OPTIONS, ENDPOINT_ARGUMENT, NODE_OPTIONS, RUN_OPTIONS } from '../../src/config/options.ts';
import { readCommandLine } from '../../src/state/kubelet-command.observe.ts';
import { connectCri } from '../../src/host/cri/grpc.ts';
import { createFiles } from '../../src/host/files.ts';
import { join } from '../../src/index.ts';
import { flagValue, parseFlags, splitList } from '../../src/kubelet/flag.ts';
import { splitPair } from '../../src/kubelet/labels.ts';
import { splitTaint } from '../../src/kubelet/taints.ts';
import { TimedOut } from '../../src/support/waiting.ts';
import { networkAdapters } from './commands.js';
import { withBalancerService } from './fake-balancer.js';
import { runtimeReplies, serveCri } from './fake-cri.js';
import { makeTree, readTree, writeTree } from './tree.js';

export const CONTAINERD_SOCKET = '/run/containerd/containerd.sock';

const FILES = {
  '/etc/resolv.conf': 'nameserver 10.0.0.2\n',
  '/usr/bin/kubelet': '',
  '/proc/sys/net/ipv4/ip_forward': '0\n',
  '/proc/swaps': 'Filename Type Size Used Priority\n',
  '/sys/fs/cgroup/cgroup.controllers': 'cpuset cpu io memory pids\n',
  '/run/containerd/': '',
  '/run/crio/': '',
};

/** `options` are by long name, as on the command line; `yaml` is a config file. */
export const joinConfig = (options = {}, yaml) =>
  buildConfig('join', {
    files: yaml ? [{ name: 'node.yaml', bytes: Buffer.from(yaml) }] : [],
    rules: [ENDPOINT_ARGUMENT, ...DISCOVERY_OPTIONS, ...NODE_OPTIONS, ...RUN_OPTIONS],
    options: { '--timeout': '60s', ...options },
  });

let lastPid = 1000;
let lastHeartbeat = 0;

/** Tests change the fields of the result to steer it. `runtime: false` leaves containerd's socket out. */
export async function fakeMachine(t, { cluster, files = {}, runtime = { reports: 'systemd' }, ...settings } = {}) {
  const root = makeTree(t, { ...FILES, ...files });
  const disk = { ...createFiles(root), root: '/', diskUsage: async () => machine.diskUsage };
  const processes = new Map();
  const machine = {
    root,
    hostname: 'w1',
    bootId: root,
    initSystem: 'systemd',
    kubeletVersion: '1.34.3',
    programs: ['kubelet', 'containerd', 'mount', 'losetup', 'cp', 'conntrack'],
    /** What a program prints, by its name; one that is not here fails. */
    outputs: {},
    /** Programs that are files, by their path: given the arguments and options, how one ends. */
    executables: {},
    /** The services besides the kubelet, by name: `{ active, pid, log }`. */
    services: {},
    addresses: [{ interface: 'eth0', address: '10.0.0.11' }],
    busyPorts: [],
    diskUsage: { bytes: { free: 20 * 2 ** 30, total: 40 * 2 ** 30 }, inodes: { free: 900, total: 1000 } },
    resolvedIsActive: false,
    /** Given the kubelet's arguments, the line that it exits with, if it does. */
    kubeletError: () => undefined,
    kubeletRefusal: () => undefined,
    nodeBecomesReady: true,
    kubelet: { active: false, enabled: false, pid: undefined, starts: 0, log: [] },
    lines: [],
    env: {},
    ...settings,
    read: (path) => readFileSync(joinPath(root, path), 'utf8'),
    write: (more) => writeTree(root, more),
    tree: (options) => readTree(root, options),
    serveCri: (path, replies, api) => serveCri(t, joinPath(root, path), replies, api),
    kubeletProcess: () => processes.get(machine.kubelet.pid),
    endKubelet(log) {
      processes.delete(machine.kubelet.pid);
      Object.assign(machine.kubelet, { pid: undefined, log: [...log, 'kubelet.service: Main process exited'] });
    },
  };
  if (runtime) await machine.serveCri(CONTAINERD_SOCKET, runtimeReplies(runtime));

  const spawn = (args) => {
    processes.set(++lastPid, { args, executable: args[0], startedAt: Date.now(), startTicks: lastPid });
    return lastPid;
  };
  /** Starts a process that nodeboot did not, and gives it. Its fields can be changed. */
  machine.startProcess = (...args) => Object.assign(processes.get(spawn(args)), { pid: lastPid });
  const { kubelet } = machine;
  const initSystem = withBalancerService(machine, {
    kind: machine.initSystem,
    async status(service) {
      const other = machine.services[service] ?? { active: service === 'systemd-resolved' && machine.resolvedIsActive };
      const state = service === 'kubelet' ? kubelet : other;
      const { active, enabled, pid, masked = false } = state;
      return {
        exists: true,
        active,
        enabled,
        pid,
        masked,
        busy: false,
        runId: String(kubelet.starts),
        needsReload: false,
        restarts: kubelet.restarts ?? 0,
      };
    },
    async reload() {},
    reboot: async () => void machine.reboot(),
    enable: async () => void (kubelet.enabled = true),
    disable: async () => void (kubelet.enabled = false),
    async stop() {
      processes.delete(kubelet.pid);
      Object.assign(kubelet, { active: false, pid: undefined });
    },
    async restart() {
      processes.delete(kubelet.pid);
      const { words } = await readCommandLine(disk, []);
      const args = words.map(({ text }) => text);
      const error = machine.kubeletError(args);
      const log = error ? ['Flag --x has been deprecated', error, 'kubelet.service: Main process exited'] : [];
      Object.assign(kubelet, { active: true, starts: kubelet.starts + 1, pid: error ? undefined : spawn(args), log });
      if (!error && cluster && !machine.kubeletIsMute) register(parseFlags(words));
    },
    log: async (service) => (service === 'kubelet' ? kubelet : machine.services[service])?.log ?? [],
  });

  function register(flags) {
    const name = flagValue(flags, 'hostname-override') ?? machine.hostname.toLowerCase();
    const items = (flag) => splitList(flagValue(flags, flag) ?? '');
    const created = {
      metadata: { name, labels: Object.fromEntries(items('node-labels').map(splitPair)) },
      spec: { taints: items('register-with-taints').map(splitTaint) },
    };
    lastHeartbeat = Math.max(Date.now(), lastHeartbeat + 1);
    const ready = { status: machine.nodeBecomesReady ? 'True' : 'False', message: 'no network plugin' };
    const conditions = [{ type: 'Ready', ...ready, lastHeartbeatTime: new Date(lastHeartbeat).toISOString() }];
    cluster.setNode(name, {
      ...(cluster.nodes[name] ?? created),
      status: { conditions, nodeInfo: { machineID: root, bootID: machine.bootId } },
    });
  }

  async function run(program, args, options) {
    const ended = (exitCode, stdout, stderr = '') => ({ exitCode, stdout, stderr, timedOut: false });
    if (program in machine.executables) {
      const isExecutable = (await disk.stat(program))?.mode & 0o111;
      return {
        ...ended(undefined, ''),
        ...(isExecutable ? await machine.executables[program](args, options) : { startError: 'EACCES' }),
      };
    }
    if (args[0] === '--version' && program !== 'containerd') return ended(0, `Kubernetes v${machine.kubeletVersion}`);
    if (args.includes('--lock-file=')) return ended(1, '', machine.kubeletRefusal(args) ?? 'no lock file specified');
    return program in machine.outputs ? ended(0, machine.outputs[program]) : ended(1, '', `${program} failed`);
  }

  /** The context of one nodeboot process, which `context.exit()` ends. */
  machine.context = (more) => {
    const pid = spawn(['nodeboot']);
    const note = (line) => void machine.lines.push(line);
    const system = {
      pid,
      hostname: () => machine.hostname,
      kernelRelease: () => '6.1.0',
      isRoot: () => true,
      cpuCount: async () => 4,
      parallelism: () => 4,
      memory: async () => ({ totalBytes: 8 * 2 ** 30, swapBytes: 0, availableBytes: 6 * 2 ** 30 }),
      architecture: () => 'amd64',
      describe: async () => ({}),
      busyMs: () => 0,
      resolve: async () => [],
      addresses: () => machine.addresses,
      sourceAddressFor: async (address) => machine.route?.(address),
      isPortFree: async (port) => !machine.busyPorts.includes(port),
      identity: async () => ({ machineId: root, bootId: machine.bootId }),
      process: async (other) => processes.get(other),
      findProcesses: async (name) =>
        [...processes].flatMap(([id, { args }]) => (name.test(basename(args[0]).slice(0, 15)) ? id : [])),
      inotifyShortage: async () => machine.inotifyShortage,
    };
    const host = {
      exec: {
        run,
        which: async (program) => (machine.programs.includes(program) ? `/usr/bin/${program}` : undefined),
        hasTerminal: () => false,
      },
      files: disk,
      target: disk,
      system,
      initSystem: async () => initSystem,
      cri: async (endpoint) => connectCri(endpoint.replace('unix://', `unix://${root}`)),
    };
    const network = networkAdapters(machine.env, async () => cluster?.ca);
    return {
      host,
      ...network,
      env: machine.env,
      reporter: { step: note, warn: note, debug: note },
      exit: () => processes.delete(pid),
      ...more,
    };
  };
  machine.join = (options, yaml) => join(joinConfig({ ...cluster?.joinOptions, ...options }, yaml), machine.context());
  /** A join whose deadline comes as soon as `isWaiting` holds, so that no test depends on this machine's speed. */
  machine.joinUntil = (isWaiting, options) => {
    const deadline = new AbortController();
    const timer = setInterval(() => isWaiting() && deadline.abort(new TimedOut()), 20);
    const config = joinConfig({ ...cluster?.joinOptions, ...options });
    return join(config, machine.context({ signal: deadline.signal })).finally(() => clearInterval(timer));
  };
  machine.said = (pattern) => () => machine.lines.some((line) => pattern.test(line));
  machine.configure = (options, yaml) => join(joinConfig(options, yaml), machine.context(), { configureOnly: true });
  /** Everything that a failed run must leave as it was. */
  machine.snapshot = () => ({ files: machine.tree(), active: kubelet.active, enabled: kubelet.enabled });
  return machine;
}

export const KUBELET_YAML = 'apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n';
export const JOIN_YAML = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\n';
