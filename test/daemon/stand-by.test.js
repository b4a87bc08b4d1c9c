import test from 'ava';
import { daemonPass } from '../../src/daemon/pass.ts';
import { standBy } from '../../src/daemon/stand-by.ts';
import { watchFolders } from '../../src/host/watch-folders.ts';
import { toYaml } from '../../src/support/yaml.ts';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { JOIN_YAML, fakeMachine } from '../helpers/fake-host.js';

const CONFIG = '/etc/nodeboot/config.d/50-join.yaml';
const OWN_YAML = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\n';
const NEVER_MS = 1_000_000;

async function setUp(t) {
  const cluster = await startCluster(t);
  const machine = await fakeMachine(t, { cluster });
  const configOf = (token = TOKEN, more = {}) => {
    const bootstrapToken = { apiServerEndpoint: cluster.endpoint, caCertHashes: [cluster.pin], token };
    return JOIN_YAML + toYaml({ discovery: { bootstrapToken }, ...more });
  };
  const dismissal = new AbortController();
  const seen = { joins: 0, looks: 0 };
  /** `onLook` is told each time that it is about to read the config. */
  const stand = (settleMs, onLook = () => {}) =>
    standBy(machine.context(), {
      settleMs,
      dismissed: dismissal.signal,
      onJoin: () => seen.joins++,
      watchFolders(folders, signal) {
        const change = watchFolders(
          folders.map((folder) => machine.root + folder),
          signal,
        );
        onLook(++seen.looks);
        return change;
      },
    });
  return { cluster, machine, configOf, stand, seen, dismiss: () => dismissal.abort() };
}

test.serial(
  'a config that arrives in folders which did not exist is joined with, and a pass finds a member',
  async (t) => {
    const { cluster, machine, configOf, stand, seen } = await setUp(t);
    const arrive = (looks) => looks === 1 && setTimeout(() => machine.write({ [CONFIG]: configOf() }), 500);
    t.like(await stand(undefined, arrive), { changed: true, nodeName: 'w1' });
    t.truthy(cluster.nodes.w1);
    t.is(seen.joins, 1);
    t.like(await daemonPass(machine.context()), { changed: false, daemon: { phase: 'member', problems: [] } });
  },
);

test.serial('while it waits, it changes nothing and contacts no cluster', async (t) => {
  const { cluster, machine, stand, seen, dismiss } = await setUp(t);
  cluster.intercept = () => t.fail();
  const before = machine.tree({ stamps: true });
  setTimeout(dismiss, 1500);
  t.like(await stand(), { changed: false, warnings: [] });
  t.deepEqual(machine.tree({ stamps: true }), before);
  t.is(seen.joins, 0);
});

test.serial(
  'a file that follows before the config has settled undoes the join, which then starts with both',
  async (t) => {
    const { cluster, machine, configOf, stand, seen } = await setUp(t);
    machine.write({ [CONFIG]: configOf() });
    cluster.intercept = () => {
      cluster.intercept = () => false;
      machine.write({ '/etc/nodeboot/config.d/60-name.yaml': `${JOIN_YAML}nodeRegistration: {name: second}\n` });
      return true;
    };
    t.like(await stand(NEVER_MS), { changed: true, nodeName: 'second' });
    t.deepEqual(Object.keys(cluster.nodes), ['second']);
    t.is(seen.joins, 1);
  },
);

test.serial('a failure before the config has settled counts for nothing, and a later one stands', async (t) => {
  const { cluster, machine, configOf, stand, seen } = await setUp(t);
  machine.write({ [CONFIG]: configOf('abcdef.aaaaaaaaaaaaaaaa') });
  await t.throwsAsync(stand(0), { code: 'TOKEN_SECRET_WRONG' });
  t.is(seen.joins, 1);

  cluster.intercept = () => {
    cluster.intercept = () => false;
    setTimeout(() => machine.write({ [CONFIG]: configOf() }), 500);
  };
  t.like(await stand(NEVER_MS), { changed: true });
  t.is(seen.joins, 2);
});

const LEFT_TO_A_PASS = {
  'a control plane': (configOf) => ({ [CONFIG]: configOf(TOKEN, { controlPlane: {} }) }),
  'a dry run': (configOf) => ({ [CONFIG]: configOf(TOKEN, { dryRun: true }) }),
  'an install': (configOf) => ({ [CONFIG]: `${configOf()}---\n${OWN_YAML}install: true\n` }),
  'a host that was reset': (configOf) => ({ [CONFIG]: configOf(), '/etc/nodeboot/no-join': '' }),
  'a file that is cut off': (configOf) => ({ [CONFIG]: configOf().slice(0, 50) }),
};

for (const [name, filesOf] of Object.entries(LEFT_TO_A_PASS)) {
  test.serial(`${name} is left to a pass`, async (t) => {
    const { cluster, machine, configOf, stand, seen, dismiss } = await setUp(t);
    cluster.intercept = () => t.fail();
    machine.write(filesOf(configOf));
    t.like(await stand(0, dismiss), { changed: false });
    t.is(seen.joins, 0);
  });
}
