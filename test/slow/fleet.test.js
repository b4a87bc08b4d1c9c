// The life of a fleet's machine: baked with the kubelet that it has, booted with user-data, and then left to the daemon.
import { copyFile, readFile } from 'node:fs/promises';
import { setTimeout as delay } from 'node:timers/promises';
import test from 'ava';
import { execa } from 'execa';
import { parse } from 'yaml';
import { pinsOf } from '../../src/pki/inspect.ts';
import { KUBELET_YAML } from '../helpers/fake-host.js';
import {
  bootWith,
  findDeb,
  kubeletArgs,
  metrics,
  projectPath,
  reload,
  startBareHost,
  untilHealth,
  userData,
} from '../helpers/image.js';
import { eventually, getNode, lab, removeHosts, runPod, untilReady } from '../helpers/lab.js';

const TOKEN = 'abcdef.0123456789abcdef';
const ENV_FILE = '/var/lib/kubelet/kubeadm-flags.env';
const DROP_IN = '/etc/nodeboot/config.d/90-test.yaml';
let cp, w1, pin, joinArgs;

const kubeletPid = (host) => host.sh('systemctl show -P MainPID kubelet');

/** Replaces a host's kubelet as a package manager would. */
async function installKubelet(host, version) {
  await copyFile((await lab(['kubelet', version])).stdout, await host.path('/usr/local/bin/kubelet.new'));
  await host.sh('mv /usr/local/bin/kubelet.new /usr/local/bin/kubelet');
}

async function bake(host, role) {
  await copyFile(await findDeb(), await host.path('/root/nodeboot.deb'));
  await host.sh('dpkg -i /root/nodeboot.deb');
  await host.write('/etc/nodeboot/config.yaml', await readFile(projectPath('examples/packer/config.yaml')));
  await host.sh(`nodeboot bake --role ${role} && : >/etc/machine-id && nodeboot bake --verify --role ${role}`);
}

test.before(async () => {
  await execa(process.execPath, [projectPath('scripts/package.js')]);
  cp = await startBareHost('cp', 10);
  w1 = await startBareHost('w1', 11, { version: '1.33.4', images: ['pause', 'kube-proxy', 'busybox'] });
  await w1.sh('cp /usr/bin/kubelet /usr/local/bin/');
  await Promise.all([bake(cp, 'control-plane'), bake(w1, 'worker')]);
});

test.afterEach.always(async (t) => {
  if (t.passed) return;
  for (const host of [cp, w1]) t.log((await host?.attempt('journalctl -u nodeboot -n 40 -o cat'))?.stdout);
});

test.after.always(removeHosts);

test("a bake that cannot pull its role's images fails", async (t) => {
  const { exitCode, json } = await w1.nodeboot('bake --verify --role control-plane');
  t.is(exitCode, 3);
  t.regex(json.error.message, /The runtime lacks \S+kube-apiserver:v1\.33\.4/);
  t.regex((await w1.nodeboot('bake --role control-plane --timeout 2s')).json.error.message, /\[ImagePull\].*etcd/);
});

