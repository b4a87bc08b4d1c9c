import { existsSync, rmSync } from 'node:fs';
import test from 'ava';
import { parseConfig } from '../../src/config/config.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { reconcileOnce } from '../../src/daemon/reconcile.ts';
import { reset } from '../../src/reset/reset.ts';
import { resultOfFailure } from '../../src/engine/run.ts';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { JOIN_YAML, KUBELET_YAML, fakeMachine } from '../helpers/fake-host.js';

const CONFIG = '/etc/nodeboot/config.yaml';
const DROP_IN = '/etc/nodeboot/config.d/90-test.yaml';
const TOKEN_FILE = '/etc/nodeboot/token';
const ENV_FILE = '/var/lib/kubelet/kubeadm-flags.env';
const KUBELET_CONFIG = '/var/lib/kubelet/config.yaml';
const OWN_YAML = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\n';

async function setUp(t) {
  const cluster = await startCluster(t);
  const machine = await fakeMachine(t, { cluster });
  /** Gives the result of a reconcile, with `error` if it failed. */
  const reconcile = () => reconcileOnce(machine.context()).catch((error) => ({ ...resultOfFailure(error), error }));
  const configure = (token = TOKEN) => {
    const discovery = { bootstrapToken: { apiServerEndpoint: cluster.endpoint, caCertHashes: [cluster.pin] } };
    const own = { tokenFile: TOKEN_FILE, deleteOnSuccess: [TOKEN_FILE] };
    machine.write({
      [CONFIG]: `${JOIN_YAML}${toYaml({ discovery })}---\n${OWN_YAML}${toYaml(own)}`,
      [TOKEN_FILE]: token,
    });
  };
  const remove = (path) => rmSync(machine.root + path, { recursive: true });
  return { cluster, machine, reconcile, configure, remove };
}

/** A node that was joined by options. */
async function member(t, options, yaml) {
  const world = await setUp(t);
  await world.machine.join(options, yaml);
  return world;
}

test.serial('it waits for a config that names a cluster, joins, and deletes the token', async (t) => {
  const { cluster, machine, reconcile, configure } = await setUp(t);
  t.like(await reconcile(), { changed: false, daemon: { phase: 'waiting', metricsPort: 0 } });
  machine.write({ [DROP_IN]: `${OWN_YAML}daemon: {metricsPort: 9000, interval: 1m}\n` });
  t.like(await reconcile(), { changed: false, daemon: { phase: 'waiting', metricsPort: 9000, intervalMs: 60_000 } });

  configure();
  t.like(await reconcile(), { changed: true, nodeName: 'w1', daemon: { phase: 'member', problems: [] } });
  t.truthy(cluster.nodes.w1);
  t.false(existsSync(machine.root + TOKEN_FILE));

  const before = machine.tree({ stamps: true });
  t.like(await reconcile(), { changed: false, error: undefined, daemon: { next: 'interval' } });
  t.deepEqual(machine.tree({ stamps: true }), before);
  t.is(machine.kubelet.starts, 1);
});

test.serial('a first boot is tried again soon only if its failure is transient', async (t) => {
  const { machine, reconcile, configure, remove } = await setUp(t);
  configure('abcdef.aaaaaaaaaaaaaaaa');
  t.like(await reconcile(), { error: { code: 'TOKEN_SECRET_WRONG' }, daemon: { next: 'change' } });
  remove(TOKEN_FILE);
  const { daemon } = await reconcile();
  t.true(daemon.next === 'change' && daemon.watch.includes(TOKEN_FILE));

  configure();
  machine.busyPorts = [10_250];
  t.like(await reconcile(), { error: { code: 'PREFLIGHT_FAILED' }, daemon: { next: 'soon' } });
  t.is(machine.read(TOKEN_FILE), TOKEN);
});

test.serial('a join that waits with an unknown token gives way to a new one', async (t) => {
  const { cluster, reconcile, configure } = await setUp(t);
  configure('zzzzzz.aaaaaaaaaaaaaaaa');
  cluster.intercept = () => {
    cluster.intercept = () => false;
    configure();
  };
  t.like(await reconcile(), { error: { code: 'INTERRUPTED' }, daemon: { next: 'soon' } });
  t.like(await reconcile(), { daemon: { phase: 'member' } });
});

test.serial('drift is repaired from the stored options, and the replaced file is kept', async (t) => {
  const { machine, reconcile } = await member(t, { '--node-label': ['pool=web'] });
  const original = machine.read(ENV_FILE);
  machine.write({ [ENV_FILE]: 'KUBELET_KUBEADM_ARGS="--v=9"\n' });
  t.like(await reconcile(), { changed: true, daemon: { drift: [], problems: [] } });
  t.is(machine.read(ENV_FILE), original);
  t.is(machine.read(`/var/lib/nodeboot/replaced${ENV_FILE}`), 'KUBELET_KUBEADM_ARGS="--v=9"\n');
  t.is(machine.kubelet.starts, 1, 'the running kubelet has the right flags');
});

test.serial('with drift: report, drift is left alone and a new fact is still followed', async (t) => {
  const { machine, reconcile } = await member(t, {}, `${OWN_YAML}daemon: {drift: report}\n`);
  const original = machine.read(ENV_FILE);
  machine.write({ [ENV_FILE]: 'edited' });
  t.like(await reconcile(), { changed: false, daemon: { drift: [{ action: 'write', target: ENV_FILE }] } });
  t.is(machine.read(ENV_FILE), 'edited');

  machine.write({ [ENV_FILE]: original });
  machine.hostname = 'w1.corp.example';
  t.like(await reconcile(), { changed: true, daemon: { drift: [] } });
  t.true(machine.kubeletProcess().args.includes('--hostname-override=w1'));
});

