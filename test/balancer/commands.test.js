import { readFileSync } from 'node:fs';
import test from 'ava';
import { parseYamlFields } from '../../src/support/yaml.ts';
import {
  AT_FIRST,
  BALANCED,
  LOCAL,
  WITH_NODEBOOT,
  balancedCluster,
  joinLine,
  publishedIn,
  readdress,
  serverIn,
} from '../helpers/fake-balanced.js';
import { ENDPOINT, JOINABLE, fakeWorld, outcome } from '../helpers/fake-control-plane.js';
import { lose, withBackup } from '../helpers/fake-recovery.js';
import { editNode, nodeIn, rolloutOf, withDaemons } from '../helpers/fake-rollout.js';
import { assertRefused, configMap, resultOf, succeed } from '../helpers/fake-upgrade.js';

const UNIT = '/etc/systemd/system/nodeboot-balancer.service';
const storedIn = (api) => parseYamlFields(api.get(configMap('kubeadm-config')).data.ClusterConfiguration);
const balancerFilesOf = (machine) => Object.keys(machine.tree()).filter((path) => /balancer|api-servers/.test(path));
const serversOf = ({ machines }) => machines.map((machine) => serverIn(machine, 'kubelet'));

test.serial('every node gets the balancer from the cluster, and a second run changes nothing', async (t) => {
  const { world, cp1, cp2, w1 } = await balancedCluster(t, ['cp2', 'w1']);
  t.deepEqual([...serversOf(world), serverIn(cp2, 'admin'), ...publishedIn(await cp1.api())], Array(6).fill(LOCAL));
  t.regex(w1.read(UNIT), /^ExecStart=\/usr\/bin\/nodeboot balancer$/m);
  t.like(JSON.parse(cp2.read('/var/lib/nodeboot/balancer.json')), {
    own: 'https://10.0.0.12:6443',
    seeds: ['https://10.0.0.11:6443'],
  });
  t.is(cp2.pods.running('kube-apiserver').flag('shutdown-delay-duration'), '2s');
  for (const machine of world.machines) t.deepEqual((await machine.status()).problems, []);

  const again = await cp1.init({ ...BALANCED, '--local-balancer': undefined });
  t.false(again.changed, 'the cluster keeps it, whatever an init leaves out');
  t.is(again.outsideServer, 'https://10.0.0.11:6443');
  t.regex(again.joinCommand, /^nodeboot join 10\.0\.0\.11:6443,10\.0\.0\.12:6443 /);
  t.regex((await succeed(cp2, 'token create')).joinCommand, /^nodeboot join 10\.0\.0\.11:6443,10\.0\.0\.12:6443 /);
  t.false((await w1.join(AT_FIRST)).changed);
  const { items } = await succeed(w1, 'support-bundle /srv/node.tar.gz --dry-run');
  t.deepEqual(
    ['logs/nodeboot-balancer.log', 'files/var/lib/nodeboot/balancer.json'].filter((name) => !items.includes(name)),
    [],
  );
  await w1.reset();
  t.deepEqual([w1.balancer, balancerFilesOf(w1)], [undefined, []]);
});

test.serial('a worker joins through any of several addresses, though the first is gone', async (t) => {
  const { world, cp1, cp2 } = await balancedCluster(t, ['cp2', 'cp3']);
  await lose(cp1);
  const w1 = await world.machine('w1', WITH_NODEBOOT);
  const line = joinLine(cp2, '10.0.0.11,10.0.0.12:6443,https://10.0.0.13');
  await assertRefused(
    t,
    w1,
    line.replace(/sha256:\w{8}/, 'sha256:00000000'),
    /matches no --discovery-token-ca-cert-hash/,
  );
  await assertRefused(t, w1, `${joinLine(cp2, '10.0.0.11,10.0.0.77')} --timeout 5s`, /10\.0\.0\.11.*10\.0\.0\.77/);
  await assertRefused(t, w1, joinLine(cp2, '10.0.0.12,,'), /expected HOST:PORT/);
  await succeed(w1, line);
  t.truthy(nodeIn(await cp2.api(), 'w1'));
});

test.serial(
  'an endpoint beside the balancer is for administrators, and no second cluster is made at a named address',
  async (t) => {
    const { world, cp1 } = await balancedCluster(t, [], { ...JOINABLE, '--local-balancer': true });
    t.like(storedIn(await cp1.api()), {
      controlPlaneEndpoint: '127.0.0.1:7643',
      apiServer: { certSANs: ['api.example'] },
    });
    t.false((await cp1.init({ ...JOINABLE, '--local-balancer': true })).changed);
    t.regex(
      (await succeed(cp1, 'kubeconfig user --client-name ann')).kubeconfig,
      /server: https:\/\/10\.0\.0\.11:6443/,
    );
    const other = await world.machine('other', WITH_NODEBOOT);
    await assertRefused(
      t,
      other,
      'init --local-balancer --api-servers 10.0.0.12,10.0.0.11',
      /A cluster already answers at https:\/\/10\.0\.0\.11/,
    );
    await assertRefused(t, other, 'init --api-servers 10.0.0.12', /for a cluster with the local balancer/);
  },
);

test.serial('a host on which the balancer could not start is left as it is', async (t) => {
  const { world, cp1 } = await balancedCluster(t);
  const line = joinLine(cp1, '10.0.0.11');
  await assertRefused(t, await world.machine('w1'), line, /needs nodeboot at every boot/);
  await assertRefused(
    t,
    await world.machine('w2', { ...WITH_NODEBOOT, busyPorts: [7643] }),
    line,
    /port 7643, which is in use/,
  );
});

