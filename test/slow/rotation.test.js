// One cluster of three control planes and a worker is hardened, and then each of its keys is rotated, under a client.
import test from 'ava';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import {
  MARKER,
  daemonCluster,
  filesWith,
  keepAdminCertificate,
  keyNameOf,
  readySince,
  startSecretClient,
  statusesFor,
  untilHealthy,
  writeMarker,
} from '../helpers/hardened-lab.js';
import { removeHosts, runPod, startHost } from '../helpers/lab.js';
import { shellOn } from '../helpers/network-lab.js';

const [TAKEN, REFUSED] = ['200', '401'].map((status) => Array(3).fill(status));
const READ_MARKER = 'get secret marker -o jsonpath={.data.value}';
let cp1, cp2, w1, hosts, controlPlanes, made, inPod;

test.before(async () => {
  ({ cp1, cp2, w1, hosts, controlPlanes, made } = await daemonCluster());
  inPod = await shellOn(cp1, w1);
});
test.after.always(() => process.env.LAB_KEEP || removeHosts());

async function underClient(t, args) {
  const before = await readySince(cp1);
  const stop = await startSecretClient(cp1, w1);
  const result = await succeed(cp1, `${args} --yes`);
  const { wrong, lost, ...figures } = await stop();
  t.log(JSON.stringify({ ...figures, ...result.timings }));
  t.deepEqual({ wrong, lost }, { wrong: [], lost: [] });
  t.deepEqual(await readySince(cp1), before);
  return result;
}

test.serial('hardening a running cluster leaves no Secret in plain', async (t) => {
  await writeMarker(cp1);
  t.regex(await filesWith(cp2, MARKER), /\.wal/);
  await underClient(t, 'rollout --hardened');
  for (const host of controlPlanes) t.is(await filesWith(host, MARKER), '');
  t.is(await cp2.kubectl(READ_MARKER), btoa(MARKER));
  t.is(await runPod(cp1, 'w1', 'echo logs'), 'logs');
  t.false((await succeed(cp1, 'rollout --hardened --yes')).changed);
});

test.serial('nothing is left that the old encryption key opens', async (t) => {
  const oldKey = await keyNameOf(cp1);
  await underClient(t, 'rotate encryption-key');
  for (const host of controlPlanes) {
    t.is(await filesWith(host, `:${oldKey}:`), '');
    t.is((await host.attempt(`grep -rl ${oldKey} /etc/kubernetes /var/lib/nodeboot`)).stdout, '');
  }
});

test.serial('an old token is refused, and pods and Secrets have new ones', async (t) => {
  const bearer = (token) => `-H 'Authorization: Bearer ${token}'`;
  const podToken = async () => bearer(await inPod('cat /var/run/secrets/kubernetes.io/serviceaccount/token'));
  const oldToken = await podToken();
  const metadata = { name: 'ci', annotations: { 'kubernetes.io/service-account.name': 'probe' } };
  const secret = { apiVersion: 'v1', kind: 'Secret', type: 'kubernetes.io/service-account-token', metadata };
  await cp1.kubectl('create -f -', { input: JSON.stringify(secret) });
  t.deepEqual(await statusesFor(controlPlanes, oldToken), TAKEN);
  t.deepEqual((await underClient(t, 'rotate service-account-key')).reissuedSecrets, ['default/ci']);
  t.deepEqual(await statusesFor(controlPlanes, oldToken), REFUSED);
  const reissued = bearer(atob(await cp1.kubectl('get secret ci -o jsonpath={.data.token}')));
  for (const token of [await podToken(), reissued]) t.deepEqual(await statusesFor(controlPlanes, token), TAKEN);
});

test.serial('the old admin.conf is refused, and a client that knows only the old CA goes on', async (t) => {
  const oldAdmin = await keepAdminCertificate(cp1);
  t.deepEqual(await statusesFor(controlPlanes, oldAdmin), TAKEN);
  t.deepEqual((await underClient(t, 'rotate ca')).podsToRestart, ['default/shell-w1']);
  t.deepEqual(await statusesFor(controlPlanes, oldAdmin), REFUSED);
  t.is(await runPod(cp1, 'w1', 'echo logs'), 'logs');
  const forExtensions = await cp1.kubectl(
    '-n kube-system get cm extension-apiserver-authentication -o jsonpath={.data.client-ca-file}',
  );
  t.is(forExtensions.trim(), (await cp1.read('/etc/kubernetes/pki/ca.crt')).trim());
  await cp1.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=180s');
  await untilHealthy(hosts);
  // Go's clients, as in most pods.
  t.is(
    await w1.sh(
      'kubectl --kubeconfig /etc/kubernetes/kubelet.conf --certificate-authority /srv/ca.crt get --raw /readyz',
    ),
    'ok',
  );
  t.false((await succeed(w1, `join ${argsOf(made.joinCommand)}`)).changed, 'the old pin still names this cluster');
});

test.serial('a control plane joins with the new keys', async (t) => {
  await succeed(cp2, 'reset --force');
  const { certificateKey } = await succeed(cp1, 'init phase upload-certs --upload-certs');
  const { joinCommand } = await succeed(cp1, `token create --print-join-command --certificate-key ${certificateKey}`);
  const fresh = await startHost('cp2', 11);
  await succeed(fresh, `join ${argsOf(joinCommand)}`);
  t.is(await fresh.kubectl(`--server https://${fresh.address}:6443 ${READ_MARKER}`), btoa(MARKER));
});
