// What every command promises when it fails or is killed at a change, for a sample of changes or for all of them.
import { NodebootError, parseConfig, restore, rollback, upgradeApply } from '../../src/index.ts';
import { configText } from './config-text.js';
import { disturb, leftoversOf } from './disturb.js';
import { AT_FIRST, BALANCED, WITH_NODEBOOT, balancedCluster, readdress } from './fake-balanced.js';
import { pass } from './fake-clock.js';
import { AS_CONTROL_PLANE, JOINABLE, fakeCluster, fakeWorld, outcome } from './fake-control-plane.js';
import { BACKUP, backedUp, lose, withBackup } from './fake-recovery.js';
import { oldCluster } from './fake-upgrade.js';

const apiServerFlag = (name) => ({ ClusterConfiguration: { apiServer: { extraArgs: [{ name, value: '3' }] } } });
const WITH_CONFIG_PATH = 'version = 3\nplugins."io.containerd.cri.v1.images".registry.config_path = "/etc/hosts.d"\n';
const registries = (host) => ({
  Nodeboot: { registries: { [host]: { mirrors: ['https://mirror.example'], username: 'me', password: 'hunter2' } } },
});
const alone = (name) => (t) => fakeWorld(t).machine(name);
const besideCluster = (name) => async (t) => (await fakeCluster(t)).world.machine(name);
const inCluster = (name) => async (t) => (await fakeCluster(t, ...(name === 'cp1' ? [] : [name])))[name];
const atVersion = (version) => async (t) => (await oldCluster(t, { version })).cp1;
const confirmed = (Upgrade) => parseConfig('upgrade', configText({ Upgrade, Nodeboot: { assumeYes: true } }));
const upgradeTo = (cp1, kubernetesVersion) =>
  cp1.run((context) => upgradeApply(confirmed({ apply: { kubernetesVersion } }), context));
const restoreOn = (machine, given) =>
  machine.run((context) =>
    restore(parseConfig('init', configText({ Nodeboot: { restore: given, assumeYes: true } })), context),
  );

/**
 * `setUp` gives the machine, and `run` is the command. One that `fails` does so even when it is left alone, and one with
 * `noNode` leaves nothing for status to judge.
 */
