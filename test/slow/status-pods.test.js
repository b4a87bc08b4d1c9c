// The faults that keep a node's pods from starting or working. Each fix is the step that the hint names.
import test from 'ava';
import { assertNamed, edit, frozen, untilHealthy } from '../helpers/breakages.js';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, labHost, removeHosts, startHost } from '../helpers/lab.js';
import { reboot } from '../helpers/recovery-lab.js';

const [cp, w1] = [labHost('cp', 10), labHost('w1', 11)];

const CONFIG = '/etc/containerd/config.toml';
const NETWORK = '/etc/cni/net.d/10-lab.conflist';
const RESTART = 'systemctl reset-failed containerd; systemctl restart containerd';
const NO_BACK_OFF = 'systemctl restart kubelet';
let join;

test.before(async () => {
  await startHost('cp', 10);
  await startHost('w1', 11, { images: ['pause', 'busybox', 'kube-proxy'] });
  join = `join ${argsOf((await succeed(cp, 'init --skip-phases addon/coredns')).joinCommand)} --wait ready`;
  await succeed(w1, join);
  await cp.kubectl('-n kube-system rollout status daemonset kube-proxy');
  await untilHealthy(w1);
});

test.after.always(removeHosts);

const moved = (path) => ({ by: `mv ${path} /root/moved`, fix: `mv /root/moved ${path}` });
const replaced = (path, script) => ({
  by: `mv ${path} /root/moved && printf '#!/bin/sh\\n${script}\\n' >${path} && chmod +x ${path}`,
  fix: `mv /root/moved ${path}`,
});
const readOnly = (path) => ({ by: `mkdir -p ${path} && mount --bind -o ro ${path} ${path}`, fix: `umount ${path}` });
const steps =
  (...all) =>
  async () => {
    for (const step of all) await (typeof step === 'function' ? step() : w1.sh(step));
  };

const apply = (object) => cp.kubectl('apply -f -', { input: JSON.stringify(object) });
const startPod = (name = 'canary', container = {}, spec = {}) =>
  apply({
    ...{ apiVersion: 'v1', kind: 'Pod', metadata: { name } },
    spec: {
      ...{ nodeName: 'w1', terminationGracePeriodSeconds: 1, ...spec },
      containers: [{ name: 'main', image: 'lab.invalid/busybox:1', command: ['sleep', '9999'], ...container }],
    },
  });
const untilRunning = () => cp.kubectl('wait pod/canary --for=condition=Ready --timeout=120s');
const deletePods = () => cp.kubectl('delete pods --all');
const renewKubeProxy = () =>
  cp.kubectl('-n kube-system delete pod -l k8s-app=kube-proxy --field-selector spec.nodeName=w1');

// containerd notices a write, and not a file that is moved into the folder.
const editNetwork = (script) => edit(NETWORK, script, `cat ${NETWORK} >/root/same && cat /root/same >${NETWORK}`);
const editKubeProxy = (from, to) => async () =>
  cp.kubectl('replace -f -', {
    input: (await cp.kubectl('-n kube-system get cm kube-proxy -o yaml')).replace(from, to),
  });

/** For a fault that only a pod shows. That pod must run after the fix. */
const withPod = ({ by, fix }) => ({ by: steps(by, startPod), fix: steps(fix, untilRunning, deletePods) });

