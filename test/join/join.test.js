import { rmSync, statSync } from 'node:fs';
import test from 'ava';
import { renderDropIn } from '../../src/kubelet/systemd-units.render.ts';
import { resultOfFailure } from '../../src/engine/run.ts';
import { status } from '../../src/status/status.ts';
import { TOKEN, startCluster } from '../helpers/fake-cluster.js';
import { KUBELET_YAML, fakeMachine } from '../helpers/fake-host.js';

const ENV_FILE = '/var/lib/kubelet/kubeadm-flags.env';
const CONFIG = '/var/lib/kubelet/config.yaml';
const listed = ({ changes }) => changes.map(({ action, target }) => `${action} ${target}`);

async function setUp(t, settings) {
  const cluster = await startCluster(t);
  return { cluster, machine: await fakeMachine(t, { cluster, ...settings }) };
}

async function failsUntouched(t, machine, code, options, until = () => false) {
  const before = machine.snapshot();
  const error = await t.throwsAsync(machine.joinUntil(until, options), { code });
  t.deepEqual(machine.snapshot(), before);
  t.like(resultOfFailure(error), { changed: false, changes: { length: 0 } });
  return error;
}

test.serial("a join lays this node's settings over the cluster's, and writes the credentials last", async (t) => {
  const { cluster, machine } = await setUp(t, { hostname: 'Worker-A1' });
  const result = await machine.join({ '--success-file': '/run/done/ok' }, `${KUBELET_YAML}podPidsLimit: 500`);
  t.is(result.nodeName, 'worker-a1');
  t.deepEqual(Object.keys(cluster.nodes), ['worker-a1']);
  t.deepEqual(listed(result).slice(-2), ['write /etc/kubernetes/kubelet.conf', 'restart kubelet']);
  for (const line of ['maxPods: 99', 'podPidsLimit: 500', 'cgroupDriver: systemd', '- 10.1.0.10'])
    t.true(machine.read(CONFIG).includes(line), line);
  t.is(machine.read('/proc/sys/net/ipv4/ip_forward'), '1\n');
  t.is(machine.read('/run/done/ok'), 'success\n');

  const mode = (path) => (statSync(machine.root + path).mode & 0o777).toString(8);
  t.deepEqual([ENV_FILE, '/var/lib/kubelet', '/var/lib/nodeboot', '/etc/kubernetes/kubelet.conf'].map(mode), [
    '644',
    '700',
    '700',
    '600',
  ]);
  for (const [path, content] of Object.entries(machine.tree())) {
    t.false(content.includes(TOKEN.slice(7)), path);
    if (content.includes('PRIVATE KEY')) t.regex(`${mode(path)} ${path}`, /^600 \/var\/lib\/kubelet\/pki\//);
  }
});

test.serial(
  'again changes nothing: with the token expired, with its file gone, and with the cluster down',
  async (t) => {
    const { cluster, machine } = await setUp(t, { files: { '/run/token': `${TOKEN}\r\n` } });
    const options = { '--token': undefined, '--token-file': '/run/token', '--node-label': ['a=b'] };
    await machine.join(options);
    const before = machine.tree({ stamps: true });
    cluster.tokens = [];
    rmSync(`${machine.root}/run/token`);
    t.like(await machine.join(options), { changed: false, warnings: { length: 0 } });
    cluster.stop();
    t.regex((await machine.join(options)).warnings[0], /not checked/);
    t.deepEqual(machine.tree({ stamps: true }), before);
    t.is(machine.kubelet.starts, 1);
  },
);

test.serial(
  "systemd is reloaded after the start only where kubeadm's loaded units give the same command",
  async (t) => {
    const unit = '/usr/lib/systemd/system/kubelet.service';
    const packaged = renderDropIn({ program: '/usr/bin/kubelet' }).replaceAll(/^#.*\n/gm, '');
    for (const [dropIn, last] of [
      [packaged, 'reload systemd'],
      ['', 'restart kubelet'],
    ]) {
      const files = { [unit]: '[Service]\nExecStart=/usr/bin/kubelet\n', [`${unit}.d/10-kubeadm.conf`]: dropIn };
      const changes = listed(await (await setUp(t, { files })).machine.join());
      t.true(changes.includes('reload systemd'));
      t.is(changes.at(-1), last);
    }
  },
);

test.serial('a changed setting changes one file and restarts once', async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  t.deepEqual(listed(await machine.join({ '--kubelet-arg': ['v=4'] })), [`write ${ENV_FILE}`, 'restart kubelet']);
  t.is(machine.kubelet.starts, 2);
});

test.serial('a deleted file that the running kubelet was started with comes back without a restart', async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  rmSync(machine.root + ENV_FILE);
  const { drift } = resultOfFailure(await t.throwsAsync(status(machine.context()), { code: 'UNHEALTHY' }));
  t.deepEqual(drift, [{ action: 'write', target: ENV_FILE }]);
  t.deepEqual(listed(await machine.join()), [`write ${ENV_FILE}`]);
  t.like(await status(machine.context()), { drift: { length: 0 }, node: { ready: true } });
});

