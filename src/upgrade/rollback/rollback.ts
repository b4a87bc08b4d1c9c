import type { Config } from '../../config/config.ts';
import { plainMode } from '../../config/mode.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { dataDirOfPod } from '../../manifests/read-pod.ts';
import { readGenerations, saveGeneration } from '../../engine/generations.ts';
import { type Session, requireRoot, withEngine } from '../../engine/session.ts';
import { runUnfinished } from '../../engine/unfinished.ts';
import { checkStoredSettings } from './settings.observe.ts';
import { checkRollback, observeRollback } from './rollback.observe.ts';
import { checkImages } from '../images.observe.ts';
import { mirrorPods, newImages } from '../../control-plane/pods.render.ts';
import { rollbackResources } from './rollback.render.ts';
import { RESOURCE_KINDS } from '../../registry/kinds.ts';
import { type Context, type Result, type Run, runCommand } from '../../engine/run.ts';
import { type GenerationInfo, chooseGenerations, describeGenerations, newestVersion } from './generations.ts';
import { readPod } from '../../state/pods.observe.ts';
import { type RestoreNote, readRestoreNote } from '../../state/restored.ts';
import { type Confirm, requireConsent, withoutRepeating } from '../../engine/confirm.ts';
import { rejectConfigFiles } from '../../state/rejection.apply.ts';
import { checkDrainedFor } from '../drained.observe.ts';
import { requireSafePlan } from '../../node/converge.ts';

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
  const { rollback: { list, to, dryRun } = {}, assumeYes } = config.documents.NodebootConfiguration ?? {};
  const attempt = (isDry: boolean, shown: string[] = []): Promise<RollbackResult> =>
    runCommand(withoutRepeating(context, shown), runSpecOf(config).timeoutMs, (run) => {
      requireRoot(run);
      const mode = plainMode('rollback', [String(to)], { dryRun: isDry, goesBack: true });
      return withEngine(run, RESOURCE_KINDS, mode, async (session) => {
        const generation = list ? undefined : await goBack(session, config);
        const all = await readGenerations(run.host.target);
        const restored = await readLastRestore(run);
        return { generation, generations: describeGenerations(all, restored) };
      });
    });
  if (list || dryRun) return attempt(true);
  if (assumeYes) return attempt(false);
  const { changed, generation, generations, warnings } = await attempt(true);
  const { command, endedAt } = generations.find(({ number }) => number === generation)!;
  const question = `Take this node back to before '${command}' of ${endedAt}?`;
  if (changed) await requireConsent(confirm, question, 'The rollback', '--yes');
  return attempt(false, warnings);
}

async function readLastRestore({ host: { target } }: Run): Promise<Partial<RestoreNote> | undefined> {
  const dataDir = dataDirOfPod(await readPod(target, 'etcd'));
  return dataDir ? readRestoreNote(target, dataDir) : undefined;
}

async function goBack(session: Session, config: Config): Promise<number> {
  const { target } = session.host;
  const { dryRun } = session.mode;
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
  const images = { socket: node.socket, images: newImages(resources, node.present), policy: {}, pulls: !dryRun };
  const findings = [
    ...(await checkRollback(session, node, newest, overwriteEdits)),
    ...(await checkDrainedFor(session, node.nodeName, node.files)),
    ...(await checkStoredSettings(session, node, due)),
    ...(await checkImages(session, images)),
  ];
  requireSafePlan(session, plan, findings, given?.ignorePreflightErrors ?? []);

  await session.apply(plan);
  if (!dryRun) await rejectConfigFiles(session);
  await session.converge(mirrorPods(node.nodeName));
  // One object may have changed in each of them.
  for (const { resources: objects = [] } of due.toReversed())
    await session.converge(objects.filter(({ id }) => !node.files.some(({ path }) => path === id)));
  for (const generation of dryRun ? [] : due)
    await saveGeneration(target, { ...generation, openFor: undefined, rolledBackFrom: newest });
  return number;
}
