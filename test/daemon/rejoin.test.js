// The first control plane's user-data, on the machine that founds the cluster and on those that replace it.
import { gunzipSync } from 'node:zlib';
import test from 'ava';
import { parse } from 'yaml';
import { core, manifestText } from '../helpers/addons.js';
import { outputOf } from '../helpers/commands.js';
import { configText } from '../helpers/config-text.js';
import { killWhen } from '../helpers/disturb.js';
import { skip } from '../helpers/fake-clock.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { CERTIFICATE_KEY, ENDPOINT, fakeWorld } from '../helpers/fake-control-plane.js';
import { lose } from '../helpers/fake-recovery.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

// Each command that is killed leaves its signal handlers.
process.setMaxListeners(0);

const PASS = 'daemon pass';

/** Gives a function that makes a machine with the files of one user-data. */
async function withUserData(t, more = '') {
  const world = fakeWorld(t);
  const desk = await world.machine('desk', {
    files: {
      '/srv/cluster.yaml': configText({ Cluster: { encryptionAlgorithm: 'ECDSA-P256' } }),
      '/srv/app.yaml': manifestText(core('ConfigMap', 'app')),
    },
  });
  await succeed(desk, 'certs ca --out /srv/pki --config /srv/cluster.yaml');
  const joinable = `--control-plane-endpoint ${ENDPOINT} --token ${TOKEN} --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  const line = `nodeboot user-data init --config /srv/cluster.yaml --ca /srv/pki --addon /srv/app.yaml ${joinable}`;
  const written = parse(await outputOf(desk, `${line} --node-label pool=cp --timeout 90s${more}`)).write_files;
  const files = written.map(({ path, content, encoding }) => [
    path,
    encoding ? gunzipSync(Buffer.from(content, 'base64')) : content,
  ]);
  return (name) => world.machine(name, { files: Object.fromEntries(files) });
}

const killAt = (machine, pattern) =>
  killWhen(
    machine,
    (change) => pattern.test(change),
    () => resultOf(machine, PASS),
  );

test.serial('the first machine founds the cluster and the next joins it, also if they are killed', async (t) => {
  const boot = await withUserData(t);
  const machines = [];
  for (const name of ['cp1', 'cp2']) {
    const machine = await boot(name);
    machines.push(machine);
    for (const moment of [/write \S+kube-apiserver\.yaml/, /^api /, /remove \S+secrets\.yaml/, /remove \S+first-boot/])
      await killAt(machine, moment);
    t.like(await succeed(machine, PASS), { daemon: { phase: 'member' } });
    t.like(await succeed(machine, PASS), { changed: false, warnings: [] });
    t.notRegex(JSON.stringify(machine.tree()), new RegExp(`${TOKEN}|${CERTIFICATE_KEY}`));
  }
  t.deepEqual(machines[1].members(), ['cp1', 'cp2']);
  const api = await machines[1].api();
  t.is(api.get('/api/v1/nodes/cp2').metadata.labels.pool, 'cp');
  t.truthy(api.get('/api/v1/namespaces/default/configmaps/app'));
});

test.serial('a machine that has seen its cluster founds no other once that is down', async (t) => {
  const boot = await withUserData(t);
  const [cp1, cp2] = [await boot('cp1'), await boot('cp2')];
  await succeed(cp1, PASS);
  await killAt(cp2, /write \S+first-boot/);
  await lose(cp1);
  t.regex((await cp2.cli(`nodeboot ${PASS}`)).stderr, /makes no cluster: a cluster with its CA answers/);
  cp2.remove('/etc/nodeboot/config.d/51-user-data-secrets.yaml');
  t.false((await resultOf(cp2, PASS)).ok);
  t.deepEqual(cp2.podStarts, []);
});

test.serial('an old CA founds no cluster, unless initWithin is 0', async (t) => {
  const [cp1, cp2] = [await (await withUserData(t))('cp1'), await (await withUserData(t, ' --init-within 0'))('cp2')];
  skip(169 * 3_600_000);
  const { exitCode, stderr } = await cp1.cli(`nodeboot ${PASS}`);
  t.regex(stderr, /makes no cluster: by initWithin/);
  t.deepEqual([exitCode === 0, cp1.podStarts], [false, []]);
  await succeed(cp2, PASS);
  t.deepEqual(cp2.members(), ['cp2']);
});