test.serial('a lost kubelet.conf or CA file is rebuilt without a token', async (t) => {
  const { cluster, machine } = await setUp(t);
  await machine.join();
  const tree = () => Object.entries(machine.tree()).filter(([path]) => !path.includes('/generations/'));
  const before = tree();
  cluster.tokens = [];
  for (const path of ['/etc/kubernetes/kubelet.conf', '/etc/kubernetes/pki/ca.crt']) {
    rmSync(machine.root + path);
    await machine.join();
    t.deepEqual(tree(), before);
  }
});

test.serial('labels are patched on and off, and a new taint is a warning with its command', async (t) => {
  const { cluster, machine } = await setUp(t);
  await machine.join({ '--node-label': ['a=1', 'b=1'] });
  cluster.nodes.w1.metadata.labels.theirs = 'x';
  const { warnings } = await machine.join({ '--node-label': ['a=2'], '--taint': ['k=v:NoSchedule'] });
  t.deepEqual(cluster.nodes.w1.metadata.labels, { a: '2', theirs: 'x' });
  t.regex(warnings[0], /takes it away: --node-label b\.$/);
  t.regex(warnings[1], /kubectl taint node w1 --overwrite k=v:NoSchedule/);
});

test.serial('a changed hostname keeps the name, and a new name is refused', async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  machine.hostname = 'w1.corp.example';
  t.is((await machine.join()).flags['hostname-override'], 'w1');
  await failsUntouched(t, machine, 'OTHER_IDENTITY', { '--node-name': 'w2' });
});

test.serial('a new kubelet binary gets a restart, and loses the flags that it lacks', async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  machine.kubeletProcess().executable += ' (deleted)';
  t.deepEqual(listed(await machine.join()), ['restart kubelet']);
  machine.kubeletVersion = '1.35.0';
  await machine.join();
  t.false(machine.kubeletProcess().args.join().includes('pod-infra'));
});

const KUBEADM_CONFIG = `${KUBELET_YAML}maxPods: 77\n${['syncFrequency', 'fileCheckFrequency', 'httpCheckFrequency', 'volumeStatsAggPeriod'].map((field) => `${field}: 0s\n`).join('')}`;

test.serial(
  "kubeadm's rewrite of config.yaml becomes the base; an edit by hand and a change in the cluster do not",
  async (t) => {
    const { cluster, machine } = await setUp(t);
    const own = `${KUBELET_YAML}podPidsLimit: 500`;
    await machine.join({}, own);
    machine.write({ [CONFIG]: KUBEADM_CONFIG });
    await machine.join({}, own);
    const rebased = machine.read(CONFIG);
    t.regex(rebased, /maxPods: 77\npodPidsLimit: 500/);
    cluster.configMaps['kubelet-config'].kubelet = 'maxPods: 1';
    machine.write({ [CONFIG]: rebased.replace('77', '5') });
    await machine.join({}, own);
    t.is(machine.read(CONFIG), rebased);
  },
);

test.serial('an expired certificate is repaired with a token, and asks for one otherwise', async (t) => {
  const { cluster, machine } = await setUp(t);
  await machine.join();
  const pem = Object.keys(machine.tree()).find((path) => /kubelet-client-\d/.test(path));
  machine.write({ [pem]: await cluster.issue('w1', new Date(Date.now() - 1000)) });

  t.regex((await failsUntouched(t, machine, 'CREDENTIALS_INVALID', { '--token': undefined })).message, /expired at/);
  t.true((await machine.join()).changed);
  t.is((await status(machine.context())).certificates[0].daysLeft, 0);
});

