import test from 'ava';
import { KUBELET_YAML } from '../helpers/fake-host.js';
import { freshWorker, hostState, kubeletArgs, kubeletPid } from '../helpers/lab-worker.js';
import { eventually, getNode, removeHosts, runPod, startKubeadmControlPlane } from '../helpers/lab.js';

let cp, host;
test.before(async () => {
  cp = await startKubeadmControlPlane('cp', 10);
  host = await freshWorker(cp);
});
test.after.always(removeHosts);

const join = (more = '', args = cp.joinArgs) => host.nodeboot(`join ${args} ${more}`);

async function failsUntouched(t, exitCode, pattern, ...args) {
  const before = await hostState(host);
  const { json, ...result } = await join(...args);
  t.is(result.exitCode, exitCode, result.stderr);
  t.regex(`${json.error.message}\n${json.error.hint}`, pattern);
  t.is(await hostState(host), before);
  t.deepEqual(JSON.parse(await host.read('/run/nodeboot/result.json')).error, json.error);
}

/** Breaks the host for the length of one test. */
async function breakHost(t, how, fix) {
  await host.sh(how);
  t.teardown(() => host.sh(fix));
}

async function leaveCluster() {
  await host.sh('nodeboot reset --force');
  await cp.kubectl('delete node w1 --ignore-not-found');
}

/** Starts a join, and resolves once it has said something. */
async function joinUntilItSays(pattern, more = '') {
  const running = host.attempt(`nodeboot join ${cp.joinArgs} ${more} -o json`);
  let said = '';
  running.stderr.on('data', (chunk) => (said += chunk));
  return { running, match: await eventually(String(pattern), () => pattern.exec(said)) };
}

test('a wrong secret, a wrong pin and an unknown token', async (t) => {
  await failsUntouched(t, 5, /secret after the dot is wrong/, '', cp.joinArgs.replace(/\.\w{16}/, '.0000000000000000'));
  await failsUntouched(t, 5, /matches no/, '', cp.joinArgs.replace(/sha256:\w+/, `sha256:${'0'.repeat(64)}`));
  await failsUntouched(
    t,
    4,
    /unknown or has expired/,
    '--timeout 5s',
    cp.joinArgs.replace(/\w{6}\.(\w{16})/, 'zzzzzz.$1'),
  );
});

test('a proxy that is down, and no_proxy with a CIDR', async (t) => {
  const proxied = 'https_proxy=http://me:hunter2@127.0.0.1:9 nodeboot join --dry-run --timeout 5s';
  const { exitCode, stderr } = await host.attempt(`${proxied} ${cp.joinArgs}`);
  t.deepEqual([exitCode, /proxy .* cannot be reached/.test(stderr), stderr.includes('hunter2')], [4, true, false]);
  t.is((await host.attempt(`NO_PROXY=10.77.0.0/24 ${proxied} ${cp.joinArgs}`)).exitCode, 0);
});

test('a removed flag, as an option and in /etc/default/kubelet, with swap on as well', async (t) => {
  await failsUntouched(t, 2, /removed in 1\.27/, '--kubelet-arg container-runtime=remote');
  await breakHost(
    t,
    'echo KUBELET_EXTRA_ARGS=--container-runtime=remote > /etc/default/kubelet',
    'rm /etc/default/kubelet',
  );
  // The kernel is shared, so swap is only shown to be on.
  await breakHost(
    t,
    "printf 'Filename\\n/swapfile file 1 0 -2\\n' > /run/swaps && mount --bind /run/swaps /proc/swaps",
    'umount /proc/swaps',
  );
  await failsUntouched(t, 3, /from \/etc\/default\/kubelet[^]*\[Swap\]/);
});

const editContainerd = (t, script) =>
  breakHost(
    t,
    `sed -i.good '${script}' /etc/containerd/config.toml && systemctl restart containerd`,
    'mv /etc/containerd/config.toml.good /etc/containerd/config.toml && systemctl restart containerd',
  );

