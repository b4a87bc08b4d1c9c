// Backs up and restores a lab control plane with 1 GiB in etcd, and times `status`. Usage: npm run bench:recovery
import { cpus } from 'node:os';
import { untilHealthy } from '../../test/helpers/breakages.js';
import { removeHosts } from '../../test/helpers/lab.js';
import { check } from './check.js';
import { benchHost, timed } from './measure.js';

const PKI = '/etc/kubernetes/pki/etcd';
const ETCDCTL = `etcdctl --cacert ${PKI}/ca.crt --cert ${PKI}/peer.crt --key ${PKI}/peer.key --command-timeout 60s`;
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
  const { count } = JSON.parse(await host.sh(`${ETCDCTL} get /fill/ --prefix --keys-only --limit 1 -w json`));
  check('keys of 1 MiB that are back', count, count === 1024);
} finally {
  await removeHosts();
}
