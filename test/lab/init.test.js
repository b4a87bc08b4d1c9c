import { X509Certificate } from 'node:crypto';
import test from 'ava';
import { argsOf, interrupt, kubeadm, processesOf, said, succeed, watchFiles } from '../helpers/control-plane-lab.js';
import { eventually, getNode, removeHosts, runPod, startHost, untilReady } from '../helpers/lab.js';

// The tests take one host through its life, in order.
let cp;
let made;
test.before(async () => void (cp = await startHost('cp', 10)));
test.after.always(removeHosts);

const CA = '/etc/kubernetes/pki/ca.crt';
const CLUSTER = 'apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\n';
const RESOLVE = 'until nslookup -type=a kubernetes.default.svc.cluster.local; do sleep 1; done';

test('a dry run writes nothing, with or without root', async (t) => {
  const changedFiles = await watchFiles(cp);
  const { changes, diff } = await succeed(cp, 'init --dry-run --upload-certs');
  t.true(changes.some(({ target }) => target === 'Deployment/kube-system/coredns'));
  t.regex(diff, /--service-cluster-ip-range=10\.96\.0\.0\/12/);
  t.notRegex(diff, /PRIVATE KEY|token-secret|key-data/);
  t.regex(
    await cp.sh('setpriv --reuid 65534 --regid 65534 --clear-groups unshare -Ucn nodeboot init --dry-run'),
    /etcd\.yaml/,
  );
  t.deepEqual(await changedFiles(), []);
});

test("a component's bad flag is named, and the host is left as it was", async (t) => {
  await cp.write('/srv/bad.yaml', `${CLUSTER}apiServer: { extraArgs: { no-such-flag: x } }`);
  const changedFiles = await watchFiles(cp);
  const { exitCode, json } = await cp.nodeboot('init --config /srv/bad.yaml');
  t.is(exitCode, 6, json.error?.message);
  t.regex(json.error.message, /kube-apiserver exited.*unknown flag: --no-such-flag/);
  t.deepEqual(await changedFiles(), []);
  t.is(await processesOf(cp), '');
});

test('init that is killed again and again finishes with its first CA', async (t) => {
  await interrupt(cp, 'init', `test -e ${CA}`);
  const ca = await cp.read(CA);
  for (const step of ['ing the kubelet', 'Starting kube-scheduler']) {
    t.is((await interrupt(cp, 'init', said(step))).exitCode, 137, await cp.read('/run/progress'));
  }
  made = await succeed(cp, 'init');
  t.is(await cp.read(CA), ca);
  t.is(
    made.joinCommand,
    `nodeboot join ${cp.address}:6443 --token ${made.token} --discovery-token-ca-cert-hash ${made.caCertHash}`,
  );
  t.false((await cp.sh('find /run/nodeboot /var/lib/nodeboot -type f -exec cat {} +')).includes(made.token));
  t.truthy(await untilReady(cp, cp));
});

test('workers join with either tool', async (t) => {
  const [w1, w2] = [
    await startHost('w1', 11, { images: 'pause' }),
    await startHost('w2', 12, { images: 'pause', units: true }),
  ];
  await w1.write('/srv/patches/kubeletconfiguration.yaml', 'maxPods: 77');
  await succeed(w1, `join ${argsOf(made.joinCommand)} --patches /srv/patches`);
  await kubeadm(w2, `join ${argsOf(await cp.sh('nodeboot token create --print-join-command'))}`);
  t.is((await untilReady(cp, w1)).status.capacity.pods, '77');
  t.truthy(await untilReady(cp, w2));
  t.regex(await w2.read('/var/lib/kubelet/config.yaml'), /^resolvConf: \/run\/systemd\/resolve/m);

  for (const worker of [w1, w2]) {
    const { renewed } = await succeed(worker, 'certs renew all');
    t.deepEqual(renewed, ['kubelet-client', 'kubelet-server']);
    await worker.remove();
  }
  await cp.kubectl('delete node w1 w2');
});

