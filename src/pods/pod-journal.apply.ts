// What the journal says of a static pod that a run starts or restarts, and how that is undone.
import { backupPathOf } from '../engine/journal.ts';
import type { JournalEntry, Undo, View } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { mayHoldObjects } from '../etcd/stored-members.observe.ts';
import type { Container } from '../host/cri/cri.ts';
import { requireInitSystem } from '../host/init-system.ts';
import type { ControlPlane } from '../manifests/cluster.ts';
import { dataDirOfPod, tagOfPod } from '../manifests/read-pod.ts';
import { manifestPath } from '../manifests/static-pod.render.ts';
import { POLL_MS } from '../runtime/connection.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { readPod } from '../state/pods.observe.ts';
import { checksumOf } from '../support/checksum.ts';
import type { Fields } from '../support/data.ts';
import { messageOf } from '../support/errors.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { sleep } from '../support/waiting.ts';
import { type PodTarget, awaitPod, awaitReturn, containersOf, isRunning } from './await-pod.observe.ts';
import { keepNewerEtcd } from './newer-etcd.apply.ts';
import {
  type EndedPod,
  awaitRelease,
  endPod,
  freeHeldPod,
  isTemporaryManifest,
  removePods,
  restartPod,
} from './stop-pod.apply.ts';

interface PodEntry extends JournalEntry {
  /** A version 1 journal did not say. */
  socket?: string;
  since: number;
  /** It had no manifest, so an undo removes the pod. */
  isNew: boolean;
  nodeName?: string;
  wasRunning?: boolean;
  /** The image's tag before and after the run, and whether an etcd of a newer version has served. */
  tag?: string;
  nextTag?: string;
  hasServed?: boolean;
  /** The checksum of the manifest that the run replaces. */
  replaces?: string;
  /** What a new etcd is about to make. */
  newData?: string;
  /** It is the first API server of a cluster, whose etcd has its data in `dataDir` or on other hosts. */
  founds?: boolean;
  dataDir?: string;
}

export interface NewPod {
  pod: Fields;
  nodeName: string;
  /** For the API server of a new cluster: where its etcd keeps its data, if that is on this host. */
  founds?: { dataDir?: string; node: ControlPlane };
}

/** `added` is given for a pod that has no manifest yet. Where nothing runs, nothing needs an entry. */
export async function planPodEntry(view: View, target: PodTarget, added?: NewPod): Promise<PodEntry[]> {
  if (!(await view.host.initSystem())) return [];
  const { component, socket } = target;
  const dataDir = component === 'etcd' && dataDirOfPod(added?.pod);
  const newData = dataDir && !(await view.host.target.lstat(`${dataDir}/member`)) ? `${dataDir}/member` : undefined;
  const wasRunning = !added && (await containersOf(view, target).catch(() => [])).some(isRunning);
  const tag = tagOfPod(await readPod(view.host.target, component));
  const entry = { kind: 'static-pod', target: component, socket, since: Date.now(), wasRunning, newData, tag };
  const founding = added?.founds && { founds: true, dataDir: added.founds.dataDir };
  return [{ ...entry, isNew: !!added, nodeName: added?.nodeName, ...founding }];
}

const targetOf = async ({ target, socket }: PodEntry, { host }: Run): Promise<PodTarget> => ({
  component: target,
  socket: socket ?? (await readExistingNode(host.target)).criSocket ?? DEFAULT_CRI_SOCKET,
});

const STARTUP_WAIT_MS = 5000;
const NOTICED_WITHIN_MS = 3000;

