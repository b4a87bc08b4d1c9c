// Times each rotation, and the rewriting of Secrets beside kubectl. Usage: npm run bench:rotation [-- secrets|rotations]
import { cpus } from 'node:os';
import { setTimeout as delay } from 'node:timers/promises';
import { succeed } from '../../test/helpers/control-plane-lab.js';
import { daemonCluster, startSecretClient } from '../../test/helpers/hardened-lab.js';
import { eventually, removeHosts } from '../../test/helpers/lab.js';
import { shellOn } from '../../test/helpers/network-lab.js';
import { check } from './check.js';
import { benchHost, timed } from './measure.js';

const KUBECTL = 'kubectl --kubeconfig /etc/kubernetes/admin.conf';
const CONFIG = '/etc/kubernetes/pki/nodeboot-encryption.yaml';
const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

async function rotations() {
  const { cp1, w1 } = await daemonCluster();
  await shellOn(cp1, w1);
  for (const args of ['rollout --hardened', 'rotate encryption-key', 'rotate service-account-key', 'rotate ca']) {
    const stop = await startSecretClient(cp1, w1);
    const { total, ...steps } = (await succeed(cp1, `${args} --yes`)).timings;
    const { wrong, lost, gapMs } = await stop();
    const parts = Object.entries(steps).map(([step, ms]) => `${step} ${seconds(ms)}`);
    check(
      args,
      `${seconds(total)} (${parts.join(', ')}); longest gap ${seconds(gapMs)}`,
      wrong.length + lost.length === 0,
    );
  }
}

/** Each has 1 KiB. */
async function addSecrets(cp, from, to) {
  const secret = (number) => ({
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: `s${number}` },
    stringData: { value: 'x'.repeat(1024) },
  });
  const parts = [0, 1, 2, 3].map((part) =>
    Array.from({ length: (to - from) / 4 }, (_, index) => secret(from + 4 * index + part)),
  );
  await Promise.all(
    parts.map((items) =>
      cp.kubectl('create -f - >/dev/null', { input: JSON.stringify({ apiVersion: 'v1', kind: 'List', items }) }),
    ),
  );
}

/** The step that rewrites, with its two proofs from etcd, and the peak of the daemon's process that does it. */
async function rewrite(cp) {
  const rotating = succeed(cp, 'rotate encryption-key --yes');
  const peaks = cp.sh(`until grep -qs '"use"' /var/lib/nodeboot/rotation.json; do sleep 0.5; done
    while grep -qs '"use"' /var/lib/nodeboot/rotation.json; do
      for pid in $(pgrep -f 'daemon [p]ass'); do grep -s VmHWM /proc/$pid/status; done; sleep 0.5
    done`);
  return { ms: (await rotating).timings.renew, peakMib: Math.max(...(await peaks).match(/\d+/g)) / 1024 };
}

async function secrets() {
  const cp = await benchHost('cp', 10, { images: '*' });
  await succeed(cp, 'init --hardened --skip-phases addon');
  await eventually('the daemon', () => cp.kubectl('get node cp -o yaml | grep nodeboot/daemon'));
  await addSecrets(cp, 0, 1000);
  const few = await rewrite(cp);
  await addSecrets(cp, 1000, 10_000);
  const many = await rewrite(cp);

  // kubectl has as much to write only if no Secret is under the first key.
  const other = `- name: by-hand\\n\\1  secret: ${btoa('k'.repeat(32))}`;
  await cp.sh(`sed -i 's#^\\( *\\)- name: .*#\\1${other}\\n&#' ${CONFIG}`);
  await succeed(cp, 'rollout restart kube-apiserver --yes');
  await delay(10_000);
  const peer = await timed(cp, `sh -c '${KUBECTL} get secrets -A -o json | ${KUBECTL} replace -f - >/dev/null'`);
  const ratio = many.ms / (peer.end - peer.start);
  check(
    '10,000 Secrets',
    `${seconds(many.ms)}, and kubectl ${seconds(peer.end - peer.start)}: ${ratio.toFixed(2)}`,
    ratio <= 0.5,
  );
  const peaks = `${few.peakMib.toFixed(0)} MiB for 1,000 and ${many.peakMib.toFixed(0)} for 10,000; kubectl ${peer.peakMib.toFixed(0)}`;
  check('memory', peaks, many.peakMib < 1.5 * few.peakMib);
}

console.log(`${cpus().length} x ${cpus()[0].model}, Node.js ${process.version}`);
for (const scenario of [secrets, rotations].filter(({ name }) => name === (process.argv[2] ?? name)))
  await scenario().finally(removeHosts);
