// Installs as a part of a node's life, on fake machines.
import test from 'ava';
import { disturb, killWhen } from '../helpers/disturb.js';
import { TOKEN } from '../helpers/fake-cluster.js';
import { ENDPOINT, fakeCluster, fakeWorld } from '../helpers/fake-control-plane.js';
import { KUBERNETES, fakeMirror, program } from '../helpers/fake-mirror.js';
import { linkedVersions, stockMachine } from '../helpers/fake-stock.js';
import { APPLY, NEW, assertRefused, oldCluster, resultOf, succeed, tagsOf } from '../helpers/fake-upgrade.js';

// Each command that is killed leaves its signal handlers.
process.setMaxListeners(0);

const joinOf = (world) =>
  `join ${ENDPOINT} --token ${TOKEN} --discovery-token-ca-cert-hash ${world.joinOptions()['--discovery-token-ca-cert-hash']}`;

async function stockWorker(t, { version = '1.34.3', files } = {}) {
  const [{ world, cp1 }, mirror] = [await (version === '1.34.3' ? fakeCluster(t) : oldCluster(t)), await fakeMirror()];
  return { world, cp1, mirror, w1: await stockMachine(world, 'w1', mirror, files), join: `${joinOf(world)} --install` };
}

/** A worker that nodeboot has installed at 1.33.4, in a cluster that has gone on to 1.34.3. */
async function workerBehind(t) {
  const setting = await stockWorker(t, { version: '1.33.4' });
  await succeed(setting.w1, `${setting.join} --containerd-version 2.1.9`);
  await succeed(setting.cp1, APPLY);
  return setting;
}

const storeOf = (machine) =>
  Object.keys(machine.tree()).filter((path) => /nodeboot\/(kubelet\/.*kubelet$|\.drafts\/)/.test(path));

test.serial(
  "a join takes the cluster's version, and a second one leaves the node alone after the cluster has moved",
  async (t) => {
    const { w1, join, mirror } = await workerBehind(t);
    t.deepEqual(linkedVersions(w1), ['1.33.4', '1.33.4', '2.1.9', '1.4.3', '1.9.1']);
    t.deepEqual([w1.kubeletProcess().args[0], w1.containerd.version], ['/usr/local/bin/kubelet', 'containerd v2.1.9']);
    mirror.requests.length = 0;
    t.false((await succeed(w1, join)).changed);
    t.deepEqual([(await succeed(w1, 'status')).problems, mirror.requests], [[], []]);
  },
);

test.serial('a dry run on a stock host shows the install and the node, and changes nothing', async (t) => {
  const { w1, join, mirror } = await stockWorker(t);
  const before = w1.snapshot();
  for (const line of [join, 'init --install --kubernetes-version 1.34.3']) {
    const { diff, warnings } = await succeed(w1, `${line} --dry-run`);
    for (const text of [
      '# download kubelet 1.34.3 from https://dl.k8s.io/',
      '# start containerd',
      '+ExecStart=/usr/local/bin/kubelet ',
    ])
      t.true(diff.includes(text), text);
    t.deepEqual(warnings, []);
  }
  t.deepEqual([w1.snapshot(), mirror.requests], [before, []]);
});

test.serial(
  'nothing is installed without the option, for a cluster that is not trusted, or for a bad config',
  async (t) => {
    const { w1, join, mirror } = await stockWorker(t);
    const { warnings } = await assertRefused(
      t,
      w1,
      join.replace('--install', '--mirror https://m.example'),
      /No kubelet is installed/,
    );
    t.regex(warnings[0], /^Without --install, nothing is installed: --mirror is not used/);
    await assertRefused(t, w1, join.replace(/sha256:\w+/, `sha256:${'0'.repeat(64)}`), /pin|CA/);
    await assertRefused(
      t,
      w1,
      'init --install --kubernetes-version 1.34.3 --service-cidr 10.0.0.0/30',
      /10\.0\.0\.0\/30/,
    );
    await assertRefused(t, w1, `${join} --bundle-sha256 ${'0'.repeat(64)}`, /no bundle/);
    t.deepEqual(mirror.requests, []);
  },
);

test.serial("a kubelet of the cluster's minor version is kept, and a package's of another is named", async (t) => {
  const { w1, join } = await stockWorker(t, { files: { '/usr/bin/kubelet': program('Kubernetes v1.32.0') } });
  const { error } = await assertRefused(
    t,
    w1,
    join,
    /^\/usr\/bin\/kubelet, of the package kubelet, is 1\.32\.0, and kubelet 1\.34 is needed$/,
  );
  t.regex(error.hint, /remove the package kubelet/);
  w1.write({ '/usr/bin/kubelet': program('Kubernetes v1.34.1') });
  await succeed(w1, join);
  t.deepEqual(linkedVersions(w1), [undefined, '1.34.1', '2.3.4', '1.4.3', '1.9.1']);
});