test('a worker boots a minute before its control plane, and both become Ready from user-data alone', async (t) => {
  // The worker has no registry to pull the cluster's kube-proxy from.
  await w1.sh('ctr -n k8s.io images tag registry.k8s.io/kube-proxy:v1.33.4 registry.k8s.io/kube-proxy:v1.34.3');
  await cp.sh('nodeboot init phase certs ca');
  [pin] = pinsOf(await cp.read('/etc/kubernetes/pki/ca.crt'));
  joinArgs = `${cp.address}:6443 --token ${TOKEN} --discovery-token-ca-cert-hash ${pin}`;
  // The deadline is short, so that the daemon has to try again.
  const text = await userData(`join ${joinArgs} --node-label pool=web --timeout 20s`);
  await w1.write('/root/user-data', text);
  t.regex(await w1.sh('cloud-init schema --config-file /root/user-data'), /Valid schema/);

  await bootWith(w1, text);
  const late = delay(60_000);
  t.regex(await w1.sh('cloud-init status --wait || true'), /done/, 'a waiting daemon does not hold up the boot');
  t.is(await w1.sh('stat -c %a /etc/nodeboot/token'), '600');
  await late;
  await bootWith(cp, await userData(`init --token ${TOKEN}`));

  await untilReady(cp, cp);
  t.is((await untilReady(cp, w1)).metadata.labels.pool, 'web');
  t.is(await runPod(cp, 'w1', 'echo hello'), 'hello');
  for (const host of [cp, w1]) {
    await untilHealth(host, /^ok/);
    t.is((await host.attempt(`grep -rl ${TOKEN} /etc /var/lib/nodeboot /run/nodeboot /var/log`)).stdout, '');
    t.is((await host.nodeboot('status')).exitCode, 0);
    t.is(await host.sh('systemctl show -P NRestarts kubelet'), '0');
    const { changes } = JSON.parse(await host.read('/run/nodeboot/result.json'));
    const ofUnits = changes.filter(({ action, target }) => action === 'enable' || /systemd|sysctl\.d/.test(target));
    t.deepEqual(ofUnits, [], 'the bake had done that');
  }
  t.regex(await metrics(cp), /^nodeboot_certificate_expiry_timestamp_seconds\{path="\S+apiserver\.crt"\} \d{10}$/m);
  t.is((await w1.nodeboot('bake')).json.error.code, 'IMAGE_UNFIT');
});

test('the node keeps its name when its hostname changes and it reboots', async (t) => {
  await w1.sh('systemctl stop nodeboot && touch /etc/cloud/cloud-init.disabled && echo w1.corp.example >/etc/hostname');
  await w1.reboot();
  await untilReady(cp, w1);
  await untilHealth(w1, /^ok/);
  t.true((await kubeletArgs(w1)).includes('--hostname-override=w1'));
});

test('the node survives a kubelet that drops a flag of the kops profile', async (t) => {
  t.true((await kubeletArgs(w1)).includes('--register-schedulable=true'));
  await installKubelet(w1, '1.34.3');
  await w1.sh('systemctl restart kubelet');
  await eventually('1.34', async () => (await getNode(cp, 'w1')).status.nodeInfo.kubeletVersion.startsWith('v1.34'));
  await reload(w1);
  await untilHealth(w1, /^ok/);
  await untilReady(cp, w1);
  t.false((await kubeletArgs(w1)).includes('--register-schedulable=true'));
});

test('a config that kills the kubelet is undone, and not tried again until it changes', async (t) => {
  // The kubelet finds this out only after it has reported to the cluster.
  await w1.write(DROP_IN, `${KUBELET_YAML}systemReserved: {memory: 900Ti}\n`);
  await untilHealth(w1, /KUBELET_EXITED|CONFIG_REJECTED/);
  const pid = await eventually('the kubelet', async () => Number(await kubeletPid(w1)));
  await w1.sh('systemctl restart nodeboot');
  await untilHealth(w1, /CONFIG_REJECTED/);
  t.is(Number(await kubeletPid(w1)), pid);
  t.is(await runPod(cp, 'w1', 'echo alive'), 'alive');

  await w1.write(DROP_IN, `${KUBELET_YAML}maxPods: 77\n`);
  await untilHealth(w1, /^ok/);
  await eventually('77 pods', async () => (await getNode(cp, 'w1')).status.capacity.pods === '77');
});

test('with the cluster out of reach, a pass ends soon and changes nothing', async (t) => {
  const rule = `OUTPUT -d ${cp.address} -j DROP`;
  await w1.sh(`iptables -I ${rule}`);
  t.teardown(() => w1.sh(`iptables -D ${rule}`));
  const { json } = await w1.nodeboot('daemon pass');
  t.like(json, { ok: true, changed: false });
  t.regex(json.daemon.problems[0], /endpoint does not serve/);
});

test('the daemon brings back neither a deleted Node nor a node that was reset', async (t) => {
  await cp.kubectl('delete node w1');
  await w1.sh(`rm ${ENV_FILE}`);
  await untilHealth(w1, /no Node w1/);

  await w1.write('/etc/nodeboot/token', TOKEN, 0o600);
  await w1.sh('kubeadm reset --force');
  await untilHealth(w1, /credentials are gone/);
  await w1.sh('nodeboot reset --force');
  await untilHealth(w1, /no-join exists/);
  t.is(await cp.kubectl('get nodes -o name'), 'node/cp');
  await w1.remove();
});

