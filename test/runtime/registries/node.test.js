// The commands, on fake machines.
import { existsSync, statSync } from 'node:fs';
import test from 'ava';
import { parse } from 'smol-toml';
import { CriError } from '../../../src/host/cri/cri.ts';
import { bake, parseConfig } from '../../../src/index.ts';
import { AS_CONTROL_PLANE, fakeCluster, fakeWorld, outcome } from '../../helpers/fake-control-plane.js';
import { BACKUP, backedUp, lose, withBackup } from '../../helpers/fake-recovery.js';
import { registriesYaml, serverCertificate } from '../../helpers/registries.js';

const { ca, key } = await serverCertificate('127.0.0.1');
const CONTAINERD = '/etc/containerd/config.toml';
const WITH_PATH =
  'version = 3\nplugins."io.containerd.cri.v1.images".registry.config_path = "/etc/containerd/certs.d"\n';
const KUBELET_LOGINS = '/var/lib/kubelet/config.json';
const DROP_IN = '/etc/nodeboot/config.d/50.yaml';
const LOGIN = { username: 'me', password: 'hunter2 "x"\\' };
const AUTH = btoa(`me:${LOGIN.password}`);
const SECRET = new RegExp(`hunter2|${AUTH.slice(0, 12)}`);
const HEADER = { Authorization: `Basic ${AUTH}` };
const PULL = ['pull', 'resolve'];

const given = (registries, more) => ({ Nodeboot: { registries, ...more } });
const toml = async (machine, path) => structuredClone(parse(await machine.disk.read(path)));
const hostsOf = (machine, name) => toml(machine, `/etc/containerd/certs.d/${name}/hosts.toml`);
const leftOf = (machine) =>
  Object.keys(machine.tree()).filter((path) => /containerd\/|containers\/|registries|config\.json/.test(path));

async function worker(t, files) {
  const w1 = await (await fakeCluster(t)).world.machine('w1');
  w1.write({ [CONTAINERD]: WITH_PATH, ...files });
  return w1;
}

test.serial('each server gets its own CA and login, and only root can read a password', async (t) => {
  const w1 = await worker(t, { '/srv/ca.pem': ca + key });
  const registries = {
    '*': { mirrors: ['https://m.example/cache', 'http://10.0.0.9:5000'] },
    'm.example': { mirrors: [], caFile: '/srv/ca.pem', ...LOGIN },
    'docker.io': { username: 'hub', password: 'hunter2-hub' },
  };
  const dry = await w1.join({ '--dry-run': true }, given(registries));
  t.regex(dry.diff, /write \/etc\/containerd\/nodeboot-hosts\/_default\/hosts\.toml/);
  t.deepEqual(leftOf(w1), [CONTAINERD]);
  await w1.join({}, given(registries));

  const access = { ca: '/etc/containerd/nodeboot-hosts/m.example/ca.crt', header: HEADER };
  const host = {
    'https://m.example/v2/cache': { capabilities: PULL, override_path: true, ...access },
    'http://10.0.0.9:5000/v2': { capabilities: PULL },
  };
  t.deepEqual(await hostsOf(w1, '_default'), { host });
  t.deepEqual(Object.keys((await hostsOf(w1, '_default')).host), Object.keys(host));
  t.deepEqual(await hostsOf(w1, 'docker.io'), { header: { Authorization: `Basic ${btoa('hub:hunter2-hub')}` }, host });
  t.deepEqual(await hostsOf(w1, 'm.example'), { ...access, host: {} });
  t.is(w1.read(access.ca).trim(), ca.trim());
  // From the kubelet, containerd would pass Docker Hub's login on to the mirrors.
  t.deepEqual(JSON.parse(w1.read(KUBELET_LOGINS)), { auths: { 'm.example': { auth: AUTH, writtenBy: 'nodeboot' } } });

  const without = await w1.join({ '--dry-run': true }, given({ 'm.example': { mirrors: [] } }));
  t.regex(without.diff, /^-Authorization = <redacted>$/m);
  t.notRegex([dry.diff, without.diff, ...w1.lines, w1.read('/var/lib/nodeboot/state.json')].join(), SECRET);
  for (const [path, text] of Object.entries(w1.tree()))
    if (SECRET.test(text)) t.is(statSync(w1.root + path).mode & 0o777, 0o600, path);
});

