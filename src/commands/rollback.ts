import type { Config } from '../config/config.ts';
import { plainMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { versionOfPod } from '../control-plane/read-pod.ts';
import { isOlder } from '../control-plane/version-label.ts';
import { detectKubelet } from '../detect/kubelet.ts';
import { type Numbered, combine, readGenerations, saveGeneration } from '../engine/generations.ts';
import { type Session, requireRoot, withEngine } from '../engine/session.ts';
import { runUnfinished } from '../engine/unfinished.ts';
import { checkLifetimes, checkNeighbours, checkStoredData, findEditedSince } from '../observe/rollback.ts';
import { readRunningNode } from '../observe/running-node.ts';
import { checkImages } from '../observe/upgrade/images.ts';
import { newImages } from '../render/pods.ts';
import { filesToRestore, podsIn, rollbackResources } from '../render/rollback.ts';
import { RESOURCE_KINDS } from '../resources/kinds.ts';
import { type Context, type Result, runCommand } from '../run/run.ts';
import { findCertificates } from '../state/certificates.ts';
import { readExistingNode } from '../state/existing-node.ts';
import { type GenerationInfo, chooseGenerations, describeGeneration } from '../state/generations.ts';
import { readPods } from '../state/pods.ts';
import { NodebootError } from '../support/errors.ts';
import { fatal } from '../support/findings.ts';
import { type Confirm, requireConsent } from './confirm.ts';
import { rejectConfigFiles } from './daemon/member.ts';
import { requireSafePlan } from './safe-plan.ts';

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
  const attempt = (isDry: boolean): Promise<RollbackResult> =>
    runCommand(context, runSpecOf(config).timeoutMs, (run) => {
      requireRoot(run);
      const mode = plainMode('rollback', [String(to)], { dryRun: isDry, goesBack: true });
      return withEngine(run, RESOURCE_KINDS, mode, async (session) => {
        const all = await readGenerations(run.host.target);
        const generation = list ? undefined : await goBack(session, config, all);
        return { generation, generations: (await readGenerations(run.host.target)).map(describeGeneration) };
      });
    });
  if (list || dryRun) return attempt(true);
  if (!assumeYes) {
    const { changed, generation, generations } = await attempt(true);
    const { command, endedAt } = generations.find(({ number }) => number === generation)!;
    if (changed)
      await requireConsent(
        confirm,
        `Take this node back to before '${command}' of ${endedAt}?`,
        'The rollback',
        '--yes',
      );
  }
  return attempt(false);
}

async function goBack(session: Session, config: Config, all: Numbered[]): Promise<number> {
  const { target } = session.host;
  const { rollback: { to, ignorePreflightErrors = [] } = {}, overwriteEdits } =
    config.documents.NodebootConfiguration ?? {};
  const unfinished = session.unfinished();
  if (unfinished && unfinished.owner?.command !== 'rollback') throw runUnfinished(unfinished);
  const { number, due } = chooseGenerations(all, to);
  if (due.length === 0) return number;
  const change = due.reduce<Parameters<typeof combine>[0]>(combine, { files: [] });

  const [existing, present, { certificatesDir }] = [
    await readExistingNode(target),
    await readPods(target),
    await findCertificates(config, session),
  ];
  const running = await readRunningNode(session, existing, certificatesDir);
  if (!running)
    throw new NodebootError(
      'SERVICE_ERROR',
      'This host has no init system that is running',
      'Run this on the node itself.',
    );
  const files = filesToRestore(change.files, present, certificatesDir);
  const edited = await findEditedSince(session, files, change.written, present);
  const nodeName = existing.nodeName ?? '';
  const resources = rollbackResources({ ...running, files, present, edited, nodeName });
  const plan = await session.compare(resources);

  const earlier = podsIn(files)['kube-apiserver'];
  const [from = '', version = from] = [versionOfPod(present['kube-apiserver']), versionOfPod(earlier)];
  const newest = all.reduce(
    (most, { rolledBackFrom = '' }) => (isOlder(most, rolledBackFrom) ? rolledBackFrom : most),
    from,
  );
  const kubelet = async (): Promise<string> =>
    (await detectKubelet(session.host, undefined)).facts.kubeletVersion.value;
  const findings = [
    ...(overwriteEdits
      ? []
      : edited.map((path) =>
          fatal(
            'Edits',
            `${path} has changed since, and going back would lose that`,
            'To replace it and save a copy, add --overwrite-edits.',
          ),
        )),
    ...checkLifetimes(files),
    ...checkStoredData(earlier, present['kube-apiserver'], newest),
    ...(version === from ? [] : await checkNeighbours(session, version, { name: nodeName, version: await kubelet() })),
    ...(await checkImages(session, {
      socket: running.socket,
      images: newImages(resources, present),
      policy: {},
      pulls: !session.mode.dryRun,
    })),
  ];
  requireSafePlan(session, plan, findings, ignorePreflightErrors);

  await session.apply(plan);
  if (!session.mode.dryRun) await rejectConfigFiles(session);
  // One object may have changed in each of them.
  for (const generation of due.toReversed())
    await session.converge((generation.resources ?? []).filter(({ id }) => !files.some(({ path }) => path === id)));
  if (!session.mode.dryRun)
    for (const generation of due)
      await saveGeneration(target, { ...generation, openFor: undefined, rolledBackFrom: newest });
  return number;
}
