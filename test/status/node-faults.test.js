// What keeps a node from doing its job before any pod has tried. pods.test.js has what pods show.
import { chmodSync } from 'node:fs';
import test from 'ava';
import { CriError } from '../../src/index.ts';
import { findFullRange } from '../../src/runtime/host-local.ts';
import { configText } from '../helpers/config-text.js';
import { pass } from '../helpers/fake-clock.js';
import { CONFIG, NETWORK, SHIM, withContainerd } from '../helpers/fake-containerd.js';
import { fakeCluster, outcome } from '../helpers/fake-control-plane.js';

const never = () => new Promise(() => {});
const refuse = (code) => () => Promise.reject(Object.assign(new Error(code), { code }));
const causesOf = ({ probes }) => probes.filter(({ outcome, causedBy }) => outcome === 'fail' && !causedBy);

async function worker(t) {
  const cluster = await fakeCluster(t, 'w1');
  withContainerd(cluster.w1);
  return { ...cluster, store: await cluster.cp1.api() };
}

const DAEMON_CONFIG = {
  '/etc/nodeboot/config.yaml': configText({ NodebootConfiguration: { daemon: { interval: '1h' } } }),
};

function wrongFolder(machine) {
  machine.runtimeConfig.cni = { ...machine.runtimeConfig.cni, binDir: '', binDirs: ['/usr/lib/cni'] };
  machine.write({
    [CONFIG]: 'imports = ["more.toml"]\n',
    '/etc/containerd/more.toml': '# bin_dir = "/x"\n[cni]\nbin_dirs = ["/usr/lib/cni"]\n',
  });
}

function withoutCri(machine) {
  const unknown = () => Promise.reject(new CriError('unimplemented', 'unknown service'));
  Object.assign(machine.pods.cri, { version: unknown, status: unknown });
  machine.services.containerd.log = [
    'level=warning msg="failed to load plugin io.containerd.snapshotter.v1.devmapper" error="devmapper not configured"',
    'level=warning msg="failed to load plugin io.containerd.grpc.v1.cri" error="invalid plugin config: `mirrors` cannot be set when `config_path` is provided"',
  ];
}

