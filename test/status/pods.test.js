// What the pods of a node show of it. The errors are in the real kubelet's words.
import test from 'ava';
import { pass } from '../helpers/fake-clock.js';
import { fakeCluster, outcome } from '../helpers/fake-control-plane.js';

const CREATING = { state: { waiting: { reason: 'ContainerCreating' } } };
let count = 0;

async function worker(t) {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  const store = await cp1.api();
  const sandboxes = [];
  w1.pods.cri.listSandboxes = async () => sandboxes;
  /** Binds a pod to w1. */
  function bind(name, { container = CREATING, metadata, spec, hasSandbox } = {}) {
    const now = new Date().toISOString();
    const uid = `${String(++count).padStart(8, '0')}-b9ba-495c-a012-045b7838e380`;
    const { namespace = 'default' } = metadata ?? {};
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    const conditions = [{ type: 'Ready', status: 'False', lastTransitionTime: now }];
    store.put(path, {
      metadata: { name, namespace, uid, ...metadata },
      spec: { nodeName: 'w1', containers: [{ name }], ...spec },
      status: { phase: 'Pending', startTime: now, conditions, containerStatuses: [{ name, ...container }] },
    });
    const getSandbox = () => sandboxes.push({ name, namespace, isStopped: false });
    if (hasSandbox) getSandbox();
    const fail = (step, reason, desc) => {
      const inner = JSON.stringify(`rpc error: code = Unknown desc = ${desc}`);
      const error = JSON.stringify(`failed to "${step}" for "${name}_${namespace}(${uid})" with ${reason}: ${inner}`);
      w1.kubelet.log.push(
        `E0102 12:17:13.830517 269 pod_workers.go:1324] "Error syncing pod, skipping" err=${error} pod="${namespace}/${name}" podUID="${uid}"`,
      );
    };
    const failSandbox = (desc) => [1, 2].forEach(() => fail('CreatePodSandbox', 'CreatePodSandboxError', desc));
    return { uid, getSandbox, fail, failSandbox, remove: () => store.delete(path) };
  }
  return {
    w1,
    store,
    bind,
    status: () => outcome(w1.status()),
    problems: async () => (await outcome(w1.status())).problems,
  };
}

const noNetwork = (id) =>
  `failed to setup network for sandbox "${id.repeat(64)}": plugin type="x" failed (add): no agent`;

test.serial('a sandbox that fails is the same problem for every pod, until its pod has one or is gone', async (t) => {
  const { bind, problems } = await worker(t);
  const expected = [
    'Pods cannot start here: failed to setup network for sandbox "ID": plugin type="x" failed (add): no agent',
  ];
  const first = bind('first');
  first.fail('CreatePodSandbox', 'CreatePodSandboxError', noNetwork('a'));
  t.deepEqual(await problems(), [], 'one failure may be chance');
  first.failSandbox(noNetwork('b'));
  t.deepEqual(await problems(), expected);
  first.remove();
  t.deepEqual(await problems(), []);
  const second = bind('second');
  second.failSandbox(noNetwork('c'));
  t.deepEqual(await problems(), expected);
  second.getSandbox();
  t.deepEqual(await problems(), []);
});

test.serial('a pod whose sandbox fails while later pods get theirs is only a warning', async (t) => {
  const { bind, status } = await worker(t);
  bind('earlier', { hasSandbox: true });
  await pass(2000);
  bind('odd').failSandbox(noNetwork('a'));
  await pass(2000);
  bind('on-host', { hasSandbox: true, spec: { hostNetwork: true } });
  t.is((await status()).problems.length, 1);
  bind('later', { hasSandbox: true });
  const { problems, warnings } = await status();
  t.deepEqual(problems, []);
  t.regex(warnings.join(), /default\/odd gets no sandbox, though later pods do/);
});

test.serial("a workload's own faults do not fail the node", async (t) => {
  const { w1, bind, status } = await worker(t);
  const start = (name, ...error) => bind(name, { hasSandbox: true }).fail('StartContainer', ...error);
  start('a', 'CrashLoopBackOff', 'back-off 10s restarting failed container');
  start('b', 'ErrImagePull', 'failed to pull image "nope:1": dial tcp: lookup nope on 127.0.0.53:53: no such host');
  start('c', 'CreateContainerConfigError', 'configmap "none" not found');
  start('d', 'RunContainerError', 'runc create failed: exec: "nope": executable file not found in $PATH');
  start('e', 'RunContainerError', 'error mounting "/x" to rootfs at "/etc/x/y": mkdir /y: read-only file system');
  start('hook', 'PostStartHookError', 'Exec lifecycle hook failed: touch: /x: read-only file system');
  const tiny = { containers: [{ resources: { limits: { memory: '100Ki' } } }] };
  bind('tiny', { spec: tiny }).failSandbox('runc create failed: read init-p: connection reset by peer');
  bind('f').failSandbox('failed to get sandbox runtime: no runtime for "kata" is configured');
  bind('g').failSandbox('runc create failed: container init was OOM-killed (memory limit too low?)');
  bind('h').failSandbox('error during container init: write /proc/sys/net/ipv4/ip_local_port_range: invalid argument');
  const { uid } = bind('i', { spec: { volumes: [{ name: 'v', configMap: {} }] } });
  w1.kubelet.log.push(
    `E0102 12:17:13.8 269 nestedpendingoperations.go:348] podName:${uid} failed. Error: MountVolume.SetUp failed for volume "v" : configmap "none" not found`,
  );
  bind('j', { spec: { volumes: [{ name: 'v', persistentVolumeClaim: {} }] } });
  w1.kubelet.log.push(`podName:${bind('k').uid} MountVolume.SetUp failed for volume "nfs" : input/output error`);
  await pass(120_000);
  t.like(await status(), { problems: [], warnings: [] });
});

