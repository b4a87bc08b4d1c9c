import type { Config } from '../config/config.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { requireRoot } from '../engine/exclusive.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { compareText } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import type { Alarm } from './maintenance.observe.ts';
import { clientUrlsOf, nameOf } from './members.ts';
import { describeSpace, isNearQuota } from './space.ts';
import { type Survey, surveyEtcd } from './survey.observe.ts';

/** A member that does not answer has no version and no sizes. */
export interface EtcdMemberStatus {
  name: string;
  /** In hexadecimal, as etcdctl and etcd's log show it. */
  id: string;
  peerURLs: string[];
  clientURLs: string[];
  state: 'leader' | 'follower' | 'learner' | 'leaderless' | 'down';
  version?: string;
  dbBytes?: number;
  usedBytes?: number;
  /** Absent if it has none. */
  quotaBytes?: number;
  /** Those that name this member. */
  alarms: Alarm[];
}

export interface EtcdResult extends Result {
  members: EtcdMemberStatus[];
}

/** Throws `UNHEALTHY` if a member does not serve or etcd has an alarm. */
export function etcdStatus(config: Config, context: Context): Promise<EtcdResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    requireRoot(run);
    const survey = await surveyEtcd(run);
    const { members } = Object.assign(run.result, { members: describeMembers(survey) });
    for (const { space, ...member } of survey.members)
      if (space && isNearQuota(space))
        run.reporter.warn(`${nameOf(member)} has ${describeSpace(space)}.`, 'DATA_AT_RISK');
    const problems = [
      ...members.flatMap(({ name, state }) => (['down', 'leaderless'].includes(state) ? `${name} is ${state}` : [])),
      ...new Set(alarmsIn(survey).map(({ alarm }) => `etcd has the alarm ${alarm}, and takes no writes`)),
    ];
    if (problems.length === 0) return { members };
    const isOnlyFull = problems.every((problem) => problem.includes('NOSPACE'));
    const hint = isOnlyFull ? "Run 'nodeboot etcd defrag'." : "See 'nodeboot status' on that control plane.";
    throw new NodebootError('UNHEALTHY', problems.join('\n'), hint);
  });
}

const alarmsIn = ({ members }: Survey): { ID: string; alarm: Alarm }[] =>
  members
    .flatMap(({ status }) => status?.alarms ?? [])
    .flatMap((text) => {
      const [, ID = '', alarm] = /(?:memberID:(\d+) +)?alarm:(NOSPACE|CORRUPT)/.exec(text) ?? [];
      return alarm ? { ID, alarm: alarm as Alarm } : [];
    });

export function describeMembers(survey: Survey): EtcdMemberStatus[] {
  const alarms = alarmsIn(survey);
  const described = survey.members.map(({ status, space, ...member }): EtcdMemberStatus => {
    const role = member.isLearner ? 'learner' : status?.isLeader ? 'leader' : 'follower';
    return {
      name: nameOf(member),
      id: BigInt(member.ID).toString(16),
      peerURLs: member.peerURLs ?? [],
      clientURLs: clientUrlsOf(member),
      state: !status ? 'down' : status.hasLeader ? role : 'leaderless',
      version: status?.version,
      ...space,
      quotaBytes: space?.quotaBytes === Infinity ? undefined : space?.quotaBytes,
      alarms: [...new Set(alarms.filter(({ ID }) => ID === member.ID).map(({ alarm }) => alarm))],
    };
  });
  return described.toSorted((a, b) => compareText(a.name, b.name));
}
