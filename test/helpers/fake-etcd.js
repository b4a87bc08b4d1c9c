// etcd across fake machines: members, learners, quorum, and a data folder that says whose data it is.
import { createHash } from 'node:crypto';
import { createStore } from './fake-api-server.js';
import { pass } from './fake-clock.js';
import { rangeOfSecrets } from './fake-encryption.js';

const CATCH_UP_MS = 600;
// The real ones are of 64 MB.
const LOG_BYTES = 2 ** 20;
const dbOf = (dataDir) => `${dataDir}/member/snap/db`;

const minorOf = ({ version }) => Number(version.split('.')[1]);

// Real IDs do not fit in a JavaScript number.
let lastId = 2n ** 63n;
const newId = () => String((lastId += 7919n));

const ALARM = /memberID:(\d+) alarm:(\w+)/;

/** A member may have `dbBytes`, `usedBytes` and `liveBytes`, which is what a compaction leaves in use. */
const UPKEEP = {
  '/v3/kv/compaction'({ cluster, member }, { revision }) {
    member.usedBytes = member.liveBytes ?? member.usedBytes;
    const isDone = cluster.compactedAt >= Number(revision);
    cluster.compactedAt = Number(revision);
    return isDone ? [400, { message: 'etcdserver: mvcc: required revision has been compacted' }] : [200, {}];
  },
  /** A test may set `cluster.onLog`, which is given the number of each new file of the log. */
  async '/v3/kv/deleterange'(etcd, { key }) {
    const { cluster } = etcd;
    cluster.logBytes = (cluster.logBytes ?? 0) + atob(key).length;
    const last = Math.floor(cluster.logBytes / LOG_BYTES);
    if (last !== cluster.lastLog) await cluster.onLog?.((cluster.lastLog = last));
    return [200, {}];
  },
  async '/v3/maintenance/defragment'({ cluster, member }, _, signal) {
    (cluster.defragmented ??= []).push(member.name);
    // Longer than a usual request may take.
    await pass(17_000, signal);
    member.dbBytes = member.usedBytes ?? member.dbBytes;
    return [200, {}];
  },
  '/v3/maintenance/alarm'({ cluster }, { action, memberID, alarm }) {
    if (action === 'DEACTIVATE')
      cluster.alarms = cluster.alarms.filter((text) => text.trim() !== `memberID:${memberID} alarm:${alarm}`);
    return [
      200,
      {
        alarms: cluster.alarms?.map((text) => ALARM.exec(text)).map(([, id, name]) => ({ memberID: id, alarm: name })),
      },
    ];
  },
};