export const COMMANDS = {
  "a worker's join": { setUp: besideCluster('w1'), run: (w1) => w1.join({ '--node-label': ['pool=web'] }) },
  "a worker's join with a change": {
    setUp: inCluster('w1'),
    run: (w1) => w1.join({ '--kubelet-arg': ['max-pods=5'], '--node-label': ['pool=web'] }),
  },
  "a worker's join with a bad change": {
    setUp: async (t) =>
      Object.assign(await inCluster('w1')(t), { kubeletError: (args) => args.includes('--v=9') && 'Error: no' }),
    run: (w1) => w1.join({ '--kubelet-arg': ['v=9'] }),
    fails: true,
  },
  "a control plane's join": { setUp: besideCluster('cp2'), run: (cp2) => cp2.join(AS_CONTROL_PLANE) },
  init: { setUp: alone('cp1'), run: (cp1) => cp1.init(JOINABLE) },
  'init --local-balancer': {
    setUp: (t) => fakeWorld(t).machine('cp1', WITH_NODEBOOT),
    run: (cp1) => cp1.init(BALANCED),
  },
  "a worker's join with the local balancer": {
    setUp: async (t) => (await balancedCluster(t)).world.machine('w1', WITH_NODEBOOT),
    run: (w1) => w1.join(AT_FIRST),
  },
  'a move to another address': {
    async setUp(t) {
      const { cp1 } = await balancedCluster(t, [], {});
      return (readdress(cp1, '10.0.0.99'), cp1);
    },
    run: (cp1) => cp1.init({ '--apiserver-advertise-address': '10.0.0.99' }, { ClusterConfiguration: false }),
    isKillOnly: true,
  },
  'init with a new flag': { setUp: inCluster('cp1'), run: (cp1) => cp1.init(JOINABLE, apiServerFlag('v')) },
  'init with a bad flag': {
    setUp: inCluster('cp1'),
    run: (cp1) => cp1.init(JOINABLE, apiServerFlag('no-such')),
    fails: true,
  },
  'init --standalone': {
    setUp: alone('s1'),
    run: (s1) => s1.init({ '--standalone': true }, { ClusterConfiguration: false }),
  },
  'join --configure-only': { setUp: alone('w1'), run: (w1) => w1.configure(), noNode: true },
  bake: { setUp: alone('builder'), run: (builder) => builder.bake({ command: ['/usr/bin/nodeboot'] }), noNode: true },
  'certs renew': { setUp: inCluster('cp1'), run: (cp1) => cp1.renew() },
  // Within one minor version, etcd goes back as the others do.
  'upgrade apply': { setUp: atVersion('1.32.3'), run: (cp1) => upgradeTo(cp1, '1.33.4') },
  "upgrade apply to etcd's next minor version": {
    setUp: atVersion('1.33.4'),
    run: (cp1) => upgradeTo(cp1, '1.34.3'),
    isKillOnly: true,
  },
  rollback: {
    async setUp(t) {
      const cp1 = await atVersion('1.33.4')(t);
      await upgradeTo(cp1, '1.34.3');
      return cp1;
    },
    run: (cp1) => cp1.run((context) => rollback(confirmed(), context)),
  },
  restore: { setUp: async (t) => (await backedUp(t)).cp1, run: (cp1) => restoreOn(cp1, { file: BACKUP }) },
  'restore on a new host': {
    async setUp(t) {
      const { world, cp1, bytes } = await backedUp(t);
      await lose(cp1);
      return withBackup(world, 'cp2', bytes);
    },
    run: (cp2) => restoreOn(cp2, { file: BACKUP }),
  },
  'restore --keep-data': {
    async setUp(t) {
      const { cp1, cp2 } = await fakeCluster(t, 'cp2');
      await lose(cp2);
      return cp1;
    },
    run: (cp1) => restoreOn(cp1, { keepData: true }),
  },
  "a worker's reset": { setUp: inCluster('w1'), run: (w1) => w1.reset(), isReset: true, noNode: true },
  "a control plane's reset": { setUp: inCluster('cp2'), run: (cp2) => cp2.reset(), isReset: true, noNode: true },
  "the daemon's repair": {
    async setUp(t) {
      const w1 = await inCluster('w1')(t);
      w1.edit('/var/lib/kubelet/config.yaml', 'rotateCertificates: true', 'rotateCertificates: false');
      w1.remove('/etc/sysctl.d/90-nodeboot.conf');
      return w1;
    },
    run: (w1) => w1.daemonPass(),
  },
  "a worker's join with other registries": {
    async setUp(t) {
      const w1 = await inCluster('w1')(t);
      w1.write({ '/etc/containerd/config.toml': WITH_CONFIG_PATH });
      await w1.join({}, registries('old.example'));
      return w1;
    },
    run: (w1) => w1.join({}, registries('new.example')),
  },
};

/** Each command with each way to disturb it. A failure in the undo of a failure is no case of these. */
export const CASES = Object.entries(COMMANDS).flatMap(([title, command]) =>
  (command.fails || command.isKillOnly ? ['kill'] : ['fail', 'kill']).map((how) => ({
    title: `${title} ${how === 'kill' ? 'is killed' : 'fails'}`,
    command,
    how,
  })),
);

const OTHERS_FILES = {
  '/etc/kubernetes/audit-policy.yaml': 'kind: Policy\n',
  '/var/lib/etcd/snapshot.db': 'a backup\n',
  '/etc/sysctl.d/50-own.conf': 'vm.swappiness = 1\n',
  '/etc/systemd/system/kubelet.service.d/20-own.conf': '[Service]\nLimitNOFILE=65536\n',
};
// kubeadm's reset empties these folders, and so may nodeboot's.
const OTHERS_FILES_UNTIL_RESET = {
  '/etc/kubernetes/manifests/notes.txt': 'no pod\n',
  '/etc/kubernetes/pki/own.crt': 'no certificate\n',
  '/var/lib/kubelet/config.json': '{"auths":{}}\n',
};