test.serial('status names a balancer that is down, and the daemon brings it back with its files', async (t) => {
  const { w1 } = await balancedCluster(t, ['w1']);
  w1.balancer = undefined;
  w1.remove(UNIT);
  t.regex((await outcome(w1.status())).problems[0], /^The balancer is not running/);
  await w1.daemonPass();
  t.deepEqual((await w1.status()).problems, []);
});

test.serial('a worker that has lost all its servers takes a new address from its join command', async (t) => {
  const { cp1, w1 } = await balancedCluster(t, ['w1']);
  readdress(cp1, '10.0.0.99');
  t.regex(
    (await succeed(cp1, 'init --apiserver-advertise-address 10.0.0.99')).warnings.join(),
    /with 10\.0\.0\.99:6443 as its address/,
  );
  await succeed(w1, 'join 10.0.0.99');
  t.deepEqual([serverIn(w1, 'kubelet'), (await w1.status()).problems], [LOCAL, []]);
});

test.serial(
  'a rollout moves a cluster to the balancer, kube-proxy last, and an undo moves it back, kube-proxy first',
  async (t) => {
    const { world, cp1, cp2, w1, api } = await withDaemons(t, await balancedCluster(t, ['cp2', 'w1'], JOINABLE));
    const before = serversOf(world);
    await assertRefused(t, cp1, 'init --local-balancer', /init cannot change that on the other nodes/);
    await assertRefused(t, cp1, 'rollout --local-balancer --selector a=b --yes', /No node matches|whole cluster/);
    const stranded = new Set();
    api.events.on('change', () => {
      if (publishedIn(api)[0] === LOCAL)
        for (const machine of world.machines) if (!machine.balancer) stranded.add(machine.hostname);
    });

    await succeed(cp1, 'rollout --local-balancer --yes');
    t.deepEqual([...serversOf(world), serverIn(cp2, 'admin'), ...publishedIn(api)], Array(6).fill(LOCAL));
    t.deepEqual(storedIn(api).apiServer.certSANs, ['api.example']);
    const { template } = api.get('/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy').spec;
    t.deepEqual(template.metadata.annotations, { 'nodeboot/api-server': LOCAL });
    t.false((await succeed(cp1, 'rollout --local-balancer --yes')).changed);
    t.false(
      (await cp1.init(JOINABLE)).changes.some(({ action }) => ['write', 'restart'].includes(action)),
      'the command that made the cluster takes nothing back',
    );
    await assertRefused(t, w1, 'rollback --yes', /did not have the local balancer then/);

    await succeed(cp1, 'rollout undo --to 1 --yes');
    await Promise.all(world.machines.map((machine) => machine.isIdle()));
    t.deepEqual([serversOf(world), publishedIn(api)], [before, Array(2).fill(`https://${ENDPOINT}`)]);
    t.is(serverIn(cp2, 'admin'), `https://${ENDPOINT}`);
    for (const machine of world.machines)
      t.deepEqual([machine.balancer, balancerFilesOf(machine), (await machine.status()).problems], [undefined, [], []]);
    t.deepEqual([...stranded], []);
  },
);

test.serial('a cluster without an endpoint gets the balancer, and then more control planes', async (t) => {
  const single = { ...BALANCED, '--local-balancer': undefined };
  const { world, cp1, w1, api } = await withDaemons(t, await balancedCluster(t, ['w1'], single));
  const { conditions } = nodeIn(api, 'w1').status;
  editNode(api, 'w1', { status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
  await assertRefused(t, cp1, 'rollout --local-balancer --yes', /cannot take the local balancer now: w1/);
  editNode(api, 'w1', { status: { conditions } });
  await succeed(cp1, rolloutOf(cp1, { Nodeboot: { localBalancer: true } }));
  t.is(serverIn(w1, 'kubelet'), LOCAL);

  const cp2 = await world.machine('cp2', WITH_NODEBOOT);
  await succeed(
    cp2,
    `${joinLine(cp1, '10.0.0.11')} --control-plane --certificate-key ${JOINABLE['--certificate-key']}`,
  );
  t.deepEqual(cp1.members(), ['cp1', 'cp2']);
  await assertRefused(t, cp1, 'rollout undo --yes', /several control planes need an endpoint/);
});

test.serial('a backup of a cluster with the balancer restores on a host of another address', async (t) => {
  const { world, cp1 } = await balancedCluster(t);
  await succeed(cp1, 'backup /srv/cluster.tar');
  const cp2 = await withBackup(world, 'cp2', readFileSync(`${cp1.root}/srv/cluster.tar`), WITH_NODEBOOT);
  await lose(cp1);
  await succeed(cp2, 'restore /srv/cluster.tar --yes');
  t.deepEqual(
    [serverIn(cp2, 'kubelet'), JSON.parse(cp2.read('/var/lib/nodeboot/balancer.json')).own],
    [LOCAL, 'https://10.0.0.12:6443'],
  );
});

test.serial("user-data that could be a replacement's must say where its cluster is", async (t) => {
  const desk = await fakeWorld(t).machine('desk', WITH_NODEBOOT);
  await succeed(desk, 'certs ca --out /srv/ca');
  const line = `user-data init --local-balancer --ca /srv/ca --token ${JOINABLE['--token']} --upload-certs --certificate-key ${JOINABLE['--certificate-key']}`;
  t.regex((await resultOf(desk, line)).error.hint, /--api-servers/);
  t.regex((await succeed(desk, `${line} --api-servers 10.0.0.1,10.0.0.2`)).userData, /localBalancer: true/);
});