/** What breaks w1; and the one probe that is the cause, what it says, and its hint. */
const FAULTS = {
  'a missing plugin': [
    ({ w1 }) => w1.remove('/opt/cni/bin/host-local'),
    'network',
    /host-local is not in \/opt\/cni\/bin$/,
    /Install/,
  ],
  'a plugin that may not be run': [
    ({ w1 }) => chmodSync(`${w1.root}/opt/cni/bin/loopback`, 0o644),
    'network',
    /loopback does not work: it is not executable/,
    /Install/,
  ],
  'a plugin that hangs': [
    ({ w1 }) => (w1.executables['/opt/cni/bin/bridge'] = never),
    'network',
    /it hangs$/,
    /Install/,
  ],
  'the line of a wrong bin_dirs': [
    ({ w1 }) => wrongFolder(w1),
    'network',
    /looks in \/usr\/lib\/cni, as \/etc\/containerd\/more.toml:3 says/,
    /Name \/opt\/cni\/bin/,
  ],
  'a CNI config that is no JSON, without quoting it': [
    ({ w1 }) => w1.write({ [NETWORK]: '{"password": hunter2' }),
    'network',
    /conflist is not a JSON object$/,
    /Repair/,
  ],
  'a CNI config that containerd has missed': [
    ({ w1 }) =>
      (w1.runtimeNetwork = {
        loaded: '{"Networks":[{"IFName":"lo"}]}',
        outcome: 'cni config load failed: no network config found',
      }),
    ...['network', /has not loaded .*conflist$/, /^Run 'systemctl restart containerd'/],
  ],
  'a newer cniVersion': [({ w1 }) => w1.edit(NETWORK, '1.0.0', '1.1.0'), 'network', /only up to 1.0.0/, /Lower/],
  'a range that is used up': [
    ({ w1 }) => [2, 3, 4, 5, 6].forEach((last) => w1.write({ [`/var/lib/cni/networks/pods/10.244.1.${last}`]: '' })),
    ...['network', /every address of 10.244.1.0\/29/, /Delete the files/],
  ],
  'no iptables, where the plugins are too old for nftables': [
    ({ w1 }) => (w1.remove('/usr/sbin/iptables'), w1.write({ '/usr/sbin/nft': '#!' })),
    ...['network', /needs iptables/, /package/],
  ],
  'a missing runc': [
    ({ w1 }) => w1.remove('/usr/sbin/runc'),
    'containers',
    /runc is not on containerd's PATH/,
    /Install runc/,
  ],
  'a shim that fails': [
    ({ w1 }) => (w1.executables[SHIM] = () => ({ exitCode: 1, stderr: 'GLIBC_2.34 not found' })),
    'containers',
    /GLIBC_2.34/,
    /Install containerd/,
  ],
  'another cgroup driver': [
    ({ w1 }) => {
      w1.pods.cri.cgroupDriver = async () => undefined;
      w1.runtimeConfig.containerd.runtimes.runc.options = {};
    },
    ...['containers', /driver cgroupfs and the kubelet systemd/, /SystemdCgroup = true/],
  ],
  "containerd's own reason for serving no CRI": [
    ({ w1 }) => withoutCri(w1),
    'runtime',
    /: invalid plugin config: `mirrors` cannot/,
    /restart containerd/,
  ],
  "a read-only folder that containerd's config names": [
    ({ w1 }) => {
      w1.write({ '/data/containerd/': '' });
      w1.disk.diskState = async (path) => (path.startsWith('/data') ? 'read-only' : 'writable');
    },
    ...['disk', /^\/data\/containerd is on a read-only/, /read-write/],
  ],
  'no process IDs left': [
    ({ w1 }) => w1.write({ '/proc/loadavg': '0.1 0.1 0.1 2/32760 99\n', '/proc/sys/kernel/pid_max': '32768\n' }),
    ...['limits', /processes that kernel.pid_max allows/, /Raise the sysctl/],
  ],
  'no inotify watches left': [
    ({ w1 }) => (w1.inotifyShortage = 'watches'),
    'limits',
    /inotify watches/,
    /max_user_watches/,
  ],
  "a kubelet's port that drops packets": [
    ({ w1 }) => (w1.ports = { 10_250: never }),
    'kubelet-api',
    /10.0.0.12:10250 does not answer/,
    /Open port 10250/,
  ],
  'a Lease that is refused, and not a later harmless error': [
    ({ w1 }) => {
      w1.kubeletIsMute = true;
      w1.kubelet.log = [
        'E0101 00:00:00.0 1 controller.go:195] "Failed to update lease" err="leases \\"w1\\" is forbidden"',
        'I0101 00:00:00.0 1 controller.go:115] "failed to update lease using latest lease" err="failed 5 attempts"',
        'E0101 00:00:00.0 1 x.go:1] "Failed to get stats" err="harmless"',
      ];
      return pass(30_000);
    },
    ...['node', /cannot renew its Lease.*: leases "w1" is forbidden$/, /policy/],
  ],
  'a kubelet that is ahead of the API server, and not its drift': [
    ({ w1 }) => ((w1.kubeletVersion = '1.35.1'), (w1.kubeletProcess().executable += ' (deleted)')),
    'version',
    /kubelet is 1.35.1 and the API server 1.34.3/,
    /upgrade apply v1.35.1/,
  ],
  'daemon settings with only a pass that runs': [
    ({ w1 }) => (w1.write(DAEMON_CONFIG), w1.startProcess('/usr/bin/nodeboot', 'daemon', 'pass')),
    ...['daemon', /no daemon runs/, /enable --now nodeboot/],
  ],
};

function assertCause(t, status, probe, says, hint) {
  t.deepEqual(
    causesOf(status).map(({ name }) => name),
    [probe],
    String(status.problems),
  );
  t.regex(status.problems[0], says);
  t.regex(status.error.hint, hint);
}