const BEFORE_ANY_POD = {
  'a CNI plugin that is missing': [
    moved('/usr/lib/cni/bridge'),
    'network',
    /plugin bridge is not in \/usr\/lib\/cni/,
    /Install the CNI plugins/,
  ],
  'an IPAM plugin that is not executable': [
    { by: 'chmod -x /usr/lib/cni/host-local', fix: 'chmod +x /usr/lib/cni/host-local' },
    ...['network', /host-local does not work: it is not executable/, /Install the CNI plugins/],
  ],
  'a CNI plugin that hangs': [
    replaced('/usr/lib/cni/bridge', 'exec sleep 999'),
    'network',
    /bridge does not work: it hangs/,
    /Install the CNI/,
  ],
  'a wrong bin_dir': [
    edit(CONFIG, 's#/usr/lib/cni#/srv/cni#', RESTART),
    'network',
    /is in \/usr\/lib\/cni, but containerd looks in \/srv\/cni, as .*config.toml:\d+ says/,
    /Name \/usr\/lib\/cni in bin_dir/,
  ],
  'a CNI config that is cut short': [
    editNetwork('$d'),
    'network',
    /10-lab.conflist is not a JSON object/,
    /Repair or remove/,
  ],
  'a CNI config that containerd has missed': [
    { by: `mv ${NETWORK} /root/moved && sleep 1 && mv /root/moved ${NETWORK}`, fix: RESTART },
    ...['network', /containerd has not loaded .*10-lab.conflist$/, /restart containerd/],
  ],
  'a CNI config without a name': [editNetwork('/"name"/d'), 'network', /has not loaded .*no name/, /Correct that file/],
  "an earlier network plugin's config that was left behind": [
    {
      by: `echo '{"cniVersion":"0.3.1","name":"old","type":"calico"}' >/etc/cni/net.d/05-old.conf`,
      fix: 'rm /etc/cni/net.d/05-old.conf',
    },
    ...['network', /plugin calico is not in/, /05-old.conf/],
  ],
  'a cniVersion that the plugins do not know': [
    editNetwork('s/1.0.0/1.1.0/'),
    'network',
    /has cniVersion 1.1.0.*only up to 1.0.0/,
    /Lower cniVersion/,
  ],
  'addresses that have leaked': [
    {
      by: 'mkdir -p /var/lib/cni/networks/lab && for n in $(seq 2 254); do echo gone >/var/lib/cni/networks/lab/10.244.11.$n; done',
      fix: 'rm /var/lib/cni/networks/lab/10.*',
    },
    ...['network', /every address of 10.244.11.0\/24 is taken/, /Delete the files/],
  ],
  'iptables that is missing': [moved('/usr/sbin/iptables'), 'network', /needs iptables/, /iptables package/],
  'forwarding that is off': [
    { by: 'sysctl -w net.ipv4.ip_forward=0', fix: () => succeed(w1, join) },
    'drift',
    /ip_forward is not set/,
    /'nodeboot join'/,
  ],
  'a runc that is missing': [
    moved('/usr/sbin/runc'),
    'containers',
    /runc is not on containerd's PATH/,
    /Install runc again/,
  ],
  'a runc that is an empty file': [
    { by: 'mv /usr/sbin/runc /root/moved && install /dev/null /usr/sbin/runc', fix: 'mv /root/moved /usr/sbin/runc' },
    'containers',
    /runc does not work/,
    /Install runc again/,
  ],
  'a broken runc that shadows the real one': [
    {
      by: "printf '#!/bin/sh\\necho libseccomp.so.2: cannot open shared object file >&2; exit 127' >/usr/local/sbin/runc && chmod +x /usr/local/sbin/runc",
      fix: 'rm /usr/local/sbin/runc',
    },
    ...['containers', /\/usr\/local\/sbin\/runc does not work: libseccomp/, /that file/],
  ],
  'a BinaryName that leads nowhere': [
    edit(CONFIG, '$a BinaryName = "/usr/bin/nvidia-container-runtime"', RESTART),
    'containers',
    /nvidia-container-runtime does not exist/,
    /names the wrong program/,
  ],
  'a shim that is missing': [
    moved('/usr/bin/containerd-shim-runc-v2'),
    'containers',
    /containerd-shim-runc-v2 is not on/,
    /Install containerd again/,
  ],
  'another cgroup driver in the runtime': [
    edit(CONFIG, 's/SystemdCgroup = true/SystemdCgroup = false/', RESTART),
    'containers',
    /driver cgroupfs and the kubelet systemd/,
    /SystemdCgroup = true/,
  ],
  'both mirrors and config_path': [
    edit(
      CONFIG,
      '$a [plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]\\nendpoint = ["https://mirror.invalid"]',
      RESTART,
    ),
    ...['runtime', /`mirrors` cannot be set when `config_path` is provided/, /restart containerd/],
  ],
  'a snapshotter that does not exist': [
    edit(CONFIG, '$a [plugins."io.containerd.grpc.v1.cri".containerd]\\nsnapshotter = "zfs"', RESTART),
    ...['runtime', /could not load that plugin: .*snapshotter "zfs"/, /restart containerd/],
  ],
  "a read-only folder of containerd's": [
    readOnly('/var/lib/containerd'),
    'disk',
    /containerd is on a read-only/,
    /read-write/,
  ],
  'a read-only folder of addresses': [readOnly('/var/lib/cni'), 'disk', /cni is on a read-only/, /read-write/],
  'a full disk of logs': [
    {
      by: 'mount -t tmpfs -o size=64k logs /var/log/pods && { cat /dev/zero >/var/log/pods/fill || true; }',
      fix: 'rm /var/log/pods/fill && umount -l /var/log/pods',
    },
    ...['disk', /holds \/var\/log\/pods is full/, /df -h/],
  ],
  'a limit on the tasks of containerd': [
    {
      by: 'systemctl set-property --runtime containerd TasksMax=$(systemctl show -P TasksCurrent containerd | awk "{print \\$1 + 8}")',
      fix: 'systemctl set-property --runtime containerd TasksMax=infinity',
    },
    ...['limits', /processes that containerd.service may have/, /TasksMax=infinity/],
  ],
  "a firewall that drops the kubelet's port": [
    { by: 'iptables -I INPUT -p tcp --dport 10250 -j DROP', fix: 'iptables -D INPUT -p tcp --dport 10250 -j DROP' },
    ...['kubelet-api', /10.77.0.11:10250 does not answer/, /Open port 10250/],
  ],
  'a kubelet that listens on loopback alone': [
    {
      by: `echo KUBELET_EXTRA_ARGS=--address=127.0.0.1 >/etc/default/kubelet && ${NO_BACK_OFF}`,
      fix: `rm /etc/default/kubelet && ${NO_BACK_OFF}`,
    },
    ...['kubelet-api', /the connection was refused/, /'address'/],
  ],
  "kube-proxy's rules that were flushed": [
    { by: 'iptables -t nat -F KUBE-SERVICES', fix: renewKubeProxy },
    'kube-proxy',
    /Service address 10.96.0.1 leads nowhere/,
    /flushed/,
  ],
  'a frozen kube-proxy': [
    { by: frozen('kube-proxy').by, fix: renewKubeProxy },
    'kube-proxy',
    /kube-proxy does not answer/,
    /delete this node's kube-proxy pod/,
  ],
  'a kube-proxy without its image': [
    {
      by: steps('ctr -n k8s.io images ls -q | grep kube-proxy | xargs ctr -n k8s.io images rm', renewKubeProxy),
      fix: steps('ctr -n k8s.io images import /opt/k8s/images/kube-proxy.tar', renewKubeProxy),
    },
    ...['kube-proxy', /cannot get its image registry.k8s.io\/kube-proxy/, /import it/],
  ],
  'a kube-proxy that exits on its config': [
    {
      by: steps(editKubeProxy('mode: ""', 'mode: nonesuch'), renewKubeProxy),
      fix: steps(editKubeProxy('mode: nonesuch', 'mode: ""'), renewKubeProxy),
    },
    ...['kube-proxy', /kube-proxy exits with code 1: .*nonesuch/, /ConfigMap kube-proxy/],
  ],
  'a policy that refuses the Lease': [
    {
      by: refuseLeases,
      fix: () => cp.kubectl('delete validatingadmissionpolicy,validatingadmissionpolicybinding leases'),
    },
    ...['node', /cannot renew its Lease.*ValidatingAdmissionPolicy 'leases'/, /policy or webhook/],
  ],
  'daemon settings without a daemon': [
    {
      by: () =>
        w1.write(
          '/etc/nodeboot/config.yaml',
          'apiVersion: nodeboot/v1\nkind: NodebootConfiguration\ndaemon: {interval: 1h}\n',
        ),
      fix: 'nodeboot daemon unit >/etc/systemd/system/nodeboot.service && systemctl enable --now nodeboot',
    },
    ...['daemon', /no daemon runs/, /daemon unit > .* and 'systemctl enable --now nodeboot'/],
  ],
};