test("containerd's CRI plugin turned off", async (t) => {
  await editContainerd(t, '1a disabled_plugins = ["io.containerd.grpc.v1.cri"]');
  await failsUntouched(t, 3, /\/etc\/containerd\/config\.toml:2/);
});

test('SystemdCgroup under a table that containerd ignores', async (t) => {
  await editContainerd(t, 's/runc.options/runc.option/');
  const { json } = await join('--dry-run');
  t.is(json.flags['cgroup-driver'], 'cgroupfs');
  t.regex(json.warnings.join(), /cgroupfs driver on a systemd host/);
});

test('a full disk and a read-only one, found by preflight and found by a write', async (t) => {
  await breakHost(
    t,
    'mkdir -p /etc/kubernetes && mount -t tmpfs -o ro tmpfs /etc/kubernetes',
    'umount /etc/kubernetes',
  );
  await failsUntouched(t, 3, /read-only/);
  await failsUntouched(
    t,
    3,
    /Cannot create \/etc\/kubernetes\/\w+: the file system is read-only/,
    '--ignore-preflight-errors Disk',
  );
  await host.sh('mount -o remount,rw,size=4k /etc/kubernetes');
  await failsUntouched(t, 3, /Cannot write \/etc\/kubernetes\/kubelet\.conf: the disk is full/);
});

test('a kubelet that exits is exit 6 with its own line', async (t) => {
  await failsUntouched(
    t,
    6,
    /The kubelet exited: .*quantities must match/,
    '--kubelet-arg eviction-hard=memory.available\\<lots',
  );
  // This one exits only after it has registered.
  await failsUntouched(t, 6, /Failed to start ContainerManager/, '--kubelet-arg kube-reserved=memory=9000Gi');
  t.is(await kubeletPid(host), '0');
  await cp.kubectl('delete node w1 --ignore-not-found');
});

test('a CSR that waits: the deadline, SIGTERM, a second run, and an approval by hand', async (t) => {
  const binding = 'clusterrolebinding kubeadm:node-autoapprove-bootstrap';
  const input = await cp.kubectl(`get ${binding} -o json`);
  await cp.kubectl(`delete ${binding}`);
  t.teardown(() => cp.kubectl('create -f -', { input }));
  await failsUntouched(t, 4, /kubectl certificate approve csr-/, '--timeout 6s');

  const before = await hostState(host);
  const first = await joinUntilItSays(/kubectl (certificate approve \S+)/);
  const { json } = await join('--timeout 1s');
  t.is(json.error.code, 'LOCKED');
  await host.sh(`kill -TERM ${/process (\d+)/.exec(json.error.message)[1]}`);
  t.is(JSON.parse((await first.running).stdout).error.code, 'INTERRUPTED');
  t.is(await hostState(host), before);

  const second = await joinUntilItSays(/kubectl (certificate approve \S+)/);
  await cp.kubectl(second.match[1]);
  t.is((await second.running).exitCode, 0);
  await leaveCluster();
});

test('a late runtime is waited for, and a host without systemd-resolved runs pods', async (t) => {
  await breakHost(
    t,
    'systemctl stop containerd systemd-resolved && rm -f /etc/resolv.conf && rm -rf /run/systemd/resolve && echo nameserver 10.77.0.1 > /etc/resolv.conf',
    'systemctl start containerd',
  );
  const { running } = await joinUntilItSays(/Waiting: \[CRI\]/);
  await host.sh('systemctl start containerd');
  t.is((await running).exitCode, 0);
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
});

test('a running kubelet is not stopped for a refused flag, and is put back after one that kills it', async (t) => {
  const pid = await kubeletPid(host);
  await failsUntouched(t, 2, /unknown flag: --bogus/, '--kubelet-arg bogus=1');
  t.is(await kubeletPid(host), pid);
  await host.write('/root/bad.yaml', `${KUBELET_YAML}kubeReserved: { memory: 9000Gi }\n`);
  await failsUntouched(t, 6, /Failed to start ContainerManager/, '--config /root/bad.yaml');
  await eventually('the node to be healthy', async () => (await host.nodeboot('status')).json.ok);
  t.true((await kubeletArgs(host)).length > 1);
});

