import type { Config } from '../../config/config.ts';
import { commandMode } from '../../config/mode.ts';
import { requireArgument } from '../../config/options.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { roleResources } from '../../control-plane/cluster.render.ts';
import { followHint, planPublishedAddress } from '../../control-plane/published-address.observe.ts';
import { type Confirm, planAskApply } from '../../engine/confirm.ts';
import { requireRoot } from '../../engine/exclusive.ts';
import { type Journal, acceptLaterEdits, readUnfinished } from '../../engine/journal.ts';
import type { Mode } from '../../engine/mode.ts';
import type { Resource } from '../../engine/resource.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../../engine/run.ts';
import { type Outputs, type Session, withEngine } from '../../engine/session.ts';
import { beginTransaction } from '../../engine/transaction.ts';
import { undo } from '../../engine/undo.ts';
import { isReliedOn, isRestore } from '../../engine/unfinished.ts';
import { nameOf } from '../../etcd/members.ts';
import { withExplainingEngine } from '../../health/explaining-engine.ts';
import { privateCopy } from '../../host/private-copy.ts';
import { sharedServer } from '../../manifests/cluster.ts';
import { settleNetwork } from '../../network/node-network.apply.ts';
import { convergeNode } from '../../node/converge.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { adminClient } from '../../state/admin.ts';
import { NodebootError, hasCode, messageOf } from '../../support/errors.ts';
import { retry } from '../../support/waiting.ts';
import { doubtfulWarning } from '../format.ts';
import { type Backup, type BareSnapshot, verifyFile } from '../read.observe.ts';
import type { GivenSource } from '../source.observe.ts';
import { STREAM } from '../stream.ts';
import { observeRestore } from './from-backup.observe.ts';
import { observeSurvivor } from './keep-data.observe.ts';
import type { RestoreSettings } from './node-config.render.ts';
import { RESTORED_DATA, formerServer, keepDataResources, restoreResources } from './restore.render.ts';
import { endRevivedRollout } from './revived-rollout.ts';
import { followRotations } from './rotated.apply.ts';

export interface RestoreOptions {
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
}

export interface RestoreResult extends Result {
  /** Of the backup. */
  createdAt?: string;
  /** The file, if it is a snapshot of etcd alone, which does not say when it was taken. */
  snapshot?: string;
  /** When this backup was restored here before, if it was and the data has been left as it is. */
  restoredAt?: string;
  /** Where etcd's data from before is kept. */
  keptAt?: string;
  /** The control planes that are no longer members of etcd. */
  formerMembers: string[];
}

type Outcome = Omit<RestoreResult, keyof Result>;

/** Makes this host the only member of its cluster's etcd, with a backup's data or with its own. */
export async function restore(
  config: Config,
  context: Context,
  { confirm }: RestoreOptions = {},
): Promise<RestoreResult> {
  const { restore: given = {}, assumeYes } = config.documents.NodebootConfiguration ?? {};
  let backup: Backup | BareSnapshot | undefined;
  const copy = privateCopy(context.env.TMPDIR || '/var/tmp');
  const question = ({ formerMembers, restoredAt }: RestoreResult): string | undefined =>
    restoredAt ? undefined : questionOf(backup, formerMembers);
  const consent = { confirm, assumeYes: given.abort || assumeYes, what: 'The restore', question };
  return planAskApply(context, commandMode(config, 'restore'), consent, (attempt, mode) =>
    runCommand(attempt, runSpecOf(config).timeoutMs, async (run) => {
      const ways = [given.file && 'a file', given.keepData && '--keep-data', given.abort && '--abort'].filter(Boolean);
      if (ways.length > 1)
        throw new NodebootError('USAGE', `Both ${ways[0]} and ${ways[1]} are given`, 'Give one of them.');
      if (given.abort) return abortRestore(run, mode).then(() => ({ formerMembers: [] }));
      const file = given.keepData ? undefined : requireArgument(given.file, 'file', 'restore /var/backups/cluster.tar');
      requireRoot(run);
      if (file) backup ??= await verify(run, { file, identity: given.identity, copy });
      const owner = { command: backup ? 'restore' : 'restore --keep-data', inputs: backup?.checksum ?? '' };
      return withExplainingEngine(run, { ...mode, ...owner }, (session) =>
        backup && !backup.isBare ? fromBackup(session, backup, given) : withOwnFiles(session, given, backup),
      );
    }),
  ).finally(() => copy.close());
}

function questionOf(backup: Backup | BareSnapshot | undefined, formerMembers: string[]): string {
  const others = formerMembers.length > 0 ? ` ${formerMembers.join(', ')} must not come back with the old data.` : '';
  if (!backup) return `Make this member's data the whole cluster's?${others}`;
  const point = backup.isBare ? `the snapshot ${backup.path}` : backup.createdAt;
  return `Take the whole cluster back to ${point}, and lose what has changed since?${others}`;
}

async function verify(run: Run, given: GivenSource): Promise<Backup | BareSnapshot> {
  try {
    const found = await verifyFile(run, given);
    // The checks of a snapshot search its file, and its age is that file's.
    if (!found.isBare || !(found.isEncrypted || given.file === STREAM)) return found;
    const message = `${found.path} is a snapshot of etcd alone, which is restored only from a plain file`;
    throw new NodebootError('USAGE', message, "Save it to a file, with 'age -d' if it is encrypted, and name that.");
  } catch (error) {
    if (!hasCode(error, 'USAGE') && !hasCode(error, 'BACKUP_INVALID') && !hasCode(error, 'BACKUP_ENCRYPTED'))
      throw error;
    const journal = await readUnfinished(run.host.target, RESOURCE_KINDS);
    if (!journal || !isRestore(journal)) throw error;
    const hint = `${error.hint} To give up the restore that was interrupted, run 'nodeboot restore --abort'.`;
    throw new NodebootError(error.code, error.message, hint);
  }
}