/** Tries the changes that `choose` picks, given how many the command makes when it is left alone. */
export async function checkChanges(t, { command, how }, choose) {
  const reference = await inWorldOfItsOwn(command, async (machine) => {
    const { result, changes } = await disturb(
      machine,
      how,
      () => false,
      () => command.run(machine),
    );
    t.is(!!result.error, !!command.fails, result.error?.stack);
    await settle();
    return { count: changes.length, shape: await shapeOf(machine) };
  });
  t.true(reference.count > 0);
  for (const moment of choose(reference.count))
    await inWorldOfItsOwn(command, (machine, planted) =>
      checkOne(t, { command, how, moment, machine, planted, reference }),
    );
}

async function checkOne(t, { command, how, moment, machine, planted, reference }) {
  const before = machine.snapshot();
  const run = () => command.run(machine);
  const { result, struck } = await disturb(machine, how, (_, index) => index === moment, run);
  const note = (what, { error } = {}) => `${what}, at change ${moment} (${struck})${error ? `: ${error.stack}` : ''}`;
  const assertSound = (last) => {
    const tree = machine.tree();
    t.deepEqual(
      Object.keys(planted).filter((path) => tree[path] !== planted[path]),
      [],
      note('Files are lost'),
    );
    if (!last) return;
    t.true(!last.error || last.error instanceof NodebootError, note('The error is not one of ours', last));
    t.is(last.changed, last.changes.length > 0, note('changed and changes disagree', last));
  };
  assertSound(result);

  let last = result;
  // A backup that could not be cleared away need not fail a run, if the next one clears it.
  const leavesWork = ({ warnings }) => leftoversOf(machine).length > 0 || /The next run notes/.test(warnings);
  const isUnfinished = ({ error }) => (error ? command.isReset || saysKept(result) : leavesWork(result));
  if (!result || isUnfinished(result)) {
    // The next run comes at once, or when all that the first set going has settled.
    if (moment % 2) await pass(70_000);
    assertSound((last = await outcome(run())));
    if (result || command.isReset) t.falsy(last.error, note('The same command does not finish', last));
  }
  await settle();

  if (last.error) return t.deepEqual(machine.snapshot(), before, note('The host is not as before', last));
  t.deepEqual(leftoversOf(machine), [], note('Something is left over'));
  t.deepEqual(await shapeOf(machine), reference.shape, note('The work is not finished'));
  if (!command.noNode) t.deepEqual((await outcome(machine.status())).problems, [], note('status is not clean'));
}

const saysKept = ({ error, changed }) => error.code === 'CHANGES_KEPT' || (changed && error.exitCode !== 6);

// Long enough for a container that is backing off.
const settle = () => pass(45_000);

async function inWorldOfItsOwn({ setUp, isReset }, work) {
  const teardowns = [];
  try {
    const machine = await setUp({ teardown: (step) => teardowns.unshift(step) });
    const planted = { ...OTHERS_FILES, ...(!isReset && OTHERS_FILES_UNTIL_RESET) };
    machine.write(planted);
    return await work(machine, planted);
  } finally {
    for (const step of teardowns) await step();
  }
}

/** What two runs that did the same work have in common, though each has keys, IDs and times of its own. */
async function shapeOf(machine) {
  const { files, ...running } = machine.snapshot();
  const isUnique = (path) =>
    /\/pki\/|^\/etc\/kubernetes\/[^/]*\.conf$|^\/var\/lib\/(nodeboot|etcd\/member[^/]*)\/|^\/srv\//.test(path);
  const first = machine.world.machines.find(({ isCutOff }) => !isCutOff);
  const api = await first.api();
  return {
    ...running,
    files: Object.fromEntries(
      Object.entries(files).map(([path, digest]) => [
        path.replace(/\d{4}[\d-]+\.pem$/, 'TIME.pem').replace(/member\.before-[^/]+/, 'member.before-TIME'),
        isUnique(path) || digest,
      ]),
    ),
    objects: [...(api?.objects.keys() ?? [])]
      .filter((path) => !/\/(csr-|bootstrap-token-(?!abcdef))/.test(path))
      .sort(),
    nodes: api?.list('/api/v1/nodes').map(({ metadata: { labels }, spec }) => ({ labels, spec })),
    members: first.members(),
  };
}