for (const [title, [breakIt, ...expected]] of Object.entries(FAULTS)) {
  test.serial(`status names ${title}`, async (t) => {
    const cluster = await worker(t);
    t.like(await cluster.w1.status(), { problems: [], warnings: [] });
    await breakIt(cluster);
    assertCause(t, await outcome(cluster.w1.status()), ...expected);
  });
}

test.serial('status says why a request for a serving certificate waits', async (t) => {
  const { w1, store } = await worker(t);
  await w1.join({}, { KubeletConfiguration: { serverTLSBootstrap: true } });
  w1.ports = { 10_250: refuse('EPROTO') };
  const request = (name, node, second, ...conditions) =>
    store.put(`/apis/certificates.k8s.io/v1/certificatesigningrequests/${name}`, {
      metadata: { name, creationTimestamp: `2027-01-01T00:00:0${second}Z` },
      spec: { signerName: 'kubernetes.io/kubelet-serving', username: `system:node:${node}` },
      status: { conditions },
    });
  const says = async (...expected) => assertCause(t, await outcome(w1.status()), 'kubelet-api', ...expected);
  request('csr-other', 'w2', 9);
  await says(/no request for one is known/, /restart kubelet/);
  request('csr-z', 'w1', 1, { type: 'Denied', message: 'w1 does not resolve' });
  await says(/csr-z was denied: w1 does not resolve/, /restart kubelet/);
  request('csr-a', 'w1', 2);
  await says(
    /csr-a waits for approval, and the one before was denied: w1 does not/,
    /kubectl certificate approve csr-a/,
  );
  request('csr-a', 'w1', 2, { type: 'Approved' });
  await says(/csr-a is approved, and not signed/, /kube-controller-manager/);
});

test.serial("status goes by the config that an installer's unit gives the kubelet", async (t) => {
  const { w1 } = await worker(t);
  const args = '--config=/etc/kubernetes/own.yaml --kubeconfig=/etc/kubernetes/kubelet.conf';
  w1.write({
    '/etc/systemd/system/kubelet.service.d/20-own.conf': `[Service]\nExecStart=\nExecStart=/usr/bin/kubelet ${args}\n`,
    '/etc/kubernetes/own.yaml': configText({ Kubelet: { cgroupDriver: 'systemd', serverTLSBootstrap: true } }),
  });
  await w1.join({}, { NodebootConfiguration: { keepKubeletCommand: true } });
  w1.ports = { 10_250: refuse('EPROTO') };
  assertCause(t, await outcome(w1.status()), 'kubelet-api', /has no serving certificate/, /makes a new request/);
});

test.serial(
  'what was replaced under a running process is a warning, and so are a cordon and an absent pause image',
  async (t) => {
    const { w1, store } = await worker(t);
    const warnings = async () => (await w1.status()).warnings.join('\n');
    w1.programs.push('nodeboot');
    w1.write({ ...DAEMON_CONFIG, '/usr/bin/nodeboot': '#!', '/opt/nodeboot': '#!' });
    await w1.daemonPass();
    const daemon = w1.startProcess('/usr/bin/nodeboot', 'daemon', '--verbose');
    const shim = w1.startProcess(SHIM, '-namespace', 'k8s.io');
    w1.startProcess(SHIM, '-namespace', 'moby').executable += ' (deleted)';
    t.is(await warnings(), '');
    shim.executable += ' (deleted)';
    t.regex(await warnings(), /pods still run on the old shim/);
    w1.services.containerd.process.executable += ' (deleted)';
    t.regex(await warnings(), /the old one still runs. Run 'systemctl restart containerd'/);
    daemon.executable += ' (deleted)';
    t.regex(await warnings(), /\/usr\/bin\/nodeboot has been replaced/);
    Object.assign(daemon, { args: ['/opt/nodeboot', 'daemon'], executable: '/opt/nodeboot' });
    t.regex(await warnings(), /runs \/opt\/nodeboot, and 'nodeboot' on the PATH is another, \/usr\/bin\/nodeboot/);
    store.get('/api/v1/nodes/w1').spec.unschedulable = true;
    t.regex(await warnings(), /kubectl uncordon w1/);
    w1.pods.cri.hasImage = async () => false;
    t.regex(await warnings(), /pause:3.10.1 is not on this node/);
  },
);