export async function undoPod(entry: PodEntry, run: Run, journalId: string): Promise<Undo> {
  const { target: files } = run.host;
  const target = await targetOf(entry, run);
  const { component, socket } = target;
  const path = manifestPath(component);
  if (entry.isNew) {
    const began = performance.now();
    return {
      settle: () => awaitStartup(run, target, began).catch((error) => run.reporter.debug(messageOf(error))),
      async clear() {
        // Somebody has put a manifest of their own there since.
        if (await files.lstat(path)) return;
        await removePods(run, socket, [`${component}-${entry.nodeName}`], began);
        if (entry.newData) await files.removeTree(entry.newData);
      },
    };
  }

  const kept = component === 'etcd' && (await keepNewerEtcd(entry, run, target, journalId));
  if (kept) return kept;

  const hadNewManifest = await files.lstat(backupPathOf(journalId, path));
  let since = Date.now();
  let ended: EndedPod | undefined;
  return {
    async stop() {
      const earlier = (await files.read(backupPathOf(journalId, path))) ?? '';
      // Without this, the kubelet only takes longer.
      const ending = endPod(run, target, earlier, (text) => files.write(path, text, 0o600));
      ended = await ending.catch(() => undefined);
      await awaitRelease(run, ended);
      since = Date.now();
    },
    async start() {
      if (ended?.isHeld) await freeHeldPod(run, target);
      // With the same manifest, only a restart makes it read the certificates that are back.
      const running = hadNewManifest ? [] : (await containersOf(run, target)).filter(isRunning);
      const ofRun = running.filter(({ createdAt }) => createdAt >= entry.since && createdAt < since);
      await restartPod(run, target, ofRun);
    },
    async verify() {
      const isOld = (item: Container): boolean => isRunning(item) && item.createdAt < entry.since;
      if (!entry.wasRunning || (!hadNewManifest && (await containersOf(run, target)).some(isOld))) return;
      run.reporter.step(`Waiting for the earlier ${component} to serve again`);
      await awaitReturn(run, component, async (own) => {
        await awaitPod(own, target, 'healthy', { since, replacedWithinMs: NOTICED_WITHIN_MS });
        // etcd shows its health through the API server.
        if (component === 'etcd')
          await awaitPod(own, { socket, component: 'kube-apiserver' }, 'healthy', { since, replacedWithinMs: 0 });
      });
    },
  };
}

/**
 * Gives the kubelet a little time to finish starting a pod. Stopping it cancels its calls to the runtime, and containerd
 * may then be left with a shim, or with a container that cannot be removed until it is restarted.
 */
async function awaitStartup(run: Run, target: PodTarget, began: number): Promise<void> {
  const until = began + STARTUP_WAIT_MS;
  const initSystem = await requireInitSystem(run.host);
  const exits = new Set<string>();
  if (!(await run.host.target.lstat(manifestPath(target.component)))) return;
  for (; performance.now() < until && (await initSystem.status('kubelet')).pid; await sleep(POLL_MS)) {
    const own = await containersOf(run, target);
    for (const { id, state } of own) if (state === 'exited') exits.add(id);
    // The kubelet restarts a container at once after its first exit, and backs off after the second.
    if (!own.some(({ state }) => state === 'other') && (exits.size >= 2 || own.some(isRunning))) return;
  }
}

const IN_USE_AFTER_MS = 60_000;

export async function isPodReliedOn(entry: PodEntry, run: Run): Promise<boolean> {
  if (!(await run.host.initSystem())) return false;
  // The run may have got no further than to stop the old pod, which the kubelet then started again.
  const text = (await run.host.target.read(manifestPath(entry.target))) ?? '';
  if (entry.replaces && (entry.replaces === checksumOf(text) || isTemporaryManifest(text))) return false;
  const running = (await containersOf(run, await targetOf(entry, run)).catch(() => [])).filter(isRunning);
  return running.some(({ createdAt }) => createdAt >= entry.since && Date.now() - createdAt > IN_USE_AFTER_MS);
}

/** Whether a new cluster may hold somebody's objects. */
export async function mayHaveServed({ founds, dataDir, target }: PodEntry, run: Run): Promise<boolean> {
  if (!founds || !(await run.host.target.lstat(manifestPath(target)))) return false;
  return !dataDir || (!!(await run.host.target.stat(`${dataDir}/member`)) && mayHoldObjects(run, dataDir));
}