test.serial("a container's failure counts if only the node can cause it, and no longer once it has run", async (t) => {
  const { w1, bind, status, problems } = await worker(t);
  const container = { state: { waiting: { reason: 'ImagePullBackOff' } } };
  const pod = bind('a', { container, hasSandbox: true });
  pod.fail('StartContainer', 'ErrImagePull', 'write /var/lib/containerd/ingest/data: no space left on device');
  w1.kubelet.log.push(
    `"Error syncing pod, skipping" err=${JSON.stringify('failed to "StartContainer" for "a" with ImagePullBackOff: "Back-off pulling image \\"x\\""')} podUID="${pod.uid}"`,
  );
  t.regex((await status()).error.hint, /Free some space.*systemctl restart kubelet/);
  bind('a', { container: { ...container, lastState: { terminated: { exitCode: 1 } } }, metadata: { uid: pod.uid } });
  t.deepEqual(await problems(), []);
});

test.serial("the kubelet's JSON log serves too", async (t) => {
  const { w1, bind, problems } = await worker(t);
  const line = JSON.stringify({
    msg: 'Error syncing pod, skipping',
    err: 'mkdir /var/lib/kubelet/pods/x: input/output error',
    podUID: bind('a').uid,
  });
  w1.kubelet.log.push(line);
  t.deepEqual(await problems(), ['Pods cannot start here: mkdir /var/lib/kubelet/pods/x: input/output error']);
});

test.serial('a pod that waits with no error fails the node only after a minute, and not under overload', async (t) => {
  const { w1, bind, problems } = await worker(t);
  bind('a');
  await pass(50_000);
  t.deepEqual(await problems(), []);
  await pass(20_000);
  t.regex((await problems()).join(), /a step of the runtime hangs/);
  w1.write({ '/proc/loadavg': '55.16 33.77 25.00 60/900 1' });
  t.regex((await w1.status()).warnings.join(), /The host is overloaded/);
});

test.serial('a pod that is being deleted counts only if it cannot be stopped', async (t) => {
  const { bind, problems } = await worker(t);
  const pod = bind('a', { metadata: { deletionTimestamp: new Date(Date.now() - 1000).toISOString() } });
  pod.failSandbox('context canceled');
  t.deepEqual(await problems(), []);
  for (const id of 'ab')
    pod.fail('KillPodSandbox', 'KillPodSandboxError', `failed to destroy network for sandbox "${id.repeat(64)}"`);
  t.deepEqual(await problems(), ['Pods cannot be stopped here: failed to destroy network for sandbox "ID"']);
});

test.serial("kube-proxy's faults are the node's", async (t) => {
  const { w1, store, bind, problems } = await worker(t);
  const metadata = { namespace: 'kube-system', labels: { 'k8s-app': 'kube-proxy' } };
  const proxy = (state) =>
    bind('kube-proxy', {
      metadata,
      hasSandbox: true,
      container: { state, image: 'proxy:1', containerID: 'containerd://1' },
    });
  const exit = { exitCode: 0, finishedAt: 0, logPath: '/proxy.log' };
  w1.pods.cri.containerExit = async () => exit;
  w1.write({ '/proxy.log': 'T stderr F E0102 12:00:00.0 1 proxier.go:1] "iptables-restore failed"\n' });
  proxy({ running: {} });
  t.deepEqual(await problems(), [], 'its port may have been moved');
  store.put('/api/v1/namespaces/default/services/kubernetes', { spec: { clusterIP: '10.96.0.1' } });
  proxy({ running: { startedAt: new Date(0).toISOString() } });
  const withService = (...codes) => {
    w1.ports = {
      service: () =>
        codes.length > 0 ? Promise.reject(Object.assign(new Error(), { code: codes.pop() })) : [200, 'ok'],
    };
    return problems();
  };
  t.deepEqual(await withService('EHOSTUNREACH', 'ECONNREFUSED', 'EHOSTUNREACH'), []);
  t.deepEqual(await withService('EHOSTUNREACH'), [], 'one API server is down');
  t.regex((await withService('EHOSTUNREACH', 'EHOSTUNREACH', 'EHOSTUNREACH')).join(), /10.96.0.1 leads nowhere$/);
  w1.ports = { 10_256: () => [503, {}] };
  t.regex((await problems()).join(), /kube-proxy cannot apply its rules: "iptables-restore failed"$/);
  Object.assign(exit, { exitCode: 255, finishedAt: 1, reason: 'Unknown' });
  t.deepEqual(await problems(), [], 'a reboot stopped it');
  Object.assign(exit, { exitCode: 1, reason: 'Error' });
  t.regex((await problems()).join(), /kube-proxy exits with code 1: "iptables-restore failed"$/);
  proxy({ waiting: { reason: 'ImagePullBackOff' } });
  t.regex((await problems()).join(), /cannot get its image proxy:1$/);
});
