// What must hold before a member of etcd is blocked for its defragmentation.
import type { Run } from '../engine/run.ts';
import { dataDirOfPod } from '../manifests/read-pod.ts';
import { type Finding, dataAtRisk, fatal } from '../support/findings.ts';
import { formatSize } from '../support/text.ts';
import { hasAlarm } from './maintenance.observe.ts';
import { nameOf } from './members.ts';
import { mayCorruptInDefrag } from './space.ts';
import type { Survey, SurveyedMember } from './survey.observe.ts';

// The leader keeps 5,000 entries for a follower, and sends a snapshot to one that is further behind.
const CAUGHT_UP_WITHIN = 1000;

export const isFull = ({ members }: Survey): boolean => members.some(({ status }) => hasAlarm(status, 'NOSPACE'));

/** Gives only what fails. `due` are the members to defragment. One that `staysCaughtUp` is sent no snapshot. */
export async function checkDefrag(
  run: Run,
  survey: Survey,
  due: SurveyedMember[],
  staysCaughtUp = false,
): Promise<Finding[]> {
  const findings = [
    checkCorruption(survey),
    checkQuorum(survey),
    checkVersions(survey, staysCaughtUp ? [] : due),
    await checkDisk(run, survey, due),
  ];
  return findings.filter((finding) => finding !== undefined);
}

function checkCorruption({ members }: Survey): Finding | undefined {
  if (!members.some(({ status }) => hasAlarm(status, 'CORRUPT'))) return undefined;
  return fatal('EtcdCorrupt', 'etcd has the alarm CORRUPT', "'nodeboot status' says what to do.");
}

/** As with a restart, a healthy cluster of one or two members has to pause. One that is full takes no writes in any case. */
function checkQuorum(survey: Survey): Finding | undefined {
  const voters = survey.members.filter(({ isLearner }) => !isLearner);
  const down = voters.filter(({ status }) => !status?.hasLeader);
  if (down.length === 0 || down.length + Number(!isFull(survey)) < voters.length / 2) return undefined;
  return fatal(
    'EtcdMembers',
    `etcd would have no quorum while a member is defragmented, since these do not serve: ${down.map(nameOf).join(', ')}`,
    `Bring them back; or for one that is gone for good, run 'nodeboot remove ${nameOf(down[0]!)}'.`,
  );
}

/** The only member gets no snapshot, and nor does one that has caught up with a cluster which takes no writes. */
function checkVersions(survey: Survey, due: SurveyedMember[]): Finding | undefined {
  const { members } = survey;
  const newest = Math.max(...members.map(({ status }) => status?.appliedIndex ?? 0));
  const unsafe = due.filter(({ status }) => {
    const isAtRest = isFull(survey) && newest - status!.appliedIndex < CAUGHT_UP_WITHIN;
    return members.length > 1 && !isAtRest && mayCorruptInDefrag(status!.version);
  });
  if (unsafe.length === 0) return undefined;
  return dataAtRisk(
    'EtcdDefragVersion',
    `etcd ${unsafe[0]!.status!.version} can corrupt its data if it is sent a snapshot while it is defragmented: ${unsafe.map(nameOf).join(', ')}`,
    'First roll out etcd 3.5.23, 3.6.5 or newer, as etcd.local.imageTag.',
  );
}

/** The new file is written beside the old one. Only this host's disk can be seen from here. */
async function checkDisk({ host }: Run, { pod }: Survey, due: SurveyedMember[]): Promise<Finding | undefined> {
  const needed = due.find(({ isOwn }) => isOwn)?.space?.usedBytes;
  const dataDir = dataDirOfPod(pod);
  const free = needed && dataDir ? await host.target.freeBytes(dataDir) : Infinity;
  if (free > (needed ?? 0)) return undefined;
  const message = `Defragmenting needs ${formatSize(needed!)} in ${dataDir}, and ${formatSize(free)} are free`;
  return dataAtRisk('Disk', message, 'Free some space there.');
}