test.serial("init keeps a package's kubelet of its minor version, and install takes only the very one", async (t) => {
  const files = { '/usr/bin/kubelet': program('Kubernetes v1.34.1') };
  const cp = await stockMachine(fakeWorld(t), 'cp', await fakeMirror(), files);
  await assertRefused(t, cp, 'install --kubernetes-version 1.34.3', /is 1\.34\.1, and kubelet 1\.34\.3 is needed/);
  await succeed(cp, 'init --install --kubernetes-version 1.34.3');
  t.deepEqual([cp.kubeletVersion, tagsOf(cp)], ['1.34.1', NEW]);
});

test.serial('a containerd that does not start is quoted, and all is undone', async (t) => {
  const { w1, join } = await stockWorker(t, { files: { '/etc/containerd/config.toml': 'broken' } });
  w1.containerdError = (config) => config === 'broken' && 'containerd: failed to load TOML';
  t.false((await assertRefused(t, w1, join, /^containerd exited: containerd: failed to load TOML$/)).changed);
  t.false(w1.containerd.active);
});

test.serial('containerd gets the proxy, in a file that only root reads and that no image has', async (t) => {
  const [world, mirror] = [fakeWorld(t), await fakeMirror()];
  const [host, image] = [
    await stockMachine(world, 'a', mirror),
    await stockMachine(world, 'b', mirror, { '/usr/bin/nodeboot': program('') }),
  ];
  for (const { env } of [host, image])
    Object.assign(env, { https_proxy: 'http://me:a$"b@proxy.example', NO_PROXY: '10.0.0.0/8' });
  t.notRegex((await succeed(host, 'install --dry-run')).diff, /proxy\.example/);
  t.regex((await succeed(host, 'install')).warnings[0], /^No version is named.* it takes 1\.34\.3/);
  t.regex(
    host.read('/etc/default/containerd'),
    /\nHTTPS_PROXY="http:\/\/me:a\\\$\\"b@proxy\.example"\nNO_PROXY="10\.0\.0\.0\/8"\n$/,
  );
  t.is((await host.disk.stat('/etc/default/containerd')).mode, 0o600);
  const proxyAfter = async (proxy) => {
    host.env.https_proxy = proxy;
    await succeed(host, 'install');
    return /^HTTPS_PROXY="(.*)"$/m.exec(host.read('/etc/default/containerd'))[1];
  };
  t.deepEqual([await proxyAfter('http://new.example'), await proxyAfter('')], Array(2).fill('http://new.example'));
  host.write({ '/etc/default/containerd': `${host.read('/etc/default/containerd')}# mine\n` });
  t.is(await proxyAfter('http://third.example'), 'http://new.example');
  await succeed(image, 'bake --install');
  t.false('/etc/default/containerd' in image.tree());
});

test.serial(
  'an install that fails at any change leaves nothing, and one that is killed there is finished by the next',
  async (t) => {
    const [world, mirror] = [fakeWorld(t), await fakeMirror()];
    const [line, software] = [
      'install --kubernetes-version 1.34.3',
      (machine) => Object.entries(machine.tree()).filter(([path]) => !path.startsWith('/var/')),
    ];
    const model = await stockMachine(world, 'model', mirror);
    const { changes } = await disturb(
      model,
      'fail',
      () => false,
      () => resultOf(model, line),
    );
    t.true(changes.length > 50);
    for (const [moment, change] of changes.entries()) {
      for (const how of ['fail', 'kill']) {
        const machine = await stockMachine(world, 'host', mirror);
        const before = software(machine);
        const { result } = await disturb(
          machine,
          how,
          (_, index) => index === moment,
          () => resultOf(machine, line),
        );
        if (how === 'fail' && !result.ok)
          t.deepEqual([software(machine), machine.containerd.active], [before, false], change);
        await succeed(machine, line);
        t.deepEqual([software(machine), machine.containerd.pid], [software(model), 99], `${how} at ${change}`);
      }
    }
  },
);

test.serial('a full disk is named, and leaves the host as it was', async (t) => {
  const { w1, join } = await stockWorker(t);
  const { writeStream } = w1.disk;
  async function* filling(parts) {
    for await (const part of parts) yield part;
    throw Object.assign(new Error('ENOSPC'), { code: 'ENOSPC' });
  }
  w1.disk.writeStream = (path, parts, mode) => writeStream(path, path.endsWith('/ctr') ? filling(parts) : parts, mode);
  await assertRefused(t, w1, join, /^Cannot write .*ctr: the disk is full$/);
});

