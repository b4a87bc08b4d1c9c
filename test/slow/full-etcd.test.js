import test from 'ava';
import { argsOf, succeed } from '../helpers/control-plane-lab.js';
import { eventually, removeHosts, startHost } from '../helpers/lab.js';
import { untilWritten } from '../helpers/recovery-lab.js';

test.afterEach.always(removeHosts);

const SMALL = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
etcd: { local: { extraArgs: [{ name: quota-backend-bytes, value: '${32 * 2 ** 20}' }] } }`;

async function smallCluster(args = '') {
  const cp = await startHost('cp1', 10);
  await cp.write('/srv/small.yaml', SMALL);
  return { cp, made: await succeed(cp, `init --config /srv/small.yaml --skip-phases addon ${args}`) };
}

/** Writes ConfigMaps of 700 kB until etcd refuses: one over and over, or with a `prefix` a new one each time. */
async function fill(host, prefix) {
  const kubectl = 'kubectl --kubeconfig /etc/kubernetes/admin.conf';
  const make = `head -c 525000 /dev/urandom | base64 -w0 >/run/big; ${kubectl} create configmap ${prefix ? `${prefix}-$n` : 'big'} --from-file /run/big --dry-run=client -o json`;
  const { stderr } = await host.attempt(
    `for n in $(seq 200); do { ${make}; } | ${kubectl} apply --server-side -f - || break; done`,
  );
  if (!stderr.includes('database space exceeded')) throw new Error(`etcd did not fill: ${stderr}`);
}

test.serial('a full etcd of three members takes writes again after one command', async (t) => {
  const { cp, made } = await smallCluster('--local-balancer --upload-certs');
  for (const octet of [11, 12])
    await succeed(await startHost(`cp${octet - 9}`, octet), `join ${argsOf(made.controlPlaneJoinCommand)}`);
  await fill(cp);
  t.regex((await cp.nodeboot('status')).json.error.hint, /nodeboot etcd defrag/);
  t.is((await cp.nodeboot('etcd status')).exitCode, 7);
  const { changes, members, timings } = await succeed(cp, 'etcd defrag');
  t.log(
    timings.total,
    members.map(({ dbBytes }) => dbBytes),
  );
  t.deepEqual(
    changes.map(({ action }) => action),
    ['compact', 'defragment', 'defragment', 'defragment', 'disarm'],
  );
  t.is(changes[3].target, `etcd/${members.find(({ state }) => state === 'leader').name}`);
  await untilWritten(cp, 'after');
  await succeed(cp, 'etcd status');
});

test.serial(
  'the backup of a full etcd restores to one that takes writes, and objects that fill it can be deleted',
  async (t) => {
    const { cp } = await smallCluster();
    await fill(cp);
    t.regex((await succeed(cp, 'backup /srv/full.tar')).warnings.join(), /NOSPACE/);
    await succeed(cp, 'restore /srv/full.tar --yes');
    await untilWritten(cp, 'restored');

    // The first rounds still find free pages.
    let code;
    for (let round = 0; round < 9 && !code; round++) {
      await fill(cp, `r${round}`);
      code = (await cp.nodeboot('etcd defrag')).json.error?.code;
    }
    t.is(code, 'ETCD_FULL');
    await cp.kubectl('delete configmap r0-1 r0-2 r0-3 r0-4 r0-5 r0-6');
    await succeed(cp, 'daemon pass');
    await untilWritten(cp, 'after');
    await eventually('a warning', async () => /nearly full/.test((await cp.nodeboot('status')).json.warnings.join()));
  },
);
