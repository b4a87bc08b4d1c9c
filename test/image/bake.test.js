import { rmSync, symlinkSync } from 'node:fs';
import { hostname } from 'node:os';
import test from 'ava';
import { parseConfig } from '../../src/config/config.ts';
import { bake } from '../../src/image/bake.ts';
import { keyPair } from '../helpers/age.js';
import { nodeboot, nodebootJson } from '../helpers/cli.js';
import { configText } from '../helpers/config-text.js';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { field, message, runtimeReplies } from '../helpers/fake-cri.js';
import { CONTAINERD_SOCKET, JOIN_YAML, KUBELET_YAML, fakeMachine } from '../helpers/fake-host.js';
import { makeTree, readTree } from '../helpers/tree.js';

const CONFIG = '/etc/nodeboot/config.yaml';
const UNITS = '/etc/systemd/system';
const KUBELET = `#!/bin/sh
[ "$1" = --version ] && echo Kubernetes v1.33.4 && exit
case "$*" in *--nonsense*) echo 'Error: unknown flag: --nonsense' ;; *) echo 'no lock file specified' ;; esac >&2
exit 1
`;

const makeImage = (t, files) =>
  makeTree(t, { '/opt/bin/kubelet': KUBELET, '/usr/local/bin/nodeboot': '#!/bin/sh\n', ...files });
const bakeIn = (root, ...args) => nodebootJson(['bake', '--root', root, ...args]);

