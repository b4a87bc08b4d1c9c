import type { Config } from '../../config/config.ts';
import { commandMode } from '../../config/mode.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { mirrorPods, newImages } from '../../control-plane/pods.render.ts';
import type { Action } from '../../engine/actions.ts';
import { type Confirm, planAskApply } from '../../engine/confirm.ts';
import { requireRoot } from '../../engine/exclusive.ts';
import { type Numbered, readGenerations, saveGeneration } from '../../engine/generations.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { type Session, withEngine } from '../../engine/session.ts';
import { runUnfinished } from '../../engine/unfinished.ts';
import { dataDirOfPod } from '../../manifests/read-pod.ts';
import { requireSafePlan } from '../../node/converge.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { readPod } from '../../state/pods.observe.ts';
import { rejectConfigFiles } from '../../state/rejection.apply.ts';
import { type RestoreNote, readRestoreNote } from '../../state/restored.ts';
import { REJECTED_FILE } from '../../support/paths.ts';
import { checkDrainedFor } from '../cluster-checks.observe.ts';
import { checkImages } from '../images.ts';
import { type GenerationInfo, chooseGenerations, describeGenerations, newestVersion } from './generations.ts';
import { checkRollback, checkStoredSettings, observeRollback } from './rollback.observe.ts';
import { rollbackResources } from './rollback.render.ts';

export interface RollbackOptions {
  /** Asked before anything changes, unless the config says `assumeYes`. */
  confirm?: Confirm;
}

export interface RollbackResult extends Result {
  /** Oldest first. */
  generations: GenerationInfo[];
  /** The one that the node goes back to. Absent for a list. */
  generation?: number;
}

/** Takes this node back to how it was before its last change. etcd keeps its version and its data. */
export async function rollback(
  config: Config,
  context: Context,
  { confirm }: RollbackOptions = {},
): Promise<RollbackResult> {
  const { rollback: { list, to } = {}, assumeYes } = config.documents.NodebootConfiguration ?? {};
  const given = commandMode(config, 'rollback', { inputs: String(to), isFinal: true, ...(list && { dryRun: true }) });
  return planAskApply(context, given, { confirm, assumeYes, what: 'The rollback', question }, (own, mode) =>
    runCommand(own, runSpecOf(config).timeoutMs, (run) => {
      requireRoot(run);
      return withEngine(run, RESOURCE_KINDS, mode, async (session) => {
        const generation = list ? undefined : await goBack(session, config);
        const all = await readGenerations(run.host.target);
        return { generation, generations: describeGenerations(all, await readLastRestore(run)) };
      });
    }),
  );
}

function question({ generation, generations }: RollbackResult): string {
  const { command, endedAt } = generations.find(({ number }) => number === generation)!;
  return `Take this node back to before '${command}' of ${endedAt}?`;
}

async function readLastRestore({ host: { target } }: Run): Promise<Partial<RestoreNote> | undefined> {
  const dataDir = dataDirOfPod(await readPod(target, 'etcd'));
  return dataDir ? readRestoreNote(target, dataDir) : undefined;
}

async function goBack(session: Session, config: Config): Promise<number> {
  const { target } = session.host;
  const unfinished = session.unfinished();
  const { rollback: given, overwriteEdits } = config.documents.NodebootConfiguration ?? {};
  if (unfinished && unfinished.owner?.command !== 'rollback') throw runUnfinished(unfinished);
  const all = await readGenerations(target);
  const { number, due } = chooseGenerations(all, given?.to, await readLastRestore(session));
  if (due.length === 0) return number;

  const node = await observeRollback(session, config, due);
  const resources = rollbackResources(node);
  const newest = newestVersion(all, node.present);
  const plan = await session.compare(resources);
  const images = { socket: node.socket, images: newImages(resources, node.present), policy: {} };
  const findings = [
    ...(await checkRollback(session, node, newest, overwriteEdits)),
    ...(await checkDrainedFor(session, node.nodeName, node.files)),
    ...(await checkStoredSettings(session, node, due)),
    ...(await checkImages(session, images)),
  ];
  requireSafePlan(session, plan, findings, given?.ignorePreflightErrors ?? []);

  await session.apply(plan);
  // The node has gone back, so its records must say so even after an interrupt.
  const record = (name: string, perform: () => Promise<unknown>): Action => ({
    action: 'write',
    target: name,
    hidden: true,
    isCleanup: true,
    perform,
  });
  await session.perform([record(REJECTED_FILE, () => rejectConfigFiles(session))]);
  await session.converge(mirrorPods(node.nodeName));
  // One object may have changed in each of them.
  for (const { resources: objects = [] } of due.toReversed())
    await session.converge(objects.filter(({ id }) => !node.files.some(({ path }) => path === id)));
  const save = (item: Numbered) => () =>
    saveGeneration(target, { ...item, openFor: undefined, rolledBackFrom: newest });
  await session.perform(due.map((item) => record(`generation ${item.number}`, save(item))));
  return number;
}
