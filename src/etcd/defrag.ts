// `etcd defrag`, and the same work for the daemon.
import type { Config } from '../config/config.ts';
import { commandMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { type Action, perform } from '../engine/actions.ts';
import { requireRoot } from '../engine/exclusive.ts';
import { type Context, type Run, runCommand } from '../engine/run.ts';
import { enforce, ignoreFailures } from '../health/preflight.ts';
import type { Api } from '../kube/api.ts';
import { certificatesDirOfEtcd } from '../manifests/read-pod.ts';
import { NodebootError, allow, hasCode } from '../support/errors.ts';
import { explainTimeout, withDeadline } from '../support/waiting.ts';
import { etcdClients } from './client.ts';
import { checkDefrag, isFull } from './defrag-checks.observe.ts';
import { whileLocked } from './disruption-lock.ts';
import { compact, defragment, disarm } from './maintenance.apply.ts';
import { clientUrlsOf, nameOf } from './members.ts';
import { RAISE_QUOTA, type Space, describeSpace, gainsAny, gainsMuch, hasRoom } from './space.ts';
import { type EtcdResult, describeMembers } from './status.ts';
import { type Survey, type SurveyedMember, surveyEtcd } from './survey.observe.ts';

interface Policy {
  /** Without it, the history stays until the API server compacts it, as it does every five minutes. */
  compacts: boolean;
  isWorthIt: (space: Space, member: SurveyedMember) => boolean;
  ignoredChecks?: string[];
  staysCaughtUp?: boolean;
}

const UNATTENDED_WITHIN_MS = 900_000;

const COMPACT = { action: 'compact', target: 'etcd' };
const DISARM = { action: 'disarm', target: 'NOSPACE' };
const stepFor = (member: SurveyedMember): typeof COMPACT => ({
  action: 'defragment',
  target: `etcd/${nameOf(member)}`,
});

/** Compacts etcd, defragments one member after the other, and lifts the alarm NOSPACE. */
export function etcdDefrag(config: Config, context: Context): Promise<EtcdResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    requireRoot(run);
    const ignoredChecks = config.documents.NodebootConfiguration?.etcd?.ignorePreflightErrors ?? [];
    const survey = await surveyEtcd(run);
    const members = inOrder(survey);
    run.result.checks = ignoreFailures(await checkDefrag(run, survey, members), ignoredChecks);
    enforce(run.result.checks, run.reporter);
    const [after = survey] = await perform(run, commandMode(config, 'etcd'), [
      {
        action: 'defragment',
        target: 'etcd',
        steps: [COMPACT, ...members.map(stepFor), ...(isFull(survey) ? [DISARM] : [])],
        perform: () => underLock(run, survey, { compacts: true, isWorthIt: gainsAny, ignoredChecks }),
      },
    ]);
    return { members: describeMembers(after) };
  });
}

/** For the daemon. It leaves alone a cluster that has any doubt about it, and `status` then warns in time. */
export async function defragmentIfDue(run: Run): Promise<void> {
  const survey = await surveyEtcd(run).catch(
    allow((error) => hasCode(error, 'USAGE') || hasCode(error, 'ETCD_UNAVAILABLE')),
  );
  if (!survey) return;
  const members = inOrder(survey);
  const compacts = isFull(survey);
  const due = members.filter(({ space }) => compacts || gainsMuch(space!));
  // No lock can be had of a full etcd, so only one of the daemons may act.
  const mayAct = !compacts || members.at(-1)?.isOwn;
  if (due.length === 0 || !mayAct || members.length < survey.members.length) return;
  if ((await checkDefrag(run, survey, due)).length > 0) return;
  run.onDeadline?.(UNATTENDED_WITHIN_MS);
  await withDeadline(run.signal, UNATTENDED_WITHIN_MS, (signal) =>
    underLock({ ...run, signal }, survey, { compacts, isWorthIt: gainsMuch }),
  );
}

/** The members that serve, with the leader last. A learner takes no such request. */
const inOrder = ({ members }: Survey): SurveyedMember[] =>
  members
    .filter(({ status, isLearner }) => status?.hasLeader && !isLearner)
    .toSorted((a, b) => Number(a.status!.isLeader) - Number(b.status!.isLeader));

/** The lock is a Lease, which nobody can take or renew while etcd is full. */
export function underLock(run: Run, survey: Survey, policy: Policy): Promise<Survey> {
  const work = (): Promise<Survey> =>
    freeSpace(run, policy).catch(explainTimeout('ETCD_UNAVAILABLE', 'etcd had not finished. It may do so by itself'));
  return isFull(survey) ? work() : whileLocked(run, { isRepair: true }, work);
}

/** Looks at the members again before each step, since one may have failed or become the leader meanwhile. */
export async function freeSpace(
  run: Run,
  { compacts, isWorthIt, ignoredChecks = [], staysCaughtUp }: Policy,
): Promise<Survey> {
  let survey = await surveyEtcd(run);
  const clientOf = async (member: SurveyedMember): Promise<Api> =>
    (await etcdClients(run, clientUrlsOf(member), certificatesDirOfEtcd(survey.pod)))[0]!;
  const step = async (action: Action): Promise<void> => {
    await perform(run, {}, [action]);
    survey = await surveyEtcd(run);
  };

  const leader = inOrder(survey).at(-1);
  if (!leader) throw new NodebootError('ETCD_UNAVAILABLE', 'etcd has no leader', "'nodeboot status' says why.");
  if (compacts) {
    run.reporter.step('Compacting etcd');
    const compactAll = async (): Promise<void> => {
      for (const member of inOrder(survey).toReversed())
        await compact(await clientOf(member), leader.status!.revision, run.signal);
    };
    await step({ ...COMPACT, perform: compactAll });
  }
  for (const done = new Set<string>(); ;) {
    const member = inOrder(survey).find((item) => !done.has(item.ID) && isWorthIt(item.space!, item));
    if (!member) break;
    enforce(ignoreFailures(await checkDefrag(run, survey, [member], staysCaughtUp), ignoredChecks), run.reporter);
    run.reporter.step(`Defragmenting ${nameOf(member)}`);
    await step({ ...stepFor(member), perform: async () => defragment(await clientOf(member), run.signal) });
    done.add(member.ID);
  }
  if (!isFull(survey)) return survey;
  const full = survey.members.find(({ space }) => space && !hasRoom(space));
  if (full) throw stillFull(full);
  await step({ ...DISARM, perform: async () => disarm(await clientOf(leader), 'NOSPACE', run.signal) });
  return survey;
}

const stillFull = (member: SurveyedMember): NodebootError =>
  new NodebootError(
    'ETCD_FULL',
    `etcd is still full, and takes no writes: ${nameOf(member)} has ${describeSpace(member.space!)}`,
    `Deleting works even so. Delete objects that you can spare, run 'nodeboot etcd defrag' again, and then ${RAISE_QUOTA}.`,
  );