test.serial('options outrank the config files on every reconcile, and a file can take its setting back', async (t) => {
  const { cluster, machine, reconcile, remove } = await setUp(t);
  const labels = (nodeLabels) => machine.write({ [CONFIG]: OWN_YAML + toYaml({ nodeLabels }) });
  await machine.join({ '--node-label': ['pool=web'] });
  labels({ pool: 'db', zone: 'a' });
  await reconcile();
  t.deepEqual(cluster.nodes.w1.metadata.labels, { pool: 'web', zone: 'a' });
  remove(CONFIG);
  t.like(await reconcile(), { changed: false }, 'with no file at all, the node stays as it is');
  labels({});
  await reconcile();
  t.deepEqual(cluster.nodes.w1.metadata.labels, { pool: 'web' });
});

test.serial('a config that kills the kubelet is undone once, and drift is still repaired meanwhile', async (t) => {
  const { machine, reconcile, remove } = await member(t);
  const original = machine.read(ENV_FILE);
  machine.kubeletError = (args) => (args.includes('--max-pods=1') ? 'Error: too few pods' : undefined);
  machine.write({ [DROP_IN]: `${JOIN_YAML}nodeRegistration: {kubeletExtraArgs: {max-pods: 1}}\n` });
  t.like(await reconcile(), { error: { code: 'KUBELET_EXITED' }, daemon: { next: 'interval' } });
  const { starts } = machine.kubelet;

  remove(ENV_FILE);
  t.regex((await reconcile()).error.message, /tried and undone.*too few pods/);
  t.is(machine.read(ENV_FILE), original);
  t.is(machine.kubelet.starts, starts);

  machine.write({ [DROP_IN]: `${KUBELET_YAML}maxPods: 50\n` });
  t.like(await reconcile(), { error: undefined, changed: true });
  t.regex(machine.read(KUBELET_CONFIG), /maxPods: 50/);
});

test.serial('a config that cannot be read is reported, and the last good one still holds', async (t) => {
  const { machine, reconcile, remove } = await member(t);
  machine.write({ [DROP_IN]: 'kind: [' });
  remove(ENV_FILE);
  t.like(await reconcile(), { error: { code: 'CONFIG_INVALID' }, changes: [{ action: 'write', target: ENV_FILE }] });
});

test.serial("it follows a config.yaml that kubeadm's upgrade wrote, and not the cluster's ConfigMap", async (t) => {
  const { cluster, machine, reconcile } = await member(t, {}, `${KUBELET_YAML}podPidsLimit: 500\n`);
  cluster.configMaps['kubelet-config'].kubelet = 'maxPods: 10\n';
  t.like(await reconcile(), { changed: false });

  const durations = ['syncFrequency', 'fileCheckFrequency', 'httpCheckFrequency', 'volumeStatsAggPeriod'];
  machine.write({
    [KUBELET_CONFIG]: `${KUBELET_YAML}maxPods: 10\n${durations.map((name) => `${name}: 0s\n`).join('')}`,
  });
  await reconcile();
  t.regex(machine.read(KUBELET_CONFIG), /maxPods: 10\n[^]*podPidsLimit: 500/);
  t.false(existsSync(`${machine.root}/var/lib/nodeboot/replaced`));
});

test.serial('while the cluster is down, a reconcile succeeds, and a needed change is made', async (t) => {
  const { cluster, machine, reconcile } = await member(t);
  cluster.stop();
  t.like(await reconcile(), { error: undefined, changed: false, daemon: { next: 'soon' } });
  machine.resolvedIsActive = true;
  machine.write({ '/run/systemd/resolve/resolv.conf': 'nameserver 10.0.0.2\n' });
  t.like(await reconcile(), { error: undefined, changed: true });
  t.true(machine.kubeletProcess().args.includes('--resolv-conf=/run/systemd/resolve/resolv.conf'));
});

test.serial('a deleted Node and a stopped kubelet are left as they are', async (t) => {
  const { cluster, machine, reconcile } = await member(t);
  const { w1 } = cluster.nodes;
  machine.hostname = 'other';
  delete cluster.nodes.w1;
  t.regex((await reconcile()).daemon.problems[0], /no Node w1/);
  cluster.nodes.w1 = w1;
  await (await machine.context().host.initSystem()).stop();
  t.is((await reconcile()).daemon.problems[0], "The kubelet is not running. Run 'systemctl start kubelet'.");
  t.is(machine.kubelet.starts, 1);
});

test.serial("a node that was reset, by kubeadm or by nodeboot, joins again only at an operator's word", async (t) => {
  const { machine, reconcile, configure, remove } = await setUp(t);
  configure();
  await reconcile();
  configure();
  for (const path of ['/etc/kubernetes', '/var/lib/kubelet']) remove(path);
  t.like(await reconcile(), { changed: false, daemon: { phase: 'held' } });
  await reset(parseConfig('reset', ''), machine.context(), { confirm: async () => true });
  t.like(await reconcile(), { changed: false, daemon: { phase: 'held' } });
  remove('/etc/nodeboot/no-join');
  t.like(await reconcile(), { changed: true, daemon: { phase: 'member' } });
});

test.serial("a reconcile in the middle of kubeadm's reset goes on watching the credentials", async (t) => {
  const { reconcile, remove } = await member(t);
  remove('/var/lib/kubelet');
  const { error, daemon } = await reconcile();
  t.is(error.code, 'CREDENTIALS_INVALID');
  t.true(daemon.watch.includes('/etc/kubernetes/kubelet.conf'));
});
