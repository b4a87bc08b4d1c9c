// Backs up and restores a lab control plane with 1 GiB in etcd, plain and encrypted, and times `status`.
// Usage: npm run bench:recovery
import { existsSync, readFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { keyPair } from '../../test/helpers/age.js';
import { untilHealthy } from '../../test/helpers/breakages.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { check } from './check.js';
import { benchHost, inTurn, median, timed } from './measure.js';

const PKI = '/etc/kubernetes/pki/etcd';
const ETCDCTL = `etcdctl --cacert ${PKI}/ca.crt --cert ${PKI}/peer.crt --key ${PKI}/peer.key --command-timeout 60s`;
const AGE = '/usr/bin/age';
const [MAX_MIB, MAX_STATUS_MS, ROUNDS] = [150, 3000, 5];

async function timeStatus(host, what, exitCode) {
  const times = [];
  for (let round = 0; round < ROUNDS; round++) {
    const { start, end } = await timed(host, `sh -c 'nodeboot status >/dev/null 2>&1; [ $? = ${exitCode} ]'`);
    times.push(end - start);
  }
  times.sort((a, b) => a - b);
  check(`status, ${what}`, `median ${times[ROUNDS >> 1]} ms, at most ${times.at(-1)}`, times.at(-1) < MAX_STATUS_MS);
}

async function measure(host, what, command) {
  const { start, end, peakMib } = await timed(host, `nodeboot ${command}`);
  check(what, `${((end - start) / 1000).toFixed(1)} s, ${peakMib.toFixed(0)} MiB at the peak`, peakMib < MAX_MIB);
}

async function countKeys(host) {
  const { count } = JSON.parse(await host.sh(`${ETCDCTL} get /fill/ --prefix --keys-only --limit 1 -w json`));
  check('keys of 1 MiB that are back', count, count === 1024);
}

/** The tools take turns, and each ends with its file on the disk. The peak is that of the largest process. */
async function compareEncrypted(host, key) {
  const tools = Object.entries({
    'backup --encrypt-to': `nodeboot backup /srv/out --encrypt-to ${key}`,
    'backup - --encrypt-to': `nodeboot backup - --encrypt-to ${key} | cat >/srv/out && sync /srv/out`,
    'etcdctl snapshot save, then age': `${ETCDCTL} snapshot save /srv/out.db && age -r ${key} -o /srv/out /srv/out.db && sync /srv/out`,
  }).map(([name, line]) => ({ name, line, runs: [] }));
  for (let round = 0; round < tools.length; round++)
    for (const { line, runs } of inTurn(tools, round)) {
      runs.push(await timed(host, `bash -o pipefail -c '${line}'`));
      await host.sh('rm /srv/out* && sync');
    }
  for (const { name, runs } of tools) {
    const seconds = runs.map(({ start, end }) => (end - start) / 1000);
    const peak = Math.max(...runs.map(({ peakMib }) => peakMib));
    const all = seconds.map((time) => time.toFixed(1)).join(', ');
    check(name, `median ${median(seconds).toFixed(1)} s of ${all}, ${peak.toFixed(0)} MiB at the peak`, peak < MAX_MIB);
  }
}

if (!existsSync(AGE)) throw new Error('The benchmark needs age: apt-get install age');
console.log(`${cpus().length} x ${cpus()[0].model}, Node.js ${process.version}`);
try {
  const host = await benchHost('cp', 10, { images: '*' });
  await host.sh('nodeboot init --skip-phases addon');
  await untilHealthy(host);
  await timeStatus(host, 'healthy', 0);
  for (const program of ['containerd', 'kube-apiserver', 'etcd']) {
    await host.sh(`pkill -STOP -x ${program}`);
    await timeStatus(host, `while ${program} hangs`, 7);
    await host.sh(`pkill -CONT -x ${program}`);
    await untilHealthy(host);
  }

  await host.sh(`for n in $(seq 1024); do head -c 1M /dev/urandom | ${ETCDCTL} put /fill/$n >/dev/null || exit; done`);
  await measure(host, 'backup', 'backup /srv/cluster.tar');
  const bytes = Number(await host.sh('stat -c %s /srv/cluster.tar'));
  check('its size', `${(bytes / 2 ** 20).toFixed(0)} MiB`, bytes >= 2 ** 30);
  await measure(host, 'restore', 'restore /srv/cluster.tar --yes');
  await countKeys(host);
  await host.sh('rm -r /srv/cluster.tar /var/lib/etcd/member.before-*');

  const { key, secret } = await keyPair(1);
  await host.write(AGE, readFileSync(AGE), 0o755);
  await host.write('/root/key.txt', secret, 0o600);
  await compareEncrypted(host, key);
  await host.sh(`nodeboot backup /srv/cluster.tar.age --encrypt-to ${key}`);
  await host.sh("bash -o pipefail -c 'age -d -i /root/key.txt /srv/cluster.tar.age | nodeboot backup verify -'");
  await measure(host, 'backup verify --identity', 'backup verify /srv/cluster.tar.age --identity /root/key.txt');
  await measure(host, 'restore - --identity', 'restore - --identity /root/key.txt --yes </srv/cluster.tar.age');
  await countKeys(host);
} finally {
  await removeHosts();
}