test.serial('a login outlives the file that gave it, and goes with its entry', async (t) => {
  const secrets = '/etc/nodeboot/config.d/51.yaml';
  const w1 = await worker(t, {
    [DROP_IN]: registriesYaml({ 'a.example': { username: 'me' } }, { deleteOnSuccess: [secrets] }),
    [secrets]: registriesYaml({ 'a.example': { password: LOGIN.password } }),
  });
  const {
    ENDPOINT,
    '--token': token,
    '--discovery-token-ca-cert-hash': [pin],
  } = w1.world.joinOptions();
  const line = `nodeboot join ${ENDPOINT} --token ${token} --discovery-token-ca-cert-hash ${pin}`;
  t.like(await w1.cli(line), { exitCode: 0 });
  t.false(existsSync(w1.root + secrets));
  t.like(await w1.daemonPass(), { changed: false });
  t.deepEqual((await outcome(w1.status())).problems, []);
  for (const again of [line, 'nodeboot upgrade node']) t.like(await w1.cli(again), { exitCode: 0 });
  w1.remove('/etc/containerd/nodeboot-hosts');
  await w1.daemonPass();
  t.like(await hostsOf(w1, 'a.example'), { header: HEADER });

  // The password is for that user only.
  w1.write({ [DROP_IN]: registriesYaml({ 'a.example': { username: 'you' } }) });
  t.regex(
    (await outcome(w1.daemonPass())).error.message,
    /50\.yaml:\d+: registries\.a\.example\.username: expected a pass/,
  );
  t.like(await hostsOf(w1, 'a.example'), { header: HEADER });

  w1.write({ [DROP_IN]: registriesYaml(undefined) });
  await w1.daemonPass();
  t.deepEqual(leftOf(w1), [CONTAINERD]);
});

test.serial("with 'drift: report' the daemon takes a new password, and leaves an edit", async (t) => {
  const w1 = await worker(t, { '/srv/password': 'first\n' });
  await w1.join(
    {},
    given({ 'a.example': { username: 'me', passwordFile: '/srv/password' } }, { daemon: { drift: 'report' } }),
  );
  w1.write({ '/srv/password': `${LOGIN.password}\n` });
  await w1.daemonPass();
  t.like(await hostsOf(w1, 'a.example'), { header: HEADER });
  w1.write({ '/etc/containerd/nodeboot-hosts/a.example/hosts.toml': '[host]\n' });
  t.like(await w1.daemonPass(), { changed: false });
  t.regex((await outcome(w1.status())).problems.join(), /a\.example\/hosts\.toml/);
});

test.serial('a join that leaves the field out keeps it, until it is unset', async (t) => {
  const w1 = await worker(t);
  await w1.join({}, given({ 'a.example': LOGIN }));
  t.like(await w1.join(), { changed: false });
  t.true(w1.said(/Keeping what this run leaves out: registries/)());
  await w1.join({ '--unset': ['registries'] });
  t.deepEqual(leftOf(w1), [CONTAINERD]);
});

test.serial("others' logins stay beside nodeboot's, and others' settings for a host stop the run", async (t) => {
  const others = { auths: { 'b.example': { auth: 'eDp5' } }, credHelpers: {} };
  const foreign = '/etc/containerd/certs.d/c.example_5000_/hosts.toml';
  const w1 = await worker(t, { [KUBELET_LOGINS]: JSON.stringify(others), [foreign]: '' });
  const before = w1.snapshot();
  for (const [host, message] of [
    ['b.example', /already has another login for b\.example/],
    ['c.example:5000', /c\.example_5000_ has settings for containerd that nodeboot did not write/],
  ])
    t.regex((await outcome(w1.join({}, given({ [host]: LOGIN })))).error.message, message);
  t.deepEqual(w1.snapshot(), before);

  await w1.join({}, given({ 'docker.io': LOGIN }));
  t.deepEqual(Object.keys(JSON.parse(w1.read(KUBELET_LOGINS)).auths), ['b.example', 'https://index.docker.io/v1/']);
  await w1.join({}, given({}));
  t.deepEqual(JSON.parse(w1.read(KUBELET_LOGINS)), others);
  await w1.join({}, given({ 'docker.io': LOGIN }));
  await w1.reset();
  t.deepEqual(leftOf(w1), [foreign, CONTAINERD]);
});