async function refuseLeases() {
  const of = (kind, spec) =>
    apply({ apiVersion: 'admissionregistration.k8s.io/v1', kind, metadata: { name: 'leases' }, spec });
  const rule = {
    apiGroups: ['coordination.k8s.io'],
    apiVersions: ['*'],
    operations: ['UPDATE'],
    resources: ['leases'],
  };
  await of('ValidatingAdmissionPolicy', {
    matchConstraints: { resourceRules: [rule] },
    validations: [{ expression: "object.metadata.name != 'w1'" }],
  });
  await of('ValidatingAdmissionPolicyBinding', { policyName: 'leases', validationActions: ['Deny'] });
}

const WITH_A_POD = {
  'a pause image that cannot be pulled': [
    withPod(edit(CONFIG, 's#registry.k8s.io/pause#127.0.0.1:1/pause#', RESTART)),
    'pods',
    /sandbox image "127.0.0.1:1\/pause/,
    /correct the pause image/,
  ],
  'a subnet that is not the one on the bridge': [
    withPod({
      by: steps(startPod, untilRunning, deletePods, `sed -i s/10.244.11/10.245.11/ ${NETWORK}`),
      fix: `ip link delete cni0 && sed -i s/10.245.11/10.244.11/ ${NETWORK}`,
    }),
    ...['pods', /already has an IP address different from 10.245.11.1/, /ip link delete/],
  ],
  'a bridge that is down': [
    { by: steps(startPod, untilRunning, 'ip link set cni0 down'), fix: steps('ip link set cni0 up', deletePods) },
    'network',
    /bridge cni0 is down/,
    /ip link set cni0 up/,
  ],
  'a subnet that is no subnet': [withPod(editNetwork('s#/24#/42#')), 'pods', /invalid CIDR address/, /cni\/net.d/],
  'a runc that fails only to create': [
    withPod(
      replaced(
        '/usr/sbin/runc',
        'case "$*" in *" create "*) echo cannot allocate keyring >&2; exit 1;; esac; exec /root/moved "$@"',
      ),
    ),
    ...['pods', /OCI runtime create failed/, /Fix what it names/],
  ],
  'a CNI plugin that hangs only when it adds': [
    withPod({
      ...replaced('/usr/lib/cni/bridge', '[ $CNI_COMMAND = ADD ] && exec sleep 998; exec /root/moved'),
      fix: "mv /root/moved /usr/lib/cni/bridge && pkill -xf 'sleep 998'",
    }),
    ...['pods', /a step of the runtime hangs/, /ps axf/],
  ],
  'a CNI plugin that cannot take a network down': [
    {
      by: steps(
        startPod,
        untilRunning,
        replaced('/usr/lib/cni/bridge', '[ $CNI_COMMAND = DEL ] && echo agent is gone >&2 && exit 1; exec /root/moved')
          .by,
        () => cp.kubectl('delete pod canary --wait=false'),
      ),
      fix: steps('mv /root/moved /usr/lib/cni/bridge', deletePods),
    },
    ...['pods', /cannot be stopped here: failed to destroy network.*agent is gone/, /network plugin's pod/],
  ],
  'a file in place of the folder of logs': [
    withPod({
      by: 'mv /var/log/pods /var/log/moved && touch /var/log/pods',
      fix: 'rm /var/log/pods && mv /var/log/moved /var/log/pods',
    }),
    ...['pods', /\/var\/log\/pods.*not a directory/, /Fix what it names/],
  ],
  'a mount program that is missing': [
    withPod(moved('/usr/bin/mount')),
    'pods',
    /"mount": executable file not found/,
    /program mount/,
  ],
  'a resolv.conf that is missing': [
    withPod(moved('/run/systemd/resolve/resolv.conf')),
    'pods,drift',
    /resolv.conf: no such file/,
    /Put that file back/,
  ],
  "a dead proxy in the runtime's service": [
    {
      by: steps(
        `mkdir -p /etc/systemd/system/containerd.service.d && printf '[Service]\\nEnvironment=HTTPS_PROXY=http://127.0.0.1:1' >/etc/systemd/system/containerd.service.d/proxy.conf && systemctl daemon-reload; ${RESTART}`,
        () => startPod('canary', { imagePullPolicy: 'Always' }),
      ),
      fix: `rm /etc/systemd/system/containerd.service.d/proxy.conf && systemctl daemon-reload; ${RESTART} && ${NO_BACK_OFF}`,
    },
    ...['pods', /proxyconnect tcp: dial tcp 127.0.0.1:1/, /proxy variables.*restart kubelet/],
  ],
};

for (const [title, [breakage, probes, says, hint]] of Object.entries({ ...WITH_A_POD, ...BEFORE_ANY_POD })) {
  test(`status names ${title}`, async (t) => {
    t.teardown(deletePods);
    await assertNamed(t, w1, { ...breakage, probes: [probes], says, hint });
  });
}

const untilWarned = (pattern) =>
  eventually(`the warning ${pattern}`, async () => {
    const { warnings } = await succeed(w1, 'status');
    return pattern.test(warnings.join('\n')) || Promise.reject(new Error(warnings.join()));
  });
const renew = (path) => w1.sh(`cp ${path} ${path}.new && mv ${path}.new ${path}`);

test('status warns of programs that were replaced, and of a cordon', async (t) => {
  await renew('/usr/bin/containerd');
  await renew('/usr/bin/containerd-shim-runc-v2');
  await untilWarned(/containerd's program has been replaced.*systemctl restart containerd/);
  await w1.sh(RESTART);
  await untilWarned(/pods still run on the old shim/);
  await renew('/usr/local/bin/nodeboot');
  await untilWarned(/nodeboot has been replaced/);
  await w1.sh('systemctl restart nodeboot && cp /usr/local/bin/nodeboot /usr/local/sbin/');
  await untilWarned(/on the PATH is another, \/usr\/local\/sbin\/nodeboot/);
  await cp.kubectl('cordon w1');
  await untilWarned(/w1 is cordoned.*kubectl uncordon w1/);
  await steps(
    'rm /usr/local/sbin/nodeboot',
    () => reboot(w1),
    () => cp.kubectl('uncordon w1'),
  )();
  t.truthy(await untilWarned(/^$/));
});

test('the daemon notices a missing plugin long before its next interval', async (t) => {
  const says = (pattern) =>
    eventually(String(pattern), async () => pattern.test(await w1.sh('systemctl show -P StatusText nodeboot')));
  await w1.sh('systemctl reload nodeboot');
  await says(/is as configured/);
  await w1.sh(moved('/usr/lib/cni/bridge').by);
  t.true(await says(/plugin bridge is not in/));
  await w1.sh(moved('/usr/lib/cni/bridge').fix);
  await says(/is as configured/);
});

test('status names a request for a serving certificate that is pending, and then denied', async (t) => {
  const request = async () => /request (csr-\w+)/.exec((await w1.nodeboot('status')).json.problems[0])[1];
  const pending = {
    probes: ['kubelet-api'],
    says: /request csr-\w+ waits for approval/,
    hint: /kubectl certificate approve csr-/,
  };
  await assertNamed(t, w1, {
    by: () => succeed(w1, `${join} --kubelet-arg rotate-server-certificates=true`),
    ...pending,
  });
  await assertNamed(t, w1, {
    by: async () => cp.kubectl(`certificate deny ${await request()}`),
    fix: async () => cp.kubectl(`certificate approve ${await request()}`),
    ...{ ...pending, says: /waits for approval, and the one before was denied: This CSR was denied/ },
  });
});
