import test from 'ava';
import { assertNamed, edit, frozen, manifest, untilHealthy, withFlag } from '../helpers/breakages.js';
import { argsOf, interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import { eventually, labHost, removeHosts, startHost } from '../helpers/lab.js';

const [cp, w1] = [labHost('cp', 10), labHost('w1', 11)];
let join;

test.before(async () => {
  for (const { name, address } of [cp, w1]) {
    const host = await startHost(name, address.split('.')[3], { images: name === 'cp' ? '*' : 'pause' });
    await host.sh(`echo '${cp.address} api.example' >>/etc/hosts`);
  }
  const { joinCommand } = await succeed(cp, 'init --control-plane-endpoint api.example --skip-phases addon');
  join = `join ${argsOf(joinCommand)} --wait ready`;
  await succeed(w1, join);
  await untilHealthy(cp);
});

test.after.always(removeHosts);

const validFor = (duration) =>
  `printf 'apiVersion: kubeadm.k8s.io/v1beta4\\nkind: ClusterConfiguration\\ncertificateValidityPeriod: ${duration}' |
   nodeboot certs renew admin.conf --config -`;

const editKubeletConfig = (from, to) => () =>
  cp.kubectl(
    `-n kube-system get cm kubelet-config -o yaml | sed 's/${from}/${to}/' | kubectl --kubeconfig /etc/kubernetes/admin.conf replace -f -`,
  );

const ON_WORKER = {
  'a stopped kubelet': {
    ...{ by: 'systemctl stop kubelet', fix: 'systemctl start kubelet' },
    ...{ probes: ['kubelet'], says: /is not running/, hint: /systemctl start kubelet/ },
  },
  'a frozen kubelet': { ...frozen('kubelet'), probes: ['kubelet'], says: /is frozen/, hint: /restart kubelet/ },
  'a kubelet that exits at its start': {
    by: 'echo KUBELET_EXTRA_ARGS=--kube-reserved=memory=900Gi >/etc/default/kubelet && systemctl restart kubelet',
    fix: 'rm /etc/default/kubelet && systemctl restart kubelet',
    ...{ probes: ['kubelet'], says: /keeps exiting: .*Node Allocatable/i, hint: /journalctl -u kubelet/ },
  },
  'a kubelet that would not start at boot': {
    ...{ by: 'systemctl disable kubelet', fix: 'systemctl enable kubelet' },
    ...{ probes: ['drift'], says: /is not enabled/, hint: /'nodeboot join'/ },
  },
  'an edited kubelet config': {
    ...edit('/var/lib/kubelet/config.yaml', 's/rotateCertificates: true/rotateCertificates: false/'),
    ...{ probes: ['drift'], says: /config.yaml was edited, in rotateCertificates/, hint: /'nodeboot join'/ },
  },
  'a new hostname': {
    ...{ by: 'hostname other', fix: 'hostname w1' },
    ...{ probes: ['drift'], says: /hostname is now other/, hint: /'nodeboot join'/ },
  },
  'a read-only disk': {
    ...{ by: 'mount --bind -o ro /var/lib/nodeboot /var/lib/nodeboot', fix: 'umount /var/lib/nodeboot' },
    ...{ probes: ['disk'], says: /nodeboot is on a read-only file system/, hint: /read-write/ },
  },
  'a runtime that hangs': { ...frozen('containerd'), probes: ['runtime'], says: /hangs/, hint: /restart containerd/ },
  'a runtime that does not take its config': {
    ...edit('/etc/containerd/config.toml', '1i [[broken', '{ systemctl restart containerd || true; }'),
    ...{ probes: ['runtime'], says: /Its last error: containerd: failed to load TOML/, hint: /Start containerd/ },
  },
  'a CNI plugin that is missing': {
    ...{ by: 'mv /usr/lib/cni/bridge /root/', fix: 'mv /root/bridge /usr/lib/cni/' },
    ...{ probes: ['network'], says: /plugin bridge is not in/, hint: /Install the CNI plugins/ },
  },
  'a deleted Node': {
    ...{ by: () => cp.kubectl('delete node w1'), fix: 'systemctl restart kubelet' },
    ...{ probes: ['node'], says: /has no Node w1/, hint: /restart the kubelet/ },
  },
  'settings that changed on a control plane': {
    by: editKubeletConfig('healthzPort: 10248', 'healthzPort: 10249'),
    fix: editKubeletConfig('healthzPort: 10249', 'healthzPort: 10248'),
    ...{ probes: ['settings'], says: /^Behind the cluster.*healthzPort/, hint: /nodeboot upgrade node/ },
  },
  'a run that was killed': {
    by: () => interrupt(w1, `${join} --kubelet-arg max-pods=50`, said('Restarting the kubelet')),
    fix: () => succeed(w1, `${join} --kubelet-arg max-pods=50`),
    ...{ probes: ['run'], says: /'nodeboot join' was interrupted/, hint: /Run that command again/ },
  },
};

const ON_CONTROL_PLANE = {
  'an expired admin.conf': {
    ...{ by: validFor('1s'), fix: 'nodeboot certs renew admin.conf' },
    ...{ probes: ['certificates'], says: /admin.conf has expired/, hint: /certs renew admin.conf/ },
  },
  'garbage in ca.crt': {
    ...edit('/etc/kubernetes/pki/ca.crt', 's/.*/garbage/'),
    ...{
      probes: ['certificates'],
      says: /ca.crt holds no certificate/,
      hint: /from another control plane or a backup/,
    },
  },
  'an endpoint that leads nowhere': {
    ...edit('/etc/hosts', `s/^${cp.address} api/10.77.0.99 api/`),
    ...{ probes: ['endpoint'], says: /api.example:6443/, hint: /load balancer/ },
  },
  'a deleted manifest': {
    ...{
      by: `mv ${manifest('kube-scheduler')} /root/`,
      fix: `mv /root/kube-scheduler.yaml ${manifest('kube-scheduler')}`,
    },
    ...{ probes: ['kube-scheduler'], says: /kube-scheduler.yaml is missing/, hint: /'nodeboot init'/ },
  },
  'a controller manager that exits on a flag': {
    ...withFlag('kube-controller-manager', '--no-such-flag'),
    ...{
      probes: ['kube-controller-manager', 'drift'],
      says: /unknown flag: --no-such-flag/,
      hint: /Take the edit back/,
    },
  },
  'an API server that hangs': {
    ...frozen('kube-apiserver'),
    ...{ probes: ['kube-apiserver'], says: /does not answer/, hint: /end its process/ },
  },
  'an etcd that hangs': { ...frozen('etcd'), probes: ['etcd'], says: /does not answer/, hint: /end its process/ },
};

test('a healthy node raises no alarm, and a certificate with two days left is only a warning', async (t) => {
  for (const host of [cp, w1]) t.like(await succeed(host, 'status'), { problems: [], warnings: [] });
  await cp.sh(validFor('48h'));
  t.regex((await succeed(cp, 'status')).warnings.join(), /admin.conf expires in 2 days/);
  await cp.sh('nodeboot certs renew admin.conf');
});

test("status raises no alarm while the daemon's pass restarts the kubelet, and /healthz has its probes", async (t) => {
  const config = (pods) =>
    `apiVersion: nodeboot/v1\nkind: NodebootConfiguration\ndaemon: {metricsPort: 10270}\n---
apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: ${pods}\n`;
  await w1.write('/etc/nodeboot/config.yaml', config(60));
  await w1.sh('systemd-run --unit daemon nodeboot daemon');
  const runs = [];
  await eventually('the first pass', async () => {
    runs.push((await w1.nodeboot('status')).json);
    return (await w1.attempt('curl -sf 127.0.0.1:10270/healthz')).exitCode === 0;
  });
  t.deepEqual(
    runs.flatMap(({ problems }) => problems),
    [],
  );
  t.true(runs.some(({ warnings }) => /is changing this node/.test(warnings)));

  await w1.sh('systemctl stop kubelet && systemctl kill --kill-whom=main -s HUP daemon');
  const health = () => w1.sh("curl -s -w '%{http_code}' 127.0.0.1:10270/healthz");
  await eventually('a 503', async () => /The kubelet is not running[^]*\n503$/.test(await health()));
  t.regex(await w1.sh('curl -s 127.0.0.1:10270/metrics'), /^nodeboot_probe\{probe="kubelet",outcome="fail"\} 1$/m);
  // Without a config file, the node would keep the settings that ask for a daemon.
  await w1.sh("systemctl stop daemon && sed -i '/^daemon:/d' /etc/nodeboot/config.yaml && systemctl start kubelet");
  await untilHealthy(w1);
});

for (const [host, breakages] of [
  [w1, ON_WORKER],
  [cp, ON_CONTROL_PLANE],
]) {
  for (const [title, breakage] of Object.entries(breakages))
    test(`status names ${title}`, (t) => assertNamed(t, host, breakage));
}

test('a support bundle of a control plane whose API server hangs has its logs and no secret', async (t) => {
  const [token, password] = [/--token (\S+)/.exec(join)[1], 'pr0xy-pa55word'];
  await cp.write('/etc/default/nodeboot', `https_proxy=http://ops:${password}@proxy.example:3128\n`);
  const key = (await cp.read('/etc/kubernetes/pki/ca.key')).split('\n')[1];
  await cp.sh(`systemd-run --wait --unit nodeboot echo 'joined with ${token} as ${password}, and ${key} too'`);
  await cp.sh('pkill -STOP -x kube-apiserver');
  const { missing, items } = await succeed(cp, 'support-bundle /root/bundle.tar.gz --timeout 7s');
  const text = await cp.sh('tar -xzOf /root/bundle.tar.gz');
  t.true('cluster/node.json' in missing && items.includes('logs/kube-apiserver.log'));
  t.regex(text, /joined with \w{6}\.<redacted> as <redacted>, and <redacted> too/);
  t.regex(text, /"problems": \[\s+"kube-apiserver .* does not answer/);
  t.deepEqual(
    [token, password, key].filter((secret) => text.includes(secret)),
    [],
  );
});