export function fakeEtcd(machines) {
  const clusters = new Map();
  const alarmsInSnapshots = new Map();
  const processes = (cluster) =>
    machines.flatMap(({ pods }) => pods.running('etcd') ?? []).filter((etcd) => etcd.cluster === cluster);
  const connected = (etcd) =>
    processes(etcd.cluster).filter((other) => other === etcd || !(other.machine.isCutOff || etcd.machine.isCutOff));
  const isMajority = (members, up) => {
    const voters = members.filter(({ isLearner }) => !isLearner);
    return voters.filter((member) => up.some((etcd) => etcd.member === member)).length > voters.length / 2;
  };
  const hasQuorum = (etcd) => isMajority(etcd.cluster.members, connected(etcd));

  function newCluster(member, store = createStore()) {
    const cluster = { id: newId(), members: [{ ...member, ID: newId(), isFounder: true }], store, hasServed: false };
    return clusters.set(cluster.id, cluster).get(cluster.id);
  }

  // As in the file of etcd 3.5, the records lie among bytes that are not text, and say what each member was added as.
  async function save({ machine, dataDir, cluster, member }) {
    const records = cluster.members.map(({ ID, peerURLs, name, isFounder }) =>
      JSON.stringify({ id: 0, peerURLs, ...(isFounder ? { name } : { isLearner: true }) }).replace('0', ID),
    );
    const keys = cluster.hasServed ? ['/registry/namespaces/kube-system'] : [];
    await machine.disk.makeFolder(`${dataDir}/member/snap`, 0o700);
    await machine.disk.write(dbOf(dataDir), [cluster.id, member.ID, ...records, ...keys].join('\0'), 0o600);
  }
  async function saveLog({ disk }, folder, cluster) {
    await disk.makeFolder(folder, 0o700);
    await disk.write(`${folder}/0.wal`, cluster.id, 0o600);
  }
  const saveAll = (etcd) => Promise.all([...new Set([etcd, ...connected(etcd)])].map(save));

  /** Gives the line that etcd exits with, if it does. */
  async function start(etcd) {
    const { machine, flag } = etcd;
    const fatal = (error) => JSON.stringify({ level: 'fatal', msg: 'discovery failed', error });
    const { hostname } = new URL(flag('listen-peer-urls'));
    if (![...machine.addresses.map(({ address }) => address), '0.0.0.0'].includes(hostname))
      return fatal(`listen tcp ${hostname}:2380: bind: cannot assign requested address`);

    const peerUrl = flag('initial-advertise-peer-urls');
    const dataDir = etcd.hostPath(flag('data-dir'));
    if (!dataDir) return fatal(`${flag('data-dir')} is on no volume`);
    const [clusterId, memberId] = (await machine.disk.read(dbOf(dataDir)))?.split('\0') ?? [];
    let cluster = clusters.get(clusterId);
    let member = cluster?.members.find(({ ID }) => ID === memberId);
    // Only a log that has a folder of its own can be parted from its database.
    const walDir = flag('wal-dir') && etcd.hostPath(flag('wal-dir'));
    if (walDir && (await machine.disk.read(`${walDir}/0.wal`)) !== clusterId)
      return fatal('the log does not belong to the database');
    if (clusterId && !member) return fatal('the member has been permanently removed from the cluster');
    if (!cluster && flag('initial-cluster-state') === 'existing') {
      const isOwn = ({ peerURLs }) => peerURLs.includes(peerUrl);
      cluster = [...clusters.values()].find((one) => one.members.some(isOwn) && processes(one).length > 0);
      member = cluster?.members.find(isOwn);
      if (flag('initial-cluster').split(',').length !== cluster?.members.length)
        return fatal('error validating peerURLs: member count is unequal');
      if (member.name) return fatal(`member ${member.ID} has already been bootstrapped`);
    }
    etcd.version = machine.etcdVersion(etcd.image.split(':').at(-1));
    if (minorOf(etcd) < cluster?.minor) return fatal('cluster cannot be downgraded');
    cluster ??= newCluster({ peerURLs: [peerUrl] });
    member ??= cluster.members[0];
    Object.assign(member, { name: flag('name'), clientURLs: flag('advertise-client-urls').split(',') });
    await saveAll(Object.assign(etcd, { cluster, member, dataDir }));
    if (walDir) await saveLog(machine, walDir, cluster);
    member.minor = minorOf(etcd);
    cluster.minor = Math.min(...cluster.members.map(({ minor = Infinity }) => minor));
  }

  /** The objects, and then their checksum. */
  async function* snapshotOf({ cluster }) {
    const data = Buffer.from(JSON.stringify([...cluster.store.objects]));
    // The real data holds them.
    alarmsInSnapshots.set(data.toString(), cluster.alarms);
    const parts = [data.subarray(0, 20), data.subarray(20), createHash('sha256').update(data).digest()];
    for (const part of cluster.cutsSnapshots ? parts.slice(0, -1) : parts) {
      const remaining = part === parts[0] ? data.length - 20 : 0;
      yield { type: 'ADDED', object: { blob: part, remaining_bytes: String(remaining) } };
    }
  }

  /** `etcdutl snapshot restore`, or etcdctl's. Gives the line that it fails with, if it does. */
  async function runTool(machine, { image, command: [program, , , source, ...words], folder }) {
    const flags = Object.fromEntries(words.map((word) => /^--([^=]+)=?(.*)/.exec(word).slice(1)));
    const dataDir = flags['data-dir'];
    if (program === 'etcdctl' && !image.includes(':3.5.')) return 'Error: unknown flag: --data-dir';
    if (![source, dataDir].every((path) => path.startsWith(`${folder}/`))) return 'Error: no such file or directory';
    if ((await machine.disk.list(dataDir)).length > 0) return `Error: data-dir "${dataDir}" not empty`;
    if (flags['initial-cluster'] !== `${flags.name}=${flags['initial-advertise-peer-urls']}`)
      return `Error: couldn't find local name "${flags.name}" in the initial cluster configuration`;
    if (Number(flags['bump-revision']) > 0 !== 'mark-compacted' in flags) return 'Error: --mark-compacted required';
    const bytes = await machine.disk.readBytes(source, Infinity);
    if (!bytes) return `Error: open ${source}: no such file or directory`;
    const own = clusters.get(bytes.toString().split('\0')[0]);
    if (own && !('skip-hash-check' in flags)) return 'Error: snapshot missing hash but --skip-hash-check=false';
    const data = bytes.subarray(0, -32);
    if (!own && !createHash('sha256').update(data).digest().equals(bytes.subarray(-32)))
      return 'Error: expected sha256';
    const objects = own?.store.copy().objects ?? new Map(JSON.parse(data));
    const revision = Math.max(0, ...[...objects.values()].map(({ metadata }) => Number(metadata.resourceVersion)));
    const store = createStore(objects, revision + Number(flags['bump-revision'] ?? 0));
    const member = { name: flags.name, peerURLs: [flags['initial-advertise-peer-urls']] };
    const cluster = Object.assign(newCluster(member, store), { hasServed: true, bump: Number(flags['bump-revision']) });
    cluster.alarms = (own ? own.alarms : alarmsInSnapshots.get(data.toString()))?.filter((text) => ALARM.test(text));
    await save({ machine, dataDir, cluster, member: cluster.members[0] });
    await saveLog(machine, `${dataDir}/member/wal`, cluster);
  }

  /** The JSON gateway. Gives a status and a body. */
  async function answer(etcd, { path, body, signal }) {
    const { cluster, member: own } = etcd;
    const refuse = (status, message) => [status, { message: `etcdserver: ${message}` }];
    const verb = /^\/v3\/cluster\/member\/(list|add|promote|update|remove)$/.exec(path)?.[1];
    if (/^\/(health|readyz|livez)/.test(path)) return [hasQuorum(etcd) ? 200 : 503, { health: `${hasQuorum(etcd)}` }];
    if (path === '/v3/maintenance/snapshot') return [200, snapshotOf(etcd)];
    if (path === '/v3/maintenance/status')
      return [
        200,
        {
          header: { member_id: own.ID, revision: '7' },
          version: etcd.version,
          dbSize: String(own.dbBytes ?? 4096),
          dbSizeInUse: String(own.usedBytes ?? own.dbBytes ?? 4096),
          leader: hasQuorum(etcd)
            ? cluster.members.find((member) => connected(etcd).some((other) => other.member === member)).ID
            : undefined,
          raftAppliedIndex: String(own.appliedIndex ?? 100),
          errors: cluster.alarms,
        },
      ];
    if (path === '/v3/kv/range')
      return own.isLearner || !hasQuorum(etcd)
        ? refuse(503, 'request timed out')
        : [200, rangeOfSecrets(cluster.store, body)];
    if (!verb && Object.hasOwn(UPKEEP, path))
      return own.isLearner || !hasQuorum(etcd) ? refuse(503, 'request timed out') : UPKEEP[path](etcd, body, signal);
    if (!verb) return [404, { message: 'Not Found' }];
    if (own.isLearner) return refuse(400, 'rpc not supported for learner');
    if ((verb !== 'list' || body.linearizable) && !hasQuorum(etcd)) {
      await pass(7000, signal);
      return refuse(503, 'request timed out');
    }
    const member = cluster.members.find(({ ID }) => ID === body.ID);
    const target = connected(etcd).find((other) => other.member === member);
    if (verb === 'add') {
      if (cluster.members.some(({ peerURLs }) => peerURLs.includes(body.peerURLs[0])))
        return refuse(400, 'Peer URLs already exists');
      if (cluster.members.some(({ isLearner }) => isLearner)) return refuse(400, 'too many learner members in cluster');
      if (cluster.members.some((voter) => !connected(etcd).some((other) => other.member === voter)))
        return refuse(503, 'unhealthy cluster');
      cluster.members.push({ ID: newId(), peerURLs: body.peerURLs, isLearner: body.isLearner || undefined });
    } else if (verb !== 'list' && !member) {
      return refuse(404, 'member not found');
    } else if (verb === 'promote') {
      if (!member.isLearner || !(Date.now() - target?.createdAt > CATCH_UP_MS))
        return refuse(400, 'can only promote a learner member which is in sync with leader');
      delete member.isLearner;
    } else if (verb === 'update') {
      member.peerURLs = body.peerURLs;
    } else if (verb === 'remove') {
      const rest = cluster.members.filter((other) => other !== member);
      if (!isMajority(rest, connected(etcd))) return refuse(503, 'unhealthy cluster');
      cluster.members = rest;
    }
    if (verb !== 'list') await saveAll(etcd);
    if (verb === 'remove') target?.exit(0, 'the member has been permanently removed from the cluster');
    return [200, { header: { cluster_id: cluster.id, member_id: own.ID }, members: cluster.members }];
  }

  return {
    start,
    answer,
    runTool,
    /** The objects that an API server on this machine would serve now. */
    async storeAt({ pods }) {
      const etcd = pods.running('etcd');
      if (!etcd?.isUp() || etcd.member.isLearner || !hasQuorum(etcd)) return undefined;
      if (!etcd.cluster.hasServed) {
        etcd.cluster.hasServed = true;
        await saveAll(etcd);
      }
      return etcd.cluster.store;
    },
    /** As `etcdutl snapshot restore`: a cluster of one in another folder, with a copy of the objects. */
    async restore(machine, dataDir) {
      const { cluster: old, member } = machine.pods.running('etcd');
      const cluster = Object.assign(newCluster(member, old.store.copy()), { hasServed: true });
      await save({ machine, dataDir, cluster, member: cluster.members[0] });
    },
  };
}