test('a pod resolves names through the DNS Service, and its logs can be read', async (t) => {
  t.regex(await runPod(cp, 'cp', RESOLVE), /Server:\s+10\.96\.0\.10[^]*Address: 10\.96\.0\.1$/m);
});

test("kubeadm reads the cluster's certificates and tokens", async (t) => {
  t.regex(await cp.sh('kubeadm certs check-expiration'), /^apiserver .* 364d +ca +no/m);
  t.true((await cp.sh('kubeadm token list')).includes(made.token));
  await succeed(cp, `token delete ${made.token}`);
  t.false((await cp.sh('kubeadm token list')).includes(made.token));
  t.is((await succeed(cp, 'token list')).tokens.length, 1);
});

test("a second init changes nothing, without its token too, and lets an administrator's edits stand", async (t) => {
  await cp.kubectl('taint node cp node-role.kubernetes.io/control-plane-');
  await cp.kubectl('-n kube-system delete daemonset kube-proxy');
  const before = await processesOf(cp);
  t.like(await succeed(cp, 'init'), { changed: false, changes: [], joinCommand: undefined });
  t.is(await processesOf(cp), before);
  t.is((await getNode(cp, 'cp')).spec.taints, undefined);
  t.like(await succeed(cp, 'status'), { drift: [] });

  const { changes } = await succeed(cp, 'init phase addon kube-proxy');
  t.deepEqual(changes, [{ action: 'create', target: 'DaemonSet/kube-system/kube-proxy' }]);
  t.is((await cp.nodeboot('init --service-cidr 10.0.0.0/16')).exitCode, 2);
});

test('after a renewal the running components use the new certificates', async (t) => {
  const served = async (port) => {
    const chain = await cp.attempt(`openssl s_client -connect ${cp.address}:${port} </dev/null`);
    return new X509Certificate(chain.stdout).serialNumber;
  };
  const files = {
    6443: '/etc/kubernetes/pki/apiserver.crt',
    2379: '/etc/kubernetes/pki/etcd/server.crt',
    10250: '/var/lib/kubelet/pki/kubelet.crt',
  };
  const stored = (port) => cp.read(files[port]).then((pem) => new X509Certificate(pem).serialNumber);
  const [before, oldProcesses] = [
    await Promise.all(Object.keys(files).map(stored)),
    (await processesOf(cp)).split('\n'),
  ];

  t.is((await succeed(cp, 'certs renew all')).renewed.length, 14);
  for (const port of Object.keys(files)) {
    t.is(await served(port), await stored(port));
    t.false(before.includes(await stored(port)));
  }
  const processes = (await processesOf(cp)).split('\n');
  t.is(processes.filter((line) => !oldProcesses.includes(line)).length, 5);
  for (const name of ['controller-manager', 'scheduler']) {
    const path = `/etc/kubernetes/${name}.conf`;
    t.is(await cp.sh(`cat /proc/$(pgrep '^kube-${name.slice(0, 5)}')/root${path}`), await cp.sh(`cat ${path}`));
  }
  t.truthy(await untilReady(cp, cp));
});

test('after a reset, a standalone kubelet runs a static pod', async (t) => {
  await succeed(cp, 'reset --force');
  t.is(await cp.sh('ls /var/lib/etcd'), '');
  await succeed(cp, 'init --standalone');
  const container = {
    name: 'web',
    image: 'lab.invalid/busybox:1',
    command: ['sh', '-c', 'echo up >/index.html; httpd -f -p 8080 -h /'],
  };
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'web' },
    spec: { hostNetwork: true, containers: [container] },
  };
  await cp.write('/etc/kubernetes/manifests/web.json', JSON.stringify(pod));
  t.is(await eventually('the pod to answer', () => cp.sh('curl -sf http://127.0.0.1:8080/')), 'up');
  t.false((await succeed(cp, 'init --standalone')).changed);
  t.like(await succeed(cp, 'status'), { problems: [] });
});