/** A runtime that lacks every image, and pulls only what its files and the login allow. */
function watchPulls(machine, allows) {
  const pulls = [];
  machine.pods.cri.hasImage = async (image) => pulls.some((pull) => pull.image === image);
  machine.pods.cri.pullImage = async (image, _, login) => {
    if (!allows(login)) throw new CriError('failed', '401 Unauthorized');
    pulls.push({ image, hasManifests: existsSync(`${machine.root}/etc/kubernetes/manifests/etcd.yaml`) });
  };
  return pulls;
}

const MIRRORED = { 'registry.k8s.io': { mirrors: ['https://m.example'] }, 'm.example': LOGIN };
const hasMirror = (machine) => existsSync(`${machine.root}/etc/containerd/nodeboot-hosts/registry.k8s.io/hosts.toml`);
const isForMirror = (login) => login?.serverAddress === 'https://m.example' && login.password === LOGIN.password;

test.serial(
  'an init pulls after the registries are set up and before all else, and a failed pull undoes them',
  async (t) => {
    const cp1 = await fakeWorld(t).machine('cp1');
    cp1.write({ [CONTAINERD]: WITH_PATH });
    const pulls = watchPulls(cp1, (login) => hasMirror(cp1) && isForMirror(login));
    const before = cp1.snapshot();
    const wrong = given({ ...MIRRORED, 'm.example': { username: 'me', password: 'wrong' } });
    t.regex((await outcome(cp1.init({}, wrong))).error.message, /Cannot pull .*401/);
    t.deepEqual(cp1.snapshot(), before);
    await cp1.init({}, given(MIRRORED));
    t.deepEqual(
      pulls.map(({ hasManifests }) => hasManifests),
      Array(6).fill(false),
    );
  },
);

test.serial("'config images pull' sets the registries up on a host that is no node yet", async (t) => {
  const cp1 = await fakeWorld(t).machine('cp1');
  cp1.write({ [CONTAINERD]: WITH_PATH, [DROP_IN]: registriesYaml(MIRRORED) });
  const pulls = watchPulls(cp1, (login) => hasMirror(cp1) && isForMirror(login));
  t.like(await cp1.cli('nodeboot config images pull'), { exitCode: 0 });
  t.is(pulls.length, 7);
});

test.serial('a control plane that joins pulls through the mirror', async (t) => {
  const cp2 = await (await fakeCluster(t)).world.machine('cp2', { files: { [CONTAINERD]: WITH_PATH } });
  const pulls = watchPulls(cp2, (login) => hasMirror(cp2) && isForMirror(login));
  await cp2.join(AS_CONTROL_PLANE, given(MIRRORED));
  t.is(pulls.length, 4);
});

test.serial('a backup has no password, and a restore on a new machine says so or uses one that is there', async (t) => {
  const files = { [CONTAINERD]: WITH_PATH, '/srv/registries.yaml': registriesYaml(MIRRORED) };
  const { world, cp1, bytes } = await backedUp(t, { files, documents: given(MIRRORED) });
  t.notRegex(bytes.toString(), SECRET);
  await lose(cp1);
  const cp2 = await withBackup(world, 'cp2', bytes, { files });
  const pulls = watchPulls(cp2, (login) => hasMirror(cp2) && isForMirror(login));
  const { stderr } = await cp2.cli(`nodeboot restore ${BACKUP} --yes`);
  t.regex(stderr, /m\.example\.username: expected a password[^]*Cannot pull/);
  t.like(await cp2.cli('nodeboot config images pull --config /srv/registries.yaml'), { exitCode: 0 });
  pulls.length = 0;
  t.like(await cp2.cli(`nodeboot restore ${BACKUP} --yes`), { exitCode: 0 });
  t.true(pulls.length > 0);
});

test.serial('a bake pulls with a login and keeps none, and refuses an image that holds one', async (t) => {
  const builder = await fakeWorld(t).machine('builder');
  builder.write({ [CONTAINERD]: WITH_PATH });
  const pulls = watchPulls(builder, (login) => hasMirror(builder) && isForMirror(login));
  const bakeWith = (registries) =>
    outcome(
      builder.run((context) => bake(parseConfig('join', registriesYaml(registries)), context, { command: ['/n'] })),
    );
  t.falsy((await bakeWith(MIRRORED)).error);
  t.is(pulls.length, 2);
  t.notRegex(JSON.stringify(builder.tree()), SECRET);
  t.like(await bakeWith({ ...MIRRORED, 'm.example': { username: 'me' } }), { changed: false, error: undefined });

  builder.write({ [DROP_IN]: registriesYaml(MIRRORED), '/srv/password': 'x' });
  const { error } = await bakeWith({ 'm.example': { username: 'me', passwordFile: '/srv/password' } });
  t.regex(error.message, /password is in \/srv\/password[^]*password is in \/etc\/nodeboot\/config\.d\/50\.yaml/);
});

