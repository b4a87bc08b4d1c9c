// Backups and restores of a new cluster, and of one with 400 MiB in etcd.
import { existsSync, readFileSync } from 'node:fs';
import { keyPair } from '../../test/helpers/age.js';
import { untilHealthy } from '../../test/helpers/breakages.js';
import { ETCDCTL, UNTIL_HEALTHY, settledControlPlane, timed, timedScript } from './measure.js';

const AGE = '/usr/bin/age';
const MAX_MIB = 150;

export async function recoveryScenario(race) {
  if (!existsSync(AGE)) throw new Error('The benchmark needs age: apt-get install age');
  const cp = await settledControlPlane();
  await cp.write(AGE, readFileSync(AGE), 0o755);
  await raceAll(race, cp, 'a new cluster', 4);
  await fill(cp, 'kept', 400);
  await raceAll(race, cp, '400 MiB', 1);

  const afterWaste = (work) => async () => {
    await fill(cp, 'waste', 100);
    await cp.sh(`${ETCDCTL} del --prefix /waste/ && sync`);
    return work();
  };
  const revision = `$(${ETCDCTL} endpoint status -w fields | sed -n 's/"Revision" : //p')`;
  const defrag = {
    own: afterWaste(() => timed(cp, 'nodeboot etcd defrag -o json')),
    peer: afterWaste(() => timedScript(cp, `${ETCDCTL} compact --physical ${revision}`, `${ETCDCTL} defrag`)),
  };
  await race('`etcd defrag`, 400 MiB', defrag, { against: '`etcdctl compact`, `defrag`', maxRounds: 3 });

  for (const program of ['containerd', 'kube-apiserver', 'etcd']) {
    await cp.sh(`pkill -STOP -x ${program}`);
    await race(
      `\`status\` while ${program} hangs`,
      { own: () => timedScript(cp, 'nodeboot status || [ $? = 7 ]') },
      { maxRounds: 3 },
    );
    await cp.sh(`pkill -CONT -x ${program}`);
    await untilHealthy(cp);
  }
}

const fill = (cp, folder, mib) =>
  cp.sh(`for n in $(seq ${mib}); do head -c 1M /dev/urandom | ${ETCDCTL} put /${folder}/$n >/dev/null || exit; done`);

async function raceAll(race, cp, size, target) {
  const save = `${ETCDCTL} snapshot save /srv/etcd.db`;
  const tar = 'tar -cP /srv/etcd.db /etc/kubernetes';
  const anew = (work) => () => cp.sh('rm -f /srv/* && sync').then(work);
  const own = (line) => () => timed(cp, `nodeboot ${line} -o json`);
  const peer =
    (...lines) =>
    () =>
      timedScript(cp, ...lines);
  const options = (against, more) => ({ against, maxMib: MAX_MIB, ...more });

  const { key } = await keyPair(1);
  await race(
    `\`backup --encrypt-to\`, ${size}`,
    {
      own: anew(own(`backup /srv/a.age --encrypt-to ${key}`)),
      peer: anew(peer(save, `${tar} | age -r ${key} >/srv/a.age`, 'sync /srv/a.age')),
    },
    options('`etcdctl`, `tar`, `age`, `sync`'),
  );
  await race(
    `\`backup\`, ${size}`,
    {
      own: anew(own('backup /srv/a.tar')),
      peer: anew(peer(save, `${tar} >/srv/a.tar`, 'sync /srv/a.tar')),
      bound: anew(peer(save)),
    },
    options('`etcdctl`, `tar`, `sync`', { target }),
  );
  await cp.sh(`rm -f /srv/* && nodeboot backup /srv/a.tar && ${save}`);
  await race(
    `\`backup verify\`, ${size}`,
    { own: own('backup verify /srv/a.tar'), peer: peer('etcdutl snapshot status /srv/etcd.db') },
    options('`etcdutl snapshot status`'),
  );

  const settled = (work) => async () => {
    const run = await work();
    await untilHealthy(cp);
    await cp.sh('rm -rf /var/lib/etcd/member.before-* /var/lib/old /var/lib/restored && sync && sleep 10');
    return run;
  };
  const restore = [
    `etcdutl snapshot restore /srv/etcd.db --data-dir /var/lib/restored --bump-revision 1000000000 --mark-compacted \\
      --name cp --initial-cluster cp=https://${cp.address}:2380 --initial-advertise-peer-urls https://${cp.address}:2380`,
  ];
  const swap = 'mv /var/lib/etcd/member /var/lib/old && mv /var/lib/restored/member /var/lib/etcd/';
  const untilGone = `while pgrep -x 'etcd|kube-(api|con|sch).*'; do sleep 0.1; done`;
  const tools = {
    own: settled(own('restore /srv/a.tar --yes --again')),
    peer: settled(
      peer(
        ...restore,
        'mv /etc/kubernetes/manifests/*.yaml /root/',
        untilGone,
        swap,
        'mv /root/*.yaml /etc/kubernetes/manifests/',
        'systemctl restart kubelet',
        UNTIL_HEALTHY,
      ),
    ),
  };
  await race(
    `\`restore\`, ${size}`,
    tools,
    options('`etcdutl`, and the manifests moved away and back', { maxRounds: 3 }),
  );
}
