// Fake machines on which the real commands make, join and leave a cluster. They run on the fake clock, so their tests
// are serial, and share no file with tests that open sockets.
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { lutimesSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { CONTROL_PLANE_JOIN_OPTIONS, INIT_OPTIONS, PHASE_OPTIONS } from '../../src/config/cluster-options.ts';
import { buildConfig } from '../../src/config/config.ts';
import * as options from '../../src/config/options.ts';
import { API_SERVERS_OPTION, LOCAL_BALANCER_OPTION } from '../../src/balancer/balancer.options.ts';
import { RESET_OPTIONS } from '../../src/reset/reset.options.ts';
import { createFiles } from '../../src/host/files.ts';
import { bake, init, join, reset, resultOfFailure, status } from '../../src/index.ts';
import { pinsOf } from '../../src/pki/inspect.ts';
import { daemonPass, renewCertificates, runLine } from './commands.js';
import { configText } from './config-text.js';
import { pass, stamp, useFakeClock } from './fake-clock.js';
import { TOKEN } from './fake-cluster.js';
import { fakeEtcd } from './fake-etcd.js';
import { CONTAINERD_SOCKET, fakeMachine } from './fake-host.js';
import { fakeKubelet } from './fake-kubelet.js';
import { fakeNetwork } from './fake-network.js';
import { fakeStaticPods } from './fake-static-pods.js';
import { HARDENED_OPTION } from '../../src/control-plane/hardening.options.ts';

export const ENDPOINT = 'api.example:6443';
export const CERTIFICATE_KEY = '0123456789abcdef'.repeat(4);
/** The options of an init that other machines can join. */
export const JOINABLE = {
  '--control-plane-endpoint': ENDPOINT,
  '--token': TOKEN,
  '--upload-certs': true,
  '--certificate-key': CERTIFICATE_KEY,
};
export const AS_CONTROL_PLANE = { '--control-plane': true, '--certificate-key': CERTIFICATE_KEY };

// The kubelets and controllers work in rounds, and in fewer while no command is waiting for them.
const ROUND_MS = { busy: 200, idle: 1000 };

/** A network without machines. */
export function fakeWorld(t) {
  useFakeClock();
  const machines = [];
  const rounds = [];
  const etcd = fakeEtcd(machines);
  const network = fakeNetwork(machines, etcd);
  const world = {
    etcd,
    machines,
    processes: new Set(),
    /** The options that join the first machine's cluster. */
    joinOptions: () => ({
      ENDPOINT,
      '--token': TOKEN,
      '--discovery-token-ca-cert-hash': pinsOf(machines[0].read('/etc/kubernetes/pki/ca.crt')),
    }),
    /** Long enough for every pod that can start to have done so. */
    async settle() {
      await pass(15_000);
      while (machines.some(({ pods, kubelet }) => kubelet.pid && pods.isBusy())) await pass(15_000);
    },
    /** The first has the address 10.0.0.11, and so on. `settings` are those of `fakeMachine`. */
    async machine(hostname, settings) {
      const addresses = [{ interface: 'eth0', address: `10.0.0.${11 + machines.length}` }];
      const machine = await fakeMachine(teardowns, { hostname, addresses, runtime: false, ...settings });
      await equip(teardowns, machine, world, network);
      const kubelet = fakeKubelet(machine, (access) => network.reach(machine, access));
      machines.push(machine);
      rounds.push(kubelet, () => network.runControllers(machine));
      return machine;
    },
  };

  const end = new AbortController();
  const living = (async () => {
    while (!end.signal.aborted) {
      for (const round of rounds) await round();
      await pass(ROUND_MS[world.processes.size > 0 ? 'busy' : 'idle'], end.signal).catch(() => {});
    }
  })();
  // The kubelets stop before their folders go.
  const steps = [];
  const teardowns = { teardown: (step) => steps.unshift(step) };
  t.teardown(async () => {
    end.abort();
    await living;
    for (const step of steps) await step();
  });
  return world;
}

/** A settled cluster: `cp1` by init, and then each name joins, as a control plane if it begins with "cp". */
export async function fakeCluster(t, ...names) {
  const world = fakeWorld(t);
  const cp1 = await world.machine('cp1');
  await cp1.init(JOINABLE);
  const machines = { cp1 };
  for (const name of names) {
    machines[name] = await world.machine(name);
    await machines[name].join(name.startsWith('cp') ? AS_CONTROL_PLANE : {});
  }
  await world.settle();
  return { world, ...machines };
}

/** The result of a command, with `error` if it failed. */
export const outcome = (running) => running.catch((error) => ({ ...resultOfFailure(error), error }));

async function equip(t, machine, world, network) {
  const { root, write, context: plainContext } = machine;
  const disk = stampedFiles(machine);
  const socket = createServer().unref();
  await once(socket.listen(root + CONTAINERD_SOCKET), 'listening');
  t.teardown(() => void socket.close());

  Object.assign(machine, {
    world,
    disk,
    programs: [...machine.programs, 'grep'],
    /** Given a container's name and command: the line that it exits with, or `{ line, afterMs }` if it serves first. */
    podError: (name, words) => words.flatMap((word) => /^--no-such[^=]*/.exec(word) ?? []).map(unknownFlag)[0],
    /** Given the same: how much later than usual it starts. */
    podDelay: () => 0,
    /** What its etcd says that it is, given the tag of its image. */
    etcdVersion: (tag) => tag.replace(/-.*/, ''),
    /** The name of each container that has been started, in order. */
    podStarts: [],
    /** No other machine can reach it, nor it them. */
    isCutOff: false,
    /** Changes the context of each command. */
    intercept: (context) => context,
    write(files) {
      write(files);
      for (const path of Object.keys(files)) touch(root + path);
    },
    edit(path, from, to) {
      const [before, after] = [machine.read(path), machine.read(path).replaceAll(from, to)];
      if (after === before) throw new Error(`${path} does not hold ${from}`);
      machine.write({ [path]: after });
    },
    remove: (path) => rmSync(root + path, { recursive: true }),
    /** The objects that its API server serves, or nothing while it is down. */
    api: async () => (machine.pods.running('kube-apiserver')?.isUp() ? world.etcd.storeAt(machine) : undefined),
    /** Those that its etcd knows of. */
    members: () =>
      machine.pods.running('etcd')?.cluster?.members.map(({ name, peerURLs, isLearner }) => {
        return `${name ?? peerURLs}${isLearner ? ' (learner)' : ''}`;
      }),
    /** Everything that a failed run must leave as it was. Digests keep the report of a difference short. */
    snapshot: () => ({
      files: Object.fromEntries(
        Object.entries(machine.tree()).flatMap(([path, text]) => (PASSING.test(path) ? [] : [[path, digestOf(text)]])),
      ),
      kubelet: {
        enabled: machine.kubelet.enabled,
        active: machine.kubelet.active,
        args: machine.kubeletProcess()?.args,
      },
      pods: Object.fromEntries(
        machine.pods.containers().flatMap(({ pod, words, isUp }) => (isUp() ? [[pod, digestOf(words.join(' '))]] : [])),
      ),
      members: machine.members(),
    }),
    context(more) {
      const { host, ...context } = plainContext();
      const exec = {
        ...host.exec,
        run: (...call) => (/(^|\/)grep$/.test(call[0]) ? grep(machine, call[1]) : host.exec.run(...call)),
      };
      const cri = async (endpoint) => (endpoint.endsWith(CONTAINERD_SOCKET) ? machine.pods.cri : host.cri(endpoint));
      const download = (url) => Promise.reject(new Error(`No fake machine can download ${url}`));
      stamp();
      return {
        ...context,
        host: { ...host, exec, cri, files: disk, target: disk },
        connect: network.connect(machine),
        download,
        ...more,
      };
    },
    ...commandsOf(machine, world),
  });
  machine.pods = fakeStaticPods(
    machine,
    (container) => container.name === 'etcd' && world.etcd.start(container),
    world.etcd.runTool,
  );
}

const PASSING = /^\/(var\/log\/|proc\/net\/|var\/lib\/nodeboot\/(generations\/|snapshots\/|last-backup$))/;

const digestOf = (text) => createHash('sha256').update(text).digest('hex').slice(0, 12);

const unknownFlag = (flag) => `Error: unknown flag: ${flag}`;

const RULES = {
  init: [
    INIT_OPTIONS,
    LOCAL_BALANCER_OPTION,
    API_SERVERS_OPTION,
    HARDENED_OPTION,
    options.NODE_OPTIONS,
    PHASE_OPTIONS,
    options.RUN_OPTIONS,
  ].flat(),
  join: [
    [options.ENDPOINT_ARGUMENT, ...options.DISCOVERY_OPTIONS, ...CONTROL_PLANE_JOIN_OPTIONS],
    [...options.NODE_OPTIONS, ...PHASE_OPTIONS, ...options.RUN_OPTIONS],
  ].flat(),
  reset: RESET_OPTIONS,
};

/** `given` are options by long name, and `documents` the fields of a config file by kind. */
export function configOf(command, given = {}, documents = {}) {
  const text = configText(documents);
  const files = text ? [{ name: 'config.yaml', bytes: Buffer.from(text) }] : [];
  return buildConfig(command, { files, rules: RULES[command], options: { '--timeout': '90s', ...given } });
}

/** Each is one nodeboot process. `how` is the command's third argument, and may hold `root` for --root. */
function commandsOf(machine, world) {
  async function run(command, root) {
    const context = machine.context();
    const { exit } = context;
    world.processes.add(context);
    context.exit = () => (world.processes.delete(context), exit());
    if (root) context.host.target = createFiles(root);
    try {
      return await command(machine.intercept(context));
    } finally {
      context.exit();
    }
  }
  return {
    run,
    /** Its keys are quick to make, unless `ClusterConfiguration: false` leaves that document out. */
    init(given, { ClusterConfiguration: cluster = {}, ...documents } = {}, { root, ...how } = {}) {
      const ClusterConfiguration = cluster && { encryptionAlgorithm: 'ECDSA-P256', ...cluster };
      return run(
        (context) => init(configOf('init', given, { ClusterConfiguration, ...documents }), context, how),
        root,
      );
    },
    join: (given, documents, { root, ...how } = {}) =>
      run((context) => join(configOf('join', { ...world.joinOptions(), ...given }, documents), context, how), root),
    configure: (given, documents, { root, ...how } = {}) =>
      run((context) => join(configOf('join', given, documents), context, { configureOnly: true, ...how }), root),
    reset: (given, documents) =>
      run((context) => reset(configOf('reset', { '--force': true, ...given }, documents), context)),
    renew: (names = ['all'], how = { restart: true }) =>
      run((context) => renewCertificates(names, configOf('init'), context, how)),
    bake: (how) => run((context) => bake(configOf('join'), context, how)),
    /** A whole command line. It begins with `nodeboot` or `kubeadm`, and its words have no spaces unless it is a list. */
    cli(line) {
      const [name, ...args] = Array.isArray(line) ? line : line.split(' ');
      return run((context) => runLine(name, args, context));
    },
    status: () => run(status),
    daemonPass: () => run(daemonPass),
  };
}

/** Files whose times are the fake clock's, since nodeboot compares them with those of processes and containers. */
function stampedFiles(machine) {
  const { root } = machine;
  const files = createFiles(root);
  return {
    ...files,
    root: '/',
    // That of the real disk changes from one call to the next.
    freeBytes: async () => machine.diskUsage.bytes.free,
    diskUsage: async () => machine.diskUsage,
    async overwrite(path, content) {
      await files.overwrite(path, content);
      touch(root + path);
    },
    async write(path, content, mode) {
      await files.write(path, content, mode, { sync: false });
      const real = await files.realPath(path);
      if (real) touch(root + real);
    },
  };
}

function touch(path) {
  const time = new Date(stamp());
  lutimesSync(path, time, time);
}

/** The real grep, on the machine's files. A pattern may look like a path, so it is told apart as grep does. */
async function grep({ root, disk }, args) {
  const takesValue = (word = '') => /^(-[a-zA-Z]*[em]|--regexp|--max-count)$/.test(word);
  const operands = [...args.keys()].filter((at) => !args[at].startsWith('-') && !takesValue(args[at - 1]));
  const paths = args.some((word) => /^(-[a-zA-Z]*e$|--regexp)/.test(word)) ? operands : operands.slice(1);
  const mapped = await Promise.all(
    args.map(async (word, at) => (paths.includes(at) ? root + ((await disk.realPath(word)) ?? word) : word)),
  );
  const { status, stdout, stderr } = spawnSync('grep', mapped, {
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C' },
  });
  return { exitCode: status, stdout: stdout.replaceAll(root, '').replace(/\n$/, ''), stderr, timedOut: false };
}