async function withCrio(t, files) {
  const w1 = await worker(t, files);
  w1.remove('/etc/containerd');
  w1.pods.cri.version = async () => ({ name: 'cri-o', version: '1.34.0', api: 'v1' });
  w1.services.crio = { active: true, pid: 7 };
  w1.reloads = [];
  w1.intercept = ({ host, ...context }) => {
    const run = async (program, args, options) => {
      if (`${program} ${args.join(' ')}` !== 'systemctl reload crio') return host.exec.run(program, args, options);
      w1.reloads.push(existsSync(w1.root + CRIO_MIRRORS));
      return { exitCode: 0, stdout: '', stderr: '' };
    };
    return { ...context, host: { ...host, exec: { ...host.exec, run } } };
  };
  return w1;
}

const CRIO_MIRRORS = '/etc/containers/registries.conf.d/50-nodeboot.conf';

test.serial('CRI-O gets mirrors, CAs and logins, and is reloaded when the mirrors come or go', async (t) => {
  const w1 = await withCrio(t);
  const registries = {
    'quay.io': { mirrors: ['https://m.example/quay', 'http://10.0.0.9:5000'] },
    'm.example': { ca, ...LOGIN },
    'docker.io': { mirrors: ['https://m.example'] },
  };
  w1.kubeletError = () => 'Error: no';
  t.is((await outcome(w1.join({}, given(registries)))).error.exitCode, 6);
  t.deepEqual([w1.reloads.splice(0), leftOf(w1)], [[true, false], []]);

  w1.kubeletError = () => undefined;
  await w1.join({}, given(registries));
  t.deepEqual((await toml(w1, CRIO_MIRRORS)).registry, [
    { prefix: 'docker.io', location: 'docker.io', mirror: [{ location: 'm.example' }] },
    {
      prefix: 'quay.io',
      location: 'quay.io',
      mirror: [{ location: 'm.example/quay' }, { location: '10.0.0.9:5000', insecure: true }],
    },
  ]);
  t.is(w1.read('/etc/containers/certs.d/m.example/nodeboot.crt').trim(), ca.trim());
  t.like(JSON.parse(w1.read('/root/.config/containers/auth.json')), { auths: { 'm.example': { auth: AUTH } } });
  t.like(await w1.daemonPass(), { changed: false });
  await w1.reset();
  t.deepEqual([w1.reloads, leftOf(w1)], [[true, false], []]);
});

test.serial("CRI-O's own auth file is used, and what CRI-O cannot do is refused", async (t) => {
  const w1 = await withCrio(t, {
    '/etc/crio/crio.conf.d/10.conf': '[crio.image]\nglobal_auth_file = "/etc/crio/auth.json"',
    '/etc/containers/registries.conf': '[[registry]]\nlocation = "quay.io"\nblocked = true',
  });
  const refusal = async (host, mirror) =>
    (await outcome(w1.join({}, given({ [host]: { mirrors: [mirror] } })))).error.message;
  t.regex(await refusal('*', 'https://m.example'), /no mirror for all registries/);
  t.regex(await refusal('quay.io', 'https://m.example'), /registries\.conf has settings for quay\.io/);
  t.regex(await refusal('ghcr.io', 'https://m.example/api/v2'), /cannot use the mirror/);
  await w1.join({}, given({ 'a.example': LOGIN }));
  t.like(JSON.parse(w1.read('/etc/crio/auth.json')), { auths: { 'a.example': { auth: AUTH } } });
});

test.serial("CRI-O would give a pull's login to the registry, so a mirror's is not passed", async (t) => {
  const w1 = await withCrio(t, { [DROP_IN]: registriesYaml(MIRRORED) });
  const pulls = watchPulls(w1, (login) => login === undefined);
  t.like(await w1.cli('nodeboot config images pull'), { exitCode: 0 });
  t.is(pulls.length, 7);
});
