import { readInventory } from '../../certs/inventory.observe.ts';
import { askCluster } from '../../cluster/admin-api.ts';
import type { Session } from '../../engine/session.ts';
import { ownEtcd } from '../../etcd/client.ts';
import { askStatus } from '../../etcd/maintenance.observe.ts';
import { askMembers } from '../../etcd/members.observe.ts';
import { type EtcdMember, listKnownMembers, nameOf } from '../../etcd/members.ts';
import { readStoredMembers } from '../../etcd/stored-members.observe.ts';
import { enforce, ignoreFailures } from '../../health/preflight.ts';
import { readSubject } from '../../health/subject.observe.ts';
import { hasAddress } from '../../host/addresses.ts';
import { dataDirOfPod, flagOfPod } from '../../manifests/read-pod.ts';
import { type RunningNode, readRunningNode } from '../../node/running-node.observe.ts';
import { isOutOfDate } from '../../pki/cluster-pki.ts';
import { detectRunningRuntime } from '../../runtime/runtime.observe.ts';
import type { Pods } from '../../state/pods.observe.ts';
import { readRestoreNote } from '../../state/restored.ts';
import { hostOf, isAddress, isUnspecified } from '../../support/address.ts';
import { NodebootError } from '../../support/errors.ts';
import { type Finding, fatal } from '../../support/findings.ts';
import type { BareSnapshot } from '../read.observe.ts';
import {
  checkNoneAlive,
  checkNotCorrupt,
  checkSnapshot,
  checkSpace,
  checkSurvivors,
  otherMembers,
} from './checks.observe.ts';
import type { RestoreSettings } from './node-config.render.ts';

export interface Survivor {
  pods: Pods;
  node: RunningNode;
  cgroupDriver: string;
  others: EtcdMember[];
  /** It has the snapshot's data already. Or without one, it serves as a quorum of one, or a killed run has made it one. */
  isDone: boolean;
  /** When the snapshot was restored here, if it was and the data is to stay. */
  restoredAt?: string;
}

/** A control plane that keeps its files, and gets the data of `snapshot` or else keeps its own. */
export async function observeSurvivor(
  session: Session,
  given: RestoreSettings,
  snapshot?: BareSnapshot,
): Promise<Survivor> {
  const { target } = session.host;
  const subject = await readSubject(target);
  const { pods, certificatesDir } = subject;
  const dataDir = dataDirOfPod(pods.etcd);
  // A restore that was killed between its two renames has set the data aside already.
  const database = dataDir ? await target.stat(`${dataDir}/member/snap/db`) : undefined;
  const node = await readRunningNode(session, subject, certificatesDir);
  if (snapshot && (!dataDir || !node))
    throw new NodebootError(
      'USAGE',
      `${snapshot.path} is a snapshot of etcd alone, and this host has no member of etcd whose keys and manifests go with it`,
      "Run this on a control plane of that cluster, or restore a file that 'nodeboot backup' wrote.",
    );
  if (!dataDir || !node || !(snapshot ?? database ?? session.unfinished()))
    throw new NodebootError(
      'USAGE',
      'This host has no member of etcd with data',
      "Run this on a control plane, or restore a backup: 'nodeboot restore FILE'.",
    );

  const own = await askCluster(session, ownEtcd(session), (api, signal) =>
    Promise.all([askStatus(api, signal), listKnownMembers(api, signal)]),
  );
  const [status, listed] = own?.answer ?? [];
  const others = otherMembers(session, listed ?? (await readStoredMembers(session, dataDir)) ?? [], pods);
  if (!snapshot && status?.hasLeader && others.length > 0) {
    const hint = `To take a dead member out, run 'nodeboot remove NODE'. The others are ${others.map(nameOf).join(', ')}.`;
    throw new NodebootError('PREFLIGHT_FAILED', 'etcd has its quorum, so nothing is to be restored', hint);
  }
  const { facts, findings } = await detectRunningRuntime(session.host, {
    criSocket: { value: node.socket, source: 'the kubelet' },
  });
  const note = await readRestoreNote(target, dataDir);
  const restoredAt = snapshot && !given.again && note?.checksum === snapshot.checksum ? note.restoredAt : undefined;
  const answers = restoredAt ? [] : await askMembers(session, others, certificatesDir);
  const checks = [
    ...findings,
    ...checkListenAddress(session, pods),
    ...(await checkCertificates(session, certificatesDir)),
    snapshot ? checkNoneAlive(answers) : checkSurvivors(status, answers),
    ...checkNotCorrupt(snapshot ? [] : status?.alarms),
  ];
  if (snapshot && !restoredAt) checks.push(...(await checkSnapshot(session, snapshot, subject)));
  const bytes = snapshot ? 2 * snapshot.snapshotBytes : (database?.size ?? 0);
  if (!restoredAt) checks.push(await checkSpace(session, dataDir, bytes));
  const isBegun = note && !note.checksum && session.unfinished()?.entries.some(({ keptAt }) => keptAt === note.keptAt);
  session.result.checks = ignoreFailures(checks, given.ignorePreflightErrors ?? []);
  enforce(session.result.checks, session.reporter);
  return {
    pods,
    node,
    cgroupDriver: facts.cgroupDriver?.value ?? 'cgroupfs',
    others,
    isDone: snapshot ? !!restoredAt : !!status?.hasLeader || !!isBegun,
    restoredAt,
  };
}

function checkListenAddress({ host }: Session, pods: Pods): Finding[] {
  const url = flagOfPod(pods.etcd, 'listen-peer-urls')?.split(',')[0] ?? '';
  const address = URL.canParse(url) ? hostOf(url) : '';
  if (!isAddress(address) || isUnspecified(address) || hasAddress(host.system, address)) return [];
  const message = `etcd listens on ${address}, which is not an address of this host`;
  return [
    fatal(
      'AdvertiseAddress',
      message,
      `Lend it to the host with 'ip address add ${address} dev lo'. After the restore, delete it and move the control plane.`,
    ),
  ];
}

/** With an expired certificate, this host would take living members for dead. */
async function checkCertificates({ host }: Session, certificatesDir: string): Promise<Finding[]> {
  const { leaves } = await readInventory(host.target, certificatesDir);
  const expired = leaves.find(({ usedBy, certificate }) => usedBy && isOutOfDate(certificate));
  const hint = "Run 'nodeboot certs renew all --no-restart' first.";
  return expired ? [fatal('Certificates', `${expired.path} has expired or is not yet valid`, hint)] : [];
}