test.serial("the install of a second join does not commit a killed join's work", async (t) => {
  const { w1, join } = await stockWorker(t);
  await killWhen(
    w1,
    (change) => change === 'service restart kubelet',
    () => resultOf(w1, join),
  );
  w1.kubeletError = () => 'Error: it does not start';
  t.is((await resultOf(w1, join)).error.code, 'KUBELET_EXITED');
  t.false('/etc/kubernetes/kubelet.conf' in w1.tree());
});

test.serial('an upgrade replaces the kubelet and keeps containerd, and a rollback needs no network', async (t) => {
  const { w1, mirror } = await workerBehind(t);
  const [before, starts] = [w1.snapshot(), w1.containerd.starts];
  t.regex(
    (await succeed(w1, 'upgrade node --install --dry-run')).diff,
    /# download kubelet 1\.34\.3[^]*# restart kubelet/,
  );
  t.deepEqual(w1.snapshot(), before);

  await succeed(w1, 'upgrade node --install');
  t.deepEqual([w1.kubeletVersion, ...linkedVersions(w1)], ['1.34.3', '1.34.3', '1.34.3', '2.1.9', '1.4.3', '1.9.1']);
  t.false((await succeed(w1, 'upgrade node --install')).changed);
  w1.isOffline = true;
  await succeed(w1, 'rollback --yes');
  t.deepEqual(
    [w1.kubeletVersion, ...linkedVersions(w1).slice(0, 2), w1.containerd.starts],
    ['1.33.4', '1.33.4', '1.33.4', starts],
  );

  [w1.isOffline, mirror.requests.length] = [false, 0];
  await succeed(w1, 'upgrade node --install --containerd-version 2.3.4');
  t.deepEqual([w1.kubeletVersion, w1.containerd.version, mirror.requests.length], ['1.34.3', 'containerd v2.3.4', 2]);
  t.regex(w1.read('/etc/containerd/config.toml'), /pause:3\.10"/);
  await succeed(w1, 'rollback --yes');
  t.deepEqual([w1.kubeletVersion, w1.containerd.version], ['1.33.4', 'containerd v2.1.9']);
});

test.serial(
  'an upgrade whose download or kubelet fails leaves the old kubelet running, and the store as it was',
  async (t) => {
    const { w1, mirror } = await workerBehind(t);
    const path = KUBERNETES('1.34.3', 'kubelet');
    const good = mirror.files.get(path);
    mirror.files.set(path, Buffer.from('changed'));
    await assertRefused(t, w1, 'upgrade node --install', /has the SHA-256 checksum/);
    mirror.files.set(path, good);

    w1.kubeletRefusal = (args) =>
      args.includes('/opt/nodeboot/kubelet/1.34.3/kubelet') ? 'Error: bad config' : undefined;
    await assertRefused(t, w1, 'upgrade node --install', /^Kubelet 1\.34\.3 would not start: .*bad config/);
    w1.kubeletRefusal = () => undefined;
    w1.kubeletError = () => linkedVersions(w1)[0] === '1.34.3' && 'Error: no cgroups';
    t.like(await assertRefused(t, w1, 'upgrade node --install', /no cgroups/), { exitCode: 6, changed: false });
    t.is(w1.kubeletVersion, '1.33.4');
  },
);

test.serial('a killed upgrade is finished, and can still be rolled back', async (t) => {
  const { w1 } = await workerBehind(t);
  await killWhen(
    w1,
    (change) => change === 'service restart kubelet',
    () => resultOf(w1, 'upgrade node --install'),
  );
  await succeed(w1, 'upgrade node --install');
  t.is(w1.kubeletVersion, '1.34.3');
  await succeed(w1, 'rollback --yes');
  t.is(w1.kubeletVersion, '1.33.4');
});

test.serial('a release goes with its last generation, and a rollback to one that is gone is refused', async (t) => {
  const host = await stockMachine(fakeWorld(t), 'host', await fakeMirror());
  for (const version of ['1.33.4', '1.34.1', '1.34.3']) await succeed(host, `install --kubernetes-version ${version}`);
  await succeed(host, 'rollback --yes');
  t.deepEqual([linkedVersions(host)[0], host.kubelet.starts, storeOf(host).length], ['1.34.1', 0, 3]);
  for (let round = 0; round < 6; round++) await succeed(host, `install --kubernetes-version 1.34.${round % 2 ? 1 : 3}`);
  t.deepEqual(
    storeOf(host),
    ['1.34.1', '1.34.3'].map((version) => `/opt/nodeboot/kubelet/${version}/kubelet`),
  );
  host.remove('/opt/nodeboot/kubelet/1.34.3');
  await assertRefused(t, host, 'rollback --yes', /led to \/opt\/nodeboot\/kubelet\/1\.34\.3, which is gone/);
});

async function offlineHost(t, ...versions) {
  const [world, mirror] = [fakeWorld(t), await fakeMirror()];
  const cp = await stockMachine(world, 'cp', mirror, { '/srv/': '' });
  for (const version of versions) await succeed(cp, `bundle --kubernetes-version ${version} --out /srv/${version}.tar`);
  return Object.assign(cp, { isOffline: true });
}

test.serial(
  'bundles take a control plane through init, an upgrade and back, with its kubelet after its API server',
  async (t) => {
    const cp = await offlineHost(t, '1.33.4', '1.34.3');
    await succeed(cp, 'init --bundle /srv/1.33.4.tar');
    t.deepEqual(
      [...cp.containerd.images.values()].map(({ isPinned }) => isPinned),
      Array(7).fill(true),
    );
    t.deepEqual(storeOf(cp), ['/opt/nodeboot/kubelet/1.33.4/kubelet']);
    await cp.world.settle();
    await assertRefused(t, cp, `${APPLY} --bundle /srv/1.33.4.tar`, /has kubelet 1\.33\.4, and 1\.34\.3 is needed/);
    t.like(await succeed(cp, 'upgrade plan 1.34.3 --bundle /srv/1.34.3.tar'), { to: 'v1.34.3' });
    t.like(await succeed(cp, 'upgrade plan --bundle /srv/1.34.3.tar'), { to: 'v1.34.3' });

    let tagsThen;
    const notice = (change) => void (change === 'files link /usr/local/bin/kubelet' && (tagsThen = tagsOf(cp)));
    await disturb(cp, 'fail', notice, () => succeed(cp, `${APPLY} --bundle /srv/1.34.3.tar`));
    t.deepEqual([tagsThen, cp.kubeletVersion], [NEW, '1.34.3']);
    await cp.world.settle();
    await succeed(cp, 'rollback --yes');
    t.deepEqual([tagsOf(cp)[1], cp.kubeletVersion], ['v1.33.4', '1.33.4']);
  },
);

test.serial(
  'images that cannot be imported undo the install, and one that is gone or unpinned comes back',
  async (t) => {
    const cp = await offlineHost(t, '1.34.3');
    const line = 'install --bundle /srv/1.34.3.tar';
    const { freeBytes } = cp.disk;
    cp.disk.freeBytes = async () => 1000;
    await assertRefused(t, cp, line, /need at least .* in \/var\/lib\/containerd, which has 1000 bytes free/);
    cp.disk.freeBytes = freeBytes;
    cp.importError = 'ctr: no space left on device';
    await assertRefused(t, cp, line, /did not import the bundle's images: ctr: no space left on device/);
    cp.importError = undefined;
    await succeed(cp, line);
    t.false((await succeed(cp, line)).changed);
    cp.containerd.images.get('registry.k8s.io/pause:3.10.1').isPinned = false;
    t.deepEqual((await succeed(cp, line)).changes, [{ action: 'import', target: 'registry.k8s.io/pause:3.10.1' }]);
  },
);

test.serial("a pause image of containerd's own that the bundle lacks is named, and all is undone", async (t) => {
  const cp = await offlineHost(t, '1.34.3');
  const line = 'install --bundle /srv/1.34.3.tar';
  cp.runtimeConfig = { sandboxImage: 'registry.k8s.io/pause:3.6' };
  await assertRefused(t, cp, line, /every pod with registry\.k8s\.io\/pause:3\.6, /);
  // containerd 2 does not say over the CRI.
  [cp.runtimeConfig, cp.containerd.pause] = [undefined, 'registry.k8s.io/pause:3.8'];
  await assertRefused(t, cp, line, /every pod with registry\.k8s\.io\/pause:3\.8, which is neither on this host nor/);
  cp.containerd.images.set('registry.k8s.io/pause:3.8', {});
  t.true((await succeed(cp, line)).changed);
});

test.serial('a join refuses a bundle that is newer than its cluster', async (t) => {
  const { w1, join } = await stockWorker(t, { version: '1.33.4', files: { '/srv/': '' } });
  await succeed(w1, 'bundle --kubernetes-version 1.34.3 --out /srv/b.tar');
  await assertRefused(
    t,
    w1,
    `${join} --bundle /srv/b.tar`,
    /has Kubernetes 1\.34\.3, which may not run in a cluster of 1\.33\.4/,
  );
});
