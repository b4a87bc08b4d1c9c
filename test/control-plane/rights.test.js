// The binding from which admin.conf has its rights is deleted.
import test from 'ava';
import { AS_CONTROL_PLANE, CERTIFICATE_KEY, fakeCluster } from '../helpers/fake-control-plane.js';
import { resultOf, succeed } from '../helpers/fake-upgrade.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';
const BINDING = `${RBAC}/clusterrolebindings/kubeadm:cluster-admins`;
const OWN_BINDING = `${RBAC}/clusterrolebindings/nodeboot:control-plane`;

/** With the seconds that it took by the fake clock. */
async function timedResultOf(machine, line) {
  const began = Date.now();
  return { ...(await resultOf(machine, line)), seconds: (Date.now() - began) / 1000 };
}

test.serial('nodeboot works on with its own rights, and no command gives the administrators theirs back', async (t) => {
  const { world, cp1, cp2 } = await fakeCluster(t, 'cp2');
  const api = await cp1.api();
  api.delete(BINDING);
  cp1.remove('/etc/kubernetes/super-admin.conf');
  const upload = `init phase upload-certs --upload-certs --certificate-key ${CERTIFICATE_KEY}`;
  for (const machine of [cp1, cp2])
    for (const line of ['status', 'token create', upload, 'upgrade node', 'certs renew all', 'init'])
      await succeed(machine, line);
  await (await world.machine('cp3')).join(AS_CONTROL_PLANE);
  t.is(api.get(BINDING), undefined);
  t.regex((await succeed(cp2, 'status')).probes.find(({ name }) => name === 'rights').observed, /are withdrawn/);
});

test.serial(
  "a cluster without nodeboot's binding is worked on as an administrator, and gets it from an upgrade",
  async (t) => {
    const { cp1, cp2 } = await fakeCluster(t, 'cp2');
    const api = await cp1.api();
    api.delete(OWN_BINDING);
    for (const part of ['crt', 'key']) cp1.remove(`/etc/kubernetes/pki/nodeboot-client.${part}`);
    for (const machine of [cp1, cp2]) for (const line of ['status', 'token create']) await succeed(machine, line);
    await succeed(cp1, 'upgrade node');
    t.truthy(api.get(OWN_BINDING) && cp1.read('/etc/kubernetes/pki/nodeboot-client.crt'));
  },
);

test.serial('without either, status fails on every control plane, and commands exit 5 without waiting', async (t) => {
  const { cp1, cp2 } = await fakeCluster(t, 'cp2');
  const api = await cp1.api();
  const binding = api.get(BINDING);
  for (const path of [BINDING, OWN_BINDING]) api.delete(path);
  for (const [machine, step] of [
    [cp1, /Run: kubectl --kubeconfig \S+super-admin.conf create/],
    [cp2, /Run: nodeboot init phase kubeconfig super-admin && kubectl/],
  ]) {
    const { exitCode, problems, error } = await resultOf(machine, 'status');
    t.is(exitCode, 7);
    t.regex(problems.join('\n'), /^admin.conf has lost its rights.*kubeadm:cluster-admins is gone or changed$/);
    t.regex(error.hint, step);
  }
  for (const line of [
    'upgrade node',
    'upgrade plan',
    'upgrade apply 1.34.3 -y',
    'token create',
    'token list',
    'remove w9 -y',
    'rollout status',
    'rollout history',
    'rollout 1.34.3 -y',
    'rollout abort',
    'init phase upload-certs --upload-certs',
  ]) {
    const { exitCode, error, seconds } = await timedResultOf(cp2, line);
    t.deepEqual(
      [exitCode, error?.code, seconds < 5],
      [5, 'API_REFUSED', true],
      `${line}: ${error?.message} in ${seconds} s`,
    );
  }

  await succeed(cp2, 'init phase kubeconfig super-admin');
  await succeed(cp2, 'token list --kubeconfig /etc/kubernetes/super-admin.conf');
  api.put(BINDING, binding);
  for (const machine of [cp1, cp2]) await succeed(machine, 'status');
});

test.serial("so does a worker's upgrade, once nodes may not read the settings", async (t) => {
  const { cp1, w1 } = await fakeCluster(t, 'w1');
  (await cp1.api()).delete(`${RBAC}/namespaces/kube-system/rolebindings/kubeadm:nodes-kubeadm-config`);
  const { exitCode, seconds } = await timedResultOf(w1, 'upgrade node');
  t.deepEqual([exitCode, seconds < 5], [5, true]);
});

test.serial('the refusals of an API server that has just started are waited out', async (t) => {
  const { cp2 } = await fakeCluster(t, 'cp2');
  const start = () => (cp2.pods.running('kube-apiserver').forbidsUntil = Date.now() + 20_000);
  for (const line of ['upgrade node', 'token list', 'rollout history', 'rollout status']) {
    start();
    const { exitCode, error } = await resultOf(cp2, line);
    t.is(exitCode, 0, `${line}: ${error?.message}`);
  }
  start();
  t.false((await resultOf(cp2, 'status')).probes.some(({ name, outcome }) => name === 'rights' && outcome === 'fail'));
});