test('nodeboot join runs from runcmd on a plain image and beside the daemon of one that was baked in a chroot', async (t) => {
  const w2 = await startBareHost('w2', 12, { images: ['pause', 'kube-proxy'], units: true });
  await copyFile(await findDeb(), await w2.path('/root/nodeboot.deb'));
  await w2.sh('dpkg -i /root/nodeboot.deb');
  await bootWith(w2, await userData(`join ${joinArgs}`));
  t.regex(await w2.sh('cloud-init status --wait || true'), /done/);
  await untilReady(cp, w2);
  t.is((await w2.attempt('systemctl is-enabled nodeboot; ls /etc/nodeboot')).stdout, 'disabled\nconfig.d');

  await w2.sh('rm -r /etc/nodeboot /var/lib/cloud/instances && nodeboot reset --force');
  const inChroot = (more, command) =>
    w2.sh(`unshare -m sh -ec 'mount -t tmpfs root /mnt; cp -P /bin /lib /lib64 /mnt
      for d in /usr /etc /var /opt /dev ${more}; do mount -m --rbind $d /mnt$d; done; chroot /mnt ${command}' 2>&1`);
  t.regex(await inChroot('', 'nodeboot bake'), /No container runtime is running[^]*nodeboot\.service/);
  t.regex(await inChroot('/proc /run', 'nodeboot bake --verify'), /No container runtime is running/);
  const example = await readFile(projectPath('examples/cloud-init/runcmd.yaml'), 'utf8');
  await bootWith(w2, example.replace('10.0.0.1', cp.address).replace(/sha256:\w+/, pin));
  await eventually('the join', () => w2.sh('cat /run/joined'));
  await untilReady(cp, w2);

  // It was joined by options, which outlast a repair and a config file that comes later.
  await w2.write(DROP_IN, `${KUBELET_YAML}maxPods: 55\n`);
  await eventually('55 pods', async () => (await getNode(cp, 'w2')).status.capacity.pods === '55');
  t.true((await kubeletArgs(w2)).includes('--node-labels=pool=web'));

  await w2.sh('kubeadm upgrade node');
  await eventually('the new base', async () =>
    /^# Written by nodeboot[^]*maxPods: 55[^]*syncFrequency/.test(await w2.read('/var/lib/kubelet/config.yaml')),
  );
  await untilReady(cp, w2);

  await w2.sh('dpkg --purge nodeboot');
  t.is((await w2.attempt('systemctl is-active nodeboot kubelet')).stdout, 'inactive\nactive');
  await w2.remove();
});

test("the Cluster API example takes kubeadm's place, on a host that downloads nodeboot", async (t) => {
  const w3 = await startBareHost('w3', 13, { images: 'pause' });
  await cp.sh('systemd-run --quiet --unit files busybox httpd -f -p 8080 -h /usr/bin');
  const [sum] = (await readFile(projectPath('release/SHA256SUMS'), 'utf8')).split(' ');
  const download = `--download http://${cp.address}:8080/nodeboot --download-sha256 ${sum}`;
  await bootWith(w3, await userData(`join ${joinArgs} ${download}`));
  await untilReady(cp, w3);
  await w3.sh('cloud-init status --wait; nodeboot reset --force');

  const { spec } = parse(await readFile(projectPath('examples/cluster-api/workers.yaml'), 'utf8')).spec.template;
  for (const { path, content } of spec.files) await w3.write(path, content, 0o755);
  const bootstrapToken = { apiServerEndpoint: `${cp.address}:6443`, token: TOKEN, caCertHashes: [pin] };
  const header = { apiVersion: 'kubeadm.k8s.io/v1beta4', kind: 'JoinConfiguration' };
  await w3.write(
    '/run/join.yaml',
    JSON.stringify({ ...header, ...spec.joinConfiguration, discovery: { bootstrapToken } }),
  );
  await w3.sh('kubeadm join --config /run/join.yaml && test -e /run/cluster-api/bootstrap-success.complete');
  t.is((await getNode(cp, 'w3')).metadata.labels.pool, 'web');
});