test("another cluster's pin, and the name of another machine's Ready node", async (t) => {
  await failsUntouched(t, 5, /nodeboot reset/, '', cp.joinArgs.replace(/sha256:\w+/, `sha256:${'0'.repeat(64)}`));
  await host.sh('nodeboot reset --force');
  await failsUntouched(t, 5, /Another machine \(10\.77\.0\.10\)/, '--node-name cp');
});

test('after a reset the same machine may rejoin: labels are patched, and a missing taint is refused', async (t) => {
  await failsUntouched(t, 5, /kubectl delete node w1/, '--taint a=b:NoSchedule');
  t.true((await join('--node-label pool=b')).json.ok);
  t.is((await getNode(cp, 'w1')).metadata.labels.pool, 'b');
});

test('reset removes the pods, unmounts what it can, and never deletes across a mount', async (t) => {
  const volumes = '/var/lib/kubelet/plugins';
  await host.sh(
    `mkdir -p /var/lib/kubelet-data "${volumes}/a b" ${volumes}/busy && echo kept > /var/lib/kubelet-data/file`,
  );
  await host.sh(
    `mount --bind /var/lib/kubelet-data "${volumes}/a b" && mount --bind /var/lib/kubelet-data ${volumes}/busy`,
  );
  await host.sh(`systemd-run --unit=holder --service-type=exec --working-directory=${volumes}/busy sleep 600`);
  await eventually('a sandbox', () => host.sh('ctr -n k8s.io containers ls -q'));

  const { exitCode, json } = await host.nodeboot('reset --force');
  t.deepEqual([exitCode, json.error.code], [3, 'MOUNT_BUSY']);
  t.regex(json.error.message, /^\/var\/lib\/kubelet\/plugins\/busy is still mounted \(.*busy.*\)$/);
  await host.sh('test -e /etc/kubernetes/kubelet.conf && systemctl stop holder');

  t.regex((await host.nodeboot('reset --force')).json.left.join(), /kubectl delete node w1/);
  t.is(await host.sh('cat /var/lib/kubelet-data/file'), 'kept');
  t.is(
    await host.sh(
      'ls -A /var/lib/kubelet; ctr -n k8s.io containers ls -q; grep -rl "Written by nodeboot" /etc || true',
    ),
    '',
  );
  await cp.kubectl('delete node w1');
});

test('no output, result or state holds the token or a key, at any verbosity', async (t) => {
  const secret = /\.(\w{16})/.exec(cp.joinArgs)[1];
  let seen = '';
  for (const level of ['', '--verbose', '-v=9 -o json']) {
    for (const command of [
      `join --dry-run ${cp.joinArgs}`,
      `join ${cp.joinArgs}`,
      `join ${cp.joinArgs} --kubelet-arg bogus=1`,
      `config print ${cp.joinArgs}`,
      'status',
      'check',
    ]) {
      seen += (
        await host.attempt(`nodeboot ${command} ${level}; cat /run/nodeboot/result.json /var/lib/nodeboot/*`, {
          all: true,
        })
      ).all;
    }
    const key = await host.sh('grep -A1 "BEGIN EC" /var/lib/kubelet/pki/kubelet-client-current.pem | tail -1');
    t.deepEqual(
      [secret, key, 'PRIVATE KEY'].filter((text) => seen.includes(text)),
      [],
    );
    t.is(await host.sh(`grep -rlF ${secret} /etc /var/lib/kubelet /var/log /run/nodeboot || true`), '');
    await leaveCluster();
  }
  t.regex(seen, /"nodeName": "w1"/);
});