test.serial("another cluster's credentials are exit 5, by pin or by its certificate", async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  const { joinOptions } = await startCluster(t);
  t.regex((await failsUntouched(t, machine, 'OTHER_IDENTITY', joinOptions)).hint, /nodeboot reset/);
  const unpinned = {
    '--discovery-token-ca-cert-hash': undefined,
    '--discovery-token-unsafe-skip-ca-verification': true,
  };
  await failsUntouched(t, machine, 'OTHER_IDENTITY', { ...joinOptions, ...unpinned });
});

test.serial(
  "another machine's Ready Node keeps its name; a dead one's may be taken, but not without a taint",
  async (t) => {
    const { cluster, machine } = await setUp(t);
    await (await fakeMachine(t, { cluster })).join();
    await failsUntouched(t, machine, 'NODE_NAME_IN_USE', {}, machine.said(/unless it has just gone/));
    cluster.nodes.w1.status.conditions[0].status = 'Unknown';
    const { hint } = await failsUntouched(t, machine, 'NODE_TAINTS_MISSING', { '--taint': ['k:NoExecute'] });
    t.regex(hint, /kubectl delete node w1\nkubectl taint node w1/);
    await machine.join({ '--node-label': ['a=b'] });
    t.is(cluster.nodes.w1.metadata.labels.a, 'b');
  },
);

test.serial('a kubelet that exits is exit 6 with its own line, on a new node and on a running one', async (t) => {
  const kubeletError = (args) =>
    args.includes('--v=9') && 'E1225 06:00:00.000000 1 run.go:72] "command failed" err="too loud"';
  const { machine } = await setUp(t, { kubeletError });
  const bad = { '--kubelet-arg': ['v=9'], '--success-file': '/ok' };
  t.regex((await failsUntouched(t, machine, 'KUBELET_EXITED', bad)).message, /too loud/);
  await machine.join();
  await failsUntouched(t, machine, 'KUBELET_EXITED', bad);
  t.false(machine.kubeletProcess().args.includes('--v=9'));
});

test.serial('a running kubelet is not stopped for what its binary refuses', async (t) => {
  const { machine } = await setUp(t);
  await machine.join();
  machine.kubeletRefusal = () => 'Error: unknown flag: --bogus';
  await failsUntouched(t, machine, 'KUBELET_SETTING_REFUSED', { '--kubelet-arg': ['bogus=1'] });
  t.is(machine.kubelet.starts, 1);
});

test.serial('a Node that is Ready from an earlier life proves nothing', async (t) => {
  const { cluster, machine } = await setUp(t);
  await machine.join();
  machine.kubeletIsMute = true;
  cluster.requests.length = 0;
  const askedForLease = () => cluster.requests.filter(({ url }) => url.includes('/leases/')).length > 1;
  await failsUntouched(t, machine, 'KUBELET_SILENT', { '--kubelet-arg': ['v=2'] }, askedForLease);
});

test.serial('a node without a network plugin has joined, and --wait ready undoes nothing', async (t) => {
  const { machine } = await setUp(t, { nodeBecomesReady: false });
  await t.throwsAsync(machine.joinUntil(machine.said(/to be Ready/), { '--wait': 'ready' }), {
    code: 'NODE_NOT_READY',
    message: /no network plugin/,
  });
  t.false((await machine.join()).changed);
});

test.serial('a CSR that nobody approves is exit 4 with the command, and a denied one exit 5', async (t) => {
  const { cluster, machine } = await setUp(t);
  cluster.csr = 'ignore';
  t.regex(
    (await failsUntouched(t, machine, 'CSR_PENDING', {}, machine.said(/not approved/))).message,
    /kubectl certificate approve csr-x1/,
  );
  cluster.csr = 'deny';
  await failsUntouched(t, machine, 'CSR_DENIED');
});

test.serial('a dry run shows a diff, and changes neither host nor cluster', async (t) => {
  const { cluster, machine } = await setUp(t);
  const before = machine.snapshot();
  const { diff } = await machine.join({ '--dry-run': true, '--success-file': '/ok' });
  t.regex(diff, /^\+maxPods: 99$/m);
  t.regex(diff, /kubelet\.conf \(mode 0600; secret, not shown\)\n# restart kubelet/);
  t.deepEqual(machine.snapshot(), before);
  t.deepEqual([...new Set(cluster.requests.map(({ method }) => method))], ['GET']);
});

test.serial('a route to the API server from another address is a warning', async (t) => {
  const { machine } = await setUp(t, { route: (to) => (to === '127.0.0.1' ? '192.168.56.5' : '10.0.2.15') });
  t.regex((await machine.join()).warnings[0], /--node-ip 192\.168\.56\.5/);
});