const keptAtOf = (outputs?: Outputs): string | undefined => outputs?.get(RESTORED_DATA) as string | undefined;

async function fromBackup(session: Session, backup: Backup, given: RestoreSettings): Promise<Outcome> {
  const { spec, files, others, restoredAt } = await observeRestore(session, backup, given);
  const { facts } = spec.host.kubelet;
  if (!spec.node.cluster.etcd.local)
    session.reporter.warn('The cluster has an external etcd, whose data is left as it is.', 'BACKUP_INCOMPLETE');
  if (backup.doubts?.length) session.reporter.warn(doubtfulWarning(backup.path, backup.doubts), 'BACKUP_INCOMPLETE');
  const former = formerServer(spec, backup);
  if (former && !restoredAt) session.reporter.warn(movedWarning(former, sharedServer(spec.node)), 'MANUAL_STEP');

  const data = {
    socket: facts.criSocket.value,
    cgroupDriver: facts.cgroupDriver?.value ?? 'cgroupfs',
    backup,
    isDone: !!restoredAt,
    ignoredChecks: spec.host.spec.ignoredChecks,
  };
  // Since then the node may have been upgraded, and its settings changed.
  const isFinished = restoredAt && !session.unfinished();
  const outputs = isFinished ? undefined : await convergeNode(session, spec.host, restoreResources(spec, files, data));
  await endRevivedRollout(session, !isFinished && !!spec.node.cluster.etcd.local);
  const role = roleResources(spec).filter(({ kind }) => !isFinished || kind !== 'record');
  // The cluster's objects can be compared only once the restored API server runs, so a dry run cannot list them.
  const serverAfter = (server: string): string => (server === former ? sharedServer(spec.node) : server);
  const plan = async (): Promise<Resource[]> =>
    planPublishedAddress(await adminClient(session), serverAfter, session.signal);
  const perform = async (): Promise<void> => {
    await session.converge([...role, ...(former ? await retry(session, plan) : [])]);
    if (!isFinished && spec.node.cluster.etcd.local) await retry(session, () => followRotations(session, backup));
  };
  await session.perform([{ action: 'update', target: "the cluster's objects", hidden: true, perform }]);
  await settleNetwork(session, spec.host, true);
  const formerMembers = [backup.state.nodeName, ...others.map(nameOf)].filter((name) => name !== spec.host.name);
  return {
    createdAt: backup.createdAt,
    restoredAt: isFinished ? restoredAt : undefined,
    keptAt: keptAtOf(outputs),
    formerMembers: isFinished ? [] : [...new Set(formerMembers)].sort(),
  };
}

const movedWarning = (from: string, to: string): string =>
  `The cluster has no controlPlaneEndpoint, so its nodes look for it at ${from}. Unless this host can have that address, afterwards ${followHint(to)}.`;

/** With this host's keys and manifests, and the data of a snapshot or else of this member. */
async function withOwnFiles(session: Session, given: RestoreSettings, snapshot?: BareSnapshot): Promise<Outcome> {
  const { pods, node, cgroupDriver, others, isDone, restoredAt } = await observeSurvivor(session, given, snapshot);
  const isFinished = isDone && !session.unfinished();
  const data = {
    socket: node.socket,
    cgroupDriver,
    isDone,
    backup: snapshot,
    ignoredChecks: given.ignorePreflightErrors ?? [],
  };
  const outputs = isFinished ? undefined : await session.converge(keepDataResources(pods, node, data));
  await endRevivedRollout(session, !isFinished);
  if (isFinished) return { snapshot: snapshot?.path, restoredAt, formerMembers: [] };
  return { snapshot: snapshot?.path, keptAt: keptAtOf(outputs), formerMembers: others.map(nameOf) };
}

/** Gives up a restore that was killed, and puts back the data and files from before it. It needs no backup. */
function abortRestore(run: Run, mode: Mode): Promise<void> {
  return withEngine(run, RESOURCE_KINDS, { ...mode, command: 'restore --abort' }, async (session) => {
    const journal = session.unfinished();
    if (!journal || !isRestore(journal)) return;
    if (await isReliedOn(run, RESOURCE_KINDS, journal)) {
      const { commit } = beginTransaction(run, {}, journal);
      await session.perform([{ action: 'commit', target: 'restore', hidden: true, perform: commit }]);
      await endRevivedRollout(session, false);
      const keptAt = journal.entries.map((entry) => entry.keptAt).find((path) => typeof path === 'string');
      throw new NodebootError(
        'CHANGES_KEPT',
        'The restore had put everything in place, and the cluster may have taken writes since, so the restore stays',
        `'nodeboot status' shows whether it serves.${keptAt ? ` Any data from before is in ${keptAt}.` : ''}`,
      );
    }
    // The result lists the undo even if it fails.
    const change = { action: 'undo', target: 'restore' };
    recordChanges(run, [change]);
    await session.perform([{ ...change, hidden: true, perform: () => undoRestore(run, journal) }]);
  });
}

async function undoRestore(run: Run, journal: Journal): Promise<void> {
  run.reporter.step('Undoing the restore that was interrupted');
  const doubts = await undo(run, RESOURCE_KINDS, await acceptLaterEdits(run.host.target, journal)).catch((error) => {
    const message = `The restore cannot be undone: ${messageOf(error)}`;
    throw new NodebootError('UNDO_FAILED', message, 'Fix that, then run the command again.');
  });
  if (doubts.length > 0)
    throw new NodebootError('UNHEALTHY', `The restore is undone, but ${doubts.join(' ')}`, "See 'nodeboot status'.");
}
