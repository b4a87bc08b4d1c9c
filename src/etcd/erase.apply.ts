// A value that was overwritten stays in etcd's files: as a revision, in a free page, and in the write-ahead log.
import type { Run } from '../engine/run.ts';
import { dataDirOfPod, flagOfPod, walDirOfPod } from '../manifests/read-pod.ts';
import type { Fields } from '../support/data.ts';
import { NodebootError } from '../support/errors.ts';
import { explainTimeout, retry, sleep } from '../support/waiting.ts';
import { ownEtcd } from './client.ts';
import { underLock } from './defrag.ts';
import { type Survey, surveyEtcd } from './survey.observe.ts';

/** The files of this member's log, oldest first. */
export async function listLogFiles({ host }: Run, pod: Fields | undefined): Promise<string[]> {
  const names = pod ? await host.target.list(walDirOfPod(pod) ?? `${dataDirOfPod(pod)}/member/wal`) : [];
  return names.filter((name) => /^[\da-f]{16}-[\da-f]{16}\.wal$/.test(name)).sort();
}

const keptFilesOf = (pod: Fields | undefined): number => Number(flagOfPod(pod, 'max-wals') ?? 5);

/** What the log grows to. etcd prepares one file ahead. */
export const logBytesOf = (pod: Fields | undefined): number => (keptFilesOf(pod) + 2) * 64e6;

/** Leaves this member's files with no value that was overwritten before the log's file `last` was closed. */
export async function eraseOldValues(run: Run, last: string | undefined, ignoredChecks: string[]): Promise<void> {
  const survey = await surveyEtcd(run);
  const staysCaughtUp = await isQuiet(run, survey);
  await underLock(run, survey, { compacts: true, isWorthIt: (_, { isOwn }) => isOwn, ignoredChecks, staysCaughtUp });
  if (last)
    await outgrow(run, survey.pod, last).catch(
      explainTimeout('ETCD_UNAVAILABLE', `etcd had not deleted ${last} of its log`),
    );
}

// A fifth of the 5,000 entries that the leader keeps for a follower, and the pace of a slow disk.
const SAFE_LAG = 1000;
const DEFRAG_BYTES_PER_SECOND = 5e6;

/** An older etcd is at risk only if it is sent a snapshot while it is defragmented, and so only if it falls far behind. */
async function isQuiet(run: Run, before: Survey): Promise<boolean> {
  await sleep(1000, run.signal);
  const [earlier, now] = [before, await surveyEtcd(run)].map(({ members }) =>
    members.map(({ status }) => status?.appliedIndex ?? 0),
  ) as [number[], number[]];
  const { status } = before.members.find(({ isOwn }) => isOwn) ?? {};
  const perSecond = Math.max(...now) - Math.max(...earlier);
  const lag = Math.max(...earlier) - (status?.appliedIndex ?? 0);
  return !!status && lag + perSecond * (1 + status.usedBytes / DEFRAG_BYTES_PER_SECOND) < SAFE_LAG;
}

// etcd holds up to 15,000 entries in memory.
const PADDING_BYTES = 8192;
const AT_ONCE = 64;

/**
 * Only etcd deletes the files of its log: those beyond its limit, once it has taken a snapshot. So the log is padded with
 * deletions of a key that no cluster has, which change nothing and make no revision.
 */
async function outgrow(run: Run, pod: Fields, last: string): Promise<void> {
  if (keptFilesOf(pod) === 0)
    throw new NodebootError(
      'CONFIG_INVALID',
      `etcd has --max-wals=0, and so keeps the old values in its log`,
      'Take that flag out.',
    );
  const etcd = await ownEtcd(run);
  for (let files, round = 0; (files = await listLogFiles(run, pod)).some((name) => name <= last); round++) {
    if (round === 0) run.reporter.step("Padding etcd's log until it drops its old files");
    const isLongEnough = files.filter((name) => name > last).length >= keptFilesOf(pod);
    const body = { key: btoa('\0nodeboot-padding'.padEnd(isLongEnough ? 0 : PADDING_BYTES, '.')) };
    const pad = (): Promise<unknown> => etcd.call('POST', '/v3/kv/deleterange', { body, signal: run.signal });
    await retry(run, () => Promise.all(Array.from({ length: AT_ONCE }, pad)));
    // What is left is a snapshot, and etcd's look at its files every 30 s.
    if (isLongEnough) await sleep(100, run.signal);
  }
}
