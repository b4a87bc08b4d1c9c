// The step of `rotate encryption-key` that writes every Secret again.
import { setTimeout as delay } from 'node:timers/promises';
import { succeed } from '../../test/helpers/control-plane-lab.js';
import { eventually } from '../../test/helpers/lab.js';
import { benchHost, timedScript } from './measure.js';

const CONFIG = '/etc/kubernetes/pki/nodeboot-encryption.yaml';

export async function secretsScenario(race) {
  const cp = await benchHost('cp', 10, { images: '*' });
  await succeed(cp, 'init --hardened --skip-phases addon');
  await eventually('the daemon', () => cp.kubectl('get node cp -o yaml | grep nodeboot/daemon'));
  // kubectl has as much to write only if no Secret is under the first key.
  async function peer() {
    const other = `- name: by-hand\\n\\1  secret: ${btoa('k'.repeat(32))}`;
    await cp.sh(`sed -i 's#^\\( *\\)- name: .*#\\1${other}\\n&#' ${CONFIG}`);
    await succeed(cp, 'rollout restart kube-apiserver --yes');
    await delay(10_000);
    return timedScript(cp, 'kubectl get secrets -A -o json | kubectl replace -f -');
  }
  const options = { against: '`kubectl get`, `replace`', maxRounds: 1 };
  for (const [from, to] of [
    [0, 1000],
    [1000, 10_000],
  ]) {
    await addSecrets(cp, from, to);
    await race(
      `\`rotate encryption-key\`: rewriting ${to.toLocaleString('en')} Secrets`,
      { own: () => rewrite(cp), peer },
      options,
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
