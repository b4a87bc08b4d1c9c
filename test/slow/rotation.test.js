import test from 'ava';
import { argsOf, interrupt, said, succeed } from '../helpers/control-plane-lab.js';
import {
  MARKER,
  daemonCluster,
  filesWith,
  keepAdminCertificate,
  readySince,
  startSecretClient,
  statusesFor,
  writeMarker,
} from '../helpers/hardened-lab.js';
import { eventually, removeHosts, runPod, startHost, untilReady } from '../helpers/lab.js';
import { shellOn } from '../helpers/network-lab.js';

test.afterEach.always(() => process.env.KEEP || removeHosts());

const keyNameOf = async (cp) => /name: (\S+)/.exec(await cp.read('/etc/kubernetes/pki/nodeboot-encryption.yaml'))[1];

async function untilHealthy({ hosts }) {
  for (const host of hosts) await eventually(`${host.name} to be healthy`, () => succeed(host, 'status'));
}

test.serial('a running cluster is hardened, and each key is rotated under a client', async (t) => {
  const cluster = await daemonCluster();
  const { cp1, cp2, w1, controlPlanes } = cluster;
  await writeMarker(cp1);
  t.regex(await filesWith(cp2, MARKER), /\.wal/);
  const inPod = await shellOn(cp1, w1);
  const before = await readySince(cp1);
  async function underClient(args) {
    const stop = await startSecretClient(cp1, w1);
    const result = await succeed(cp1, `${args} --yes`);
    const { wrong, lost, ...figures } = await stop();
    t.log(args, JSON.stringify({ ...figures, ...result.timings }));
    t.deepEqual({ wrong, lost }, { wrong: [], lost: [] });
    t.deepEqual(await readySince(cp1), before);
    return result;
  }

  await underClient('rollout --hardened');
  for (const host of controlPlanes) t.is(await filesWith(host, MARKER), '');
  t.is(await cp2.kubectl('get secret marker -o jsonpath={.data.value}'), btoa(MARKER));
  t.is(await runPod(cp1, 'w1', 'echo logs'), 'logs');
  t.false((await succeed(cp1, 'rollout --hardened --yes')).changed);

  const oldKey = await keyNameOf(cp1);
  await underClient('rotate encryption-key');
  for (const host of controlPlanes) {
    t.is(await filesWith(host, `:${oldKey}:`), '');
    t.is((await host.attempt(`grep -rl ${oldKey} /etc/kubernetes /var/lib/nodeboot`)).stdout, '');
  }

  const podToken = async () =>
    `-H 'Authorization: Bearer ${await inPod('cat /var/run/secrets/kubernetes.io/serviceaccount/token')}'`;
  const oldToken = await podToken();
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    type: 'kubernetes.io/service-account-token',
    metadata: { name: 'ci', annotations: { 'kubernetes.io/service-account.name': 'probe' } },
  };
  await cp1.kubectl('create -f -', { input: JSON.stringify(secret) });
  t.deepEqual(await statusesFor(controlPlanes, oldToken), ['200', '200', '200']);
  t.deepEqual((await underClient('rotate service-account-key')).reissuedSecrets, ['default/ci']);
  t.deepEqual(await statusesFor(controlPlanes, oldToken), ['401', '401', '401']);
  const reissued = `-H 'Authorization: Bearer ${atob(await cp1.kubectl('get secret ci -o jsonpath={.data.token}'))}'`;
  for (const token of [await podToken(), reissued])
    t.deepEqual(await statusesFor(controlPlanes, token), ['200', '200', '200']);

  const oldAdmin = await keepAdminCertificate(cp1);
  t.deepEqual(await statusesFor(controlPlanes, oldAdmin), ['200', '200', '200']);
  const { caCertHash, podsToRestart } = await underClient('rotate ca');
  t.deepEqual(await statusesFor(controlPlanes, oldAdmin), ['401', '401', '401']);
  t.deepEqual(podsToRestart, ['default/shell-w1']);
  t.is(await runPod(cp1, 'w1', 'echo logs'), 'logs');
  const forExtensions = await cp1.kubectl(
    '-n kube-system get cm extension-apiserver-authentication -o jsonpath={.data.client-ca-file}',
  );
  t.is(forExtensions.trim(), (await cp1.read('/etc/kubernetes/pki/ca.crt')).trim());
  await cp1.kubectl('-n kube-system rollout status daemonset/kube-proxy --timeout=180s');
  await untilHealthy(cluster);

  // The worker's own join, with the old pin, still means this cluster.
  t.false((await succeed(w1, `join ${argsOf(cluster.made.joinCommand)}`)).changed);
  await succeed(cp2, 'reset --force');
  const { certificateKey } = await succeed(cp1, 'init phase upload-certs --upload-certs');
  const { joinCommand } = await succeed(cp1, `token create --print-join-command --certificate-key ${certificateKey}`);
  t.true(joinCommand.includes(caCertHash));
  const fresh = await startHost('cp2', 11);
  await succeed(fresh, `join ${argsOf(joinCommand)}`);
  t.is(
    await fresh.kubectl(`--server https://${fresh.address}:6443 get secret marker -o jsonpath={.data.value}`),
    btoa(MARKER),
  );
});

test.serial(
  'each rotation is killed in each pass, a node reboots in one, and the same command finishes it',
  async (t) => {
    const cluster = await daemonCluster('--hardened');
    const { cp1, cp2, w1, controlPlanes } = cluster;
    await writeMarker(cp1);
    const old = {
      admin: await keepAdminCertificate(cp1),
      token: `-H 'Authorization: Bearer ${await eventually('a token', () => cp1.kubectl('create token default'))}'`,
      key: await keyNameOf(cp1),
    };
    const stop = await startSecretClient(cp1, w1);
    for (const [key, reboots] of [
      ['encryption-key', 'use the new'],
      ['service-account-key', 'trust both'],
      ['ca', 'drop the old'],
    ]) {
      for (const pass of ['trust both', 'use the new', 'drop the old']) {
        const isUnderWay = `sed -n '/${pass}/,$p' /run/progress 2>/dev/null | grep -qs 'cp2: applying'`;
        const { exitCode } = await interrupt(
          cp1,
          `rotate ${key} --yes`,
          `{ ${said(pass)} && ${isUnderWay} && sleep 3; }`,
        );
        t.is(exitCode, 137, `${key}, ${pass}: ${await cp1.read('/run/progress').catch(() => '')}`);
        if (pass === reboots) await cp2.reboot().then(() => untilReady(cp1, cp2));
      }
      await succeed(cp1, `rotate ${key} --yes`);
    }
    t.like(await stop(), { wrong: [], lost: [] });
    for (const options of [old.admin, old.token])
      t.deepEqual(await statusesFor(controlPlanes, options), ['401', '401', '401']);
    for (const host of controlPlanes) t.is(await filesWith(host, `:${old.key}:`), '');
    t.is(await cp2.kubectl('get secret marker -o jsonpath={.data.value}'), btoa(MARKER));
    await untilHealthy(cluster);
  },
);