test.serial(
  "a reconcile does not miss the daemon, and has it watch the runtime's programs and the network",
  async (t) => {
    const { w1 } = await worker(t);
    w1.write(DAEMON_CONFIG);
    const { problems, watch } = (await w1.daemonPass()).daemon;
    t.deepEqual(problems, []);
    const wanted = [CONFIG, SHIM, '/usr/sbin/runc', '/etc/cni/net.d', '/opt/cni/bin/bridge'];
    t.deepEqual(
      wanted.filter((path) => !watch.includes(path)),
      [],
    );
  },
);

test.serial(
  "join's preflight names a wrong bin_dirs and a CRI that did not load, and takes plugins that are yet to come",
  async (t) => {
    const { world } = await fakeCluster(t);
    const [w1, w2, w3] = [await world.machine('w1'), await world.machine('w2'), await world.machine('w3')].map(
      withContainerd,
    );
    wrongFolder(w1);
    t.regex((await outcome(w1.join())).error.message, /^\[CNIPlugins\] .*more.toml:3 says$/);
    withoutCri(w2);
    t.regex((await outcome(w2.join())).error.message, /^\[CRI\] .*`mirrors` cannot be set when `config_path`/);
    wrongFolder(w3);
    w3.remove('/opt/cni');
    t.true((await w3.join()).changed);
  },
);

const ETCD_EXITS = [
  [
    '{"level":"panic","msg":"failed to open database","error":"invalid database"}',
    /is damaged.*invalid database/,
    /nodeboot restore/,
  ],
  [
    '{"level":"warn","msg":"harmless","error":"EOF"}\npanic: assertion failed\ngoroutine 1 [running]:\ngo.etcd.io/bbolt._assert(...)',
    /is damaged.*assertion failed/,
    /nodeboot remove cp1/,
  ],
  [
    '{"level":"warn","msg":"server error","error":"the member has been permanently removed from the cluster"}\n{"level":"warn","msg":"stopped","error":"use of closed network connection"}',
    /^This member was removed/,
    /join again/,
  ],
  [
    '{"level":"panic","msg":"failed to open database","error":"permission denied"}',
    /^etcd exited/,
    /Fix what it names/,
  ],
];

for (const [log, says, hint] of ETCD_EXITS) {
  test.serial(`status of an etcd that exits says ${says}`, async (t) => {
    const { cp1 } = await fakeCluster(t);
    cp1.podError = (name) => name === 'etcd' && log;
    cp1.pods.running('etcd').exit(1, log);
    await pass(5000);
    assertCause(t, await outcome(cp1.status()), 'etcd', says, hint);
  });
}

test.serial('a set of ranges is full only when each of its ranges is', (t) => {
  const taken = ['10.0.0.2', '10.0.1.5', '10.0.1.6'];
  const small = { subnet: '10.0.0.0/30' };
  const narrowed = { subnet: '10.0.1.0/24', rangeStart: '10.0.1.5', rangeEnd: '10.0.1.6' };
  t.is(findFullRange(small, taken), '10.0.0.0/30');
  t.is(findFullRange(small, []), undefined);
  t.is(findFullRange({ ranges: [[{ subnet: 'fd00::/64' }], [small, narrowed]] }, taken), '10.0.0.0/30, 10.0.1.0/24');
  t.is(findFullRange({ ranges: [[small, { ...narrowed, rangeEnd: '10.0.1.7' }]] }, taken), undefined);
  t.is(findFullRange({ subnet: 'usePodCidr' }, taken), undefined);
});