test.serial("a tree is baked from its own programs and config, with nothing of the builder's", async (t) => {
  const root = makeImage(t, { [CONFIG]: 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\nprofile: kops\n' });
  t.is((await bakeIn(root, '--verify')).exitCode, 3);
  const before = readTree(root);
  t.true((await bakeIn(root, '--dry-run')).json.changed);
  t.deepEqual(readTree(root), before);

  t.like((await bakeIn(root)).json, { ok: true, facts: { kubeletVersion: { value: '1.33.4' } } });
  const tree = readTree(root);
  t.regex(tree[`${UNITS}/kubelet.service.d/10-nodeboot.conf`], /^ExecStart=\/opt\/bin\/kubelet /m);
  t.regex(tree[`${UNITS}/nodeboot.service`], /^ExecStart=\/usr\/local\/bin\/nodeboot daemon$/m);
  t.regex(tree['/etc/sysctl.d/90-nodeboot.conf'], /kernel\.panic = 10/);
  for (const name of ['kubelet', 'nodeboot'])
    t.is(tree[`${UNITS}/multi-user.target.wants/${name}.service`], `-> ${UNITS}/${name}.service`);
  t.deepEqual(
    Object.keys(tree).filter((path) => path.startsWith('/var/')),
    [],
  );
  t.false(JSON.stringify(tree).includes(root));
  t.false(Object.values(tree).some((text) => text.split(/[\s=]/).includes(hostname())));

  t.like((await bakeIn(root)).json, { ok: true, changed: false });
  t.is((await bakeIn(root, '--verify')).exitCode, 0);
  rmSync(`${root}/usr/local/bin/nodeboot`);
  t.regex((await bakeIn(root, '--verify')).json.error.message, /nodeboot is not installed/);
});

test.serial("an add-on that the image's config names is checked", async (t) => {
  const config = 'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\naddons: [app.yaml]\n';
  const root = makeImage(t, { [CONFIG]: config, '/etc/nodeboot/app.yaml': '\nkind: Pod\n' });
  const before = readTree(root);
  t.regex((await bakeIn(root)).json.error.message, /app\.yaml:2: expected apiVersion/);
  t.deepEqual(readTree(root), before);
});

test.serial("a package's units are enabled and not replaced, and a masked one is refused", async (t) => {
  const root = makeImage(t, {
    '/usr/lib/systemd/system/kubelet.service': '[Service]\nExecStart=/opt/bin/kubelet\n',
    '/usr/lib/systemd/system/nodeboot.service': '[Service]\nExecStart=/usr/local/bin/nodeboot daemon\n',
  });
  await bakeIn(root);
  const tree = readTree(root);
  for (const name of ['kubelet', 'nodeboot']) {
    t.is(tree[`${UNITS}/${name}.service`], undefined);
    t.is(tree[`${UNITS}/multi-user.target.wants/${name}.service`], `-> /usr/lib/systemd/system/${name}.service`);
  }
  symlinkSync('/dev/null', `${root}${UNITS}/nodeboot.service`);
  t.regex((await bakeIn(root)).json.error.message, /nodeboot\.service is masked/);
});

const args = (list) => `${JOIN_YAML}nodeRegistration: {kubeletExtraArgs: ${list}}\n`;

for (const [what, files, exitCode, pattern] of [
  ['a kubeconfig', { '/etc/kubernetes/kubelet.conf': '' }, 3, /kubelet\.conf/],
  ["a CA's key", { '/etc/kubernetes/pki/etcd/ca.key': '' }, 3, /etcd\/ca\.key/],
  ["a kubelet's key", { '/var/lib/kubelet/pki/kubelet.key': '' }, 3, /kubelet\.key/],
  ['a token file', { '/etc/nodeboot/token': TOKEN }, 3, /\/etc\/nodeboot\/token/],
  ['a token in the config', { [CONFIG]: `${JOIN_YAML}discovery: {tlsBootstrapToken: ${TOKEN}}\n` }, 3, /config\.yaml/],
  [
    'a certificate key',
    { [CONFIG]: `${JOIN_YAML}controlPlane: {certificateKey: ${'ab'.repeat(32)}}\n` },
    3,
    /the config/,
  ],
  ["cloud-init's copy of a token", { '/var/lib/cloud/instances/i-1/user-data.txt': TOKEN }, 3, /user-data\.txt/],
  ['a joined name', { '/var/lib/nodeboot/state.json': '{}' }, 3, /state\.json/],
  ['a name in the config', { [CONFIG]: `${JOIN_YAML}nodeRegistration: {name: w1}\n` }, 3, /every node w1/],
  ['a flag that its kubelet has lost', { [CONFIG]: args('{container-runtime: remote}') }, 2, /removed in 1\.27/],
  ['a flag that its kubelet refuses', { [CONFIG]: args('{nonsense: 1}') }, 2, /unknown flag/],
  ['a field that its kubelet lacks', { [CONFIG]: `${KUBELET_YAML}tlsCurvePreferences: []\n` }, 2, /added in 1\.36/],
  [
    'a lost flag in its defaults',
    { '/etc/default/kubelet': 'KUBELET_EXTRA_ARGS=--network-plugin=cni' },
    3,
    /default\/kubelet/,
  ],
]) {
  test.serial(`an image with ${what} is refused, and left as it is`, async (t) => {
    const root = makeImage(t, files);
    const before = readTree(root);
    const result = await bakeIn(root);
    t.is(result.exitCode, exitCode);
    t.regex(result.json.error.message, pattern);
    t.false((result.stdout + result.stderr).includes(TOKEN));
    t.deepEqual(readTree(root), before);
  });
}

async function builder(t, settings) {
  const machine = await fakeMachine(t, { runtime: false, ...settings });
  const replies = runtimeReplies({ reports: 'systemd', config: { sandboxImage: 'mirror.example/pause:3.8' } });
  await machine.serveCri(CONTAINERD_SOCKET, { ...replies, ImageStatus: message(), PullImage: field(1, 'sha256:0') });
  const run = (options) =>
    bake(parseConfig('join', ''), machine.context(), { command: ['/usr/bin/nodeboot'], ...options });
  const pulled = async (options) =>
    (await run(options)).changes
      .filter(({ action }) => action === 'pull')
      .map(({ target }) => target)
      .sort();
  return { machine, pulled };
}

test.serial("a running runtime gets its role's missing images, with the pause image that it names", async (t) => {
  const { pulled } = await builder(t);
  t.deepEqual(await pulled(), ['mirror.example/pause:3.8', 'registry.k8s.io/kube-proxy:v1.34.3']);
  const images = await pulled({ role: 'control-plane' });
  t.is(images.length, 7);
  t.true(images.includes('registry.k8s.io/etcd:3.6.5-0'));
});

test.serial("in a chroot, the builder's runtime is left alone", async (t) => {
  const { pulled } = await builder(t, { outputs: { 'systemd-detect-virt': '' }, files: { '/usr/bin/kubelet': '#!' } });
  t.deepEqual(await pulled(), []);
});

test.serial('a join on a baked host writes no unit', async (t) => {
  const { machine, pulled } = await builder(t, { cluster: await startCluster(t) });
  await pulled();
  const { changes } = await machine.join();
  t.deepEqual(
    changes.filter(({ target }) => /systemd|sysctl\.d|modules-load/.test(target)),
    [],
  );
});

test.serial(
  'a schedule of encrypted backups goes into an image and into user-data, but not with a secret key',
  async (t) => {
    const { key, secret } = await keyPair(1);
    const command = ['rclone', 'rcat', 'vault:$(NODEBOOT_BACKUP_NAME)'];
    const imageWith = (given) =>
      makeImage(t, {
        [CONFIG]: configText({ NodebootConfiguration: { daemon: { backup: { command, encryptTo: [given] } } } }),
      });
    const userData = (root) => nodeboot(['user-data', 'init', '--config', root + CONFIG]);
    const root = imageWith(key);
    t.like((await bakeIn(root)).json, { ok: true });
    const { stdout } = await userData(root);
    for (const word of [...command, key]) t.true(stdout.includes(`- ${word}\n`), word);

    const wrong = imageWith(secret);
    for (const refused of [await bakeIn(wrong), await userData(wrong)]) {
      t.regex(refused.stderr, /found a secret key/);
      t.false((refused.stdout + refused.stderr).includes(secret));
    }
  },
);
