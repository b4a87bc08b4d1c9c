import * as z from 'zod/mini';
import type { JournalEntry, Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { requireInitSystem } from '../host/init-system.ts';
import { askSocket } from '../runtime/runtime-info.observe.ts';
import { NodebootError, messageOf } from '../support/errors.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, sleep, withDeadline } from '../support/waiting.ts';

/** containerd's service runs, with these files as they are now. Its containers outlive a restart. */
export interface Containerd extends Resource {
  sources: string[];
  /** A reason to restart that the host does not show. */
  reason?: string;
}

const NAME = 'containerd';

type Entry = JournalEntry & { active: boolean; runId: string };

export const kind: Kind<Containerd> = {
  scope: 'host',
  async compare({ sources, reason: given }, view) {
    const initSystem = await view.host.initSystem();
    if (initSystem?.kind !== 'systemd') return [];
    const { active, runId, pid } = await initSystem.status(NAME);
    const changed = sources.find(view.planned);
    const cutOff = view.entry(NAME, NAME)?.runId === runId ? 'an earlier run was interrupted' : undefined;
    const reason = pid ? (given ?? (changed ? `${changed} has changed` : cutOff)) : 'it is not running';
    if (!reason) return [];
    const entries = [{ kind: NAME, target: NAME, active, runId }];
    return [{ action: pid ? 'restart' : 'start', target: NAME, note: `(${reason})`, entries }];
  },
  async apply({ id }, [change], step) {
    step.reporter.step(change?.action === 'start' ? 'Starting containerd' : `Restarting containerd ${change?.note}`);
    step.outputs.set(id, Date.now());
    const initSystem = await requireInitSystem(step.host);
    // A reload is slow, and systemd reads a unit that is new to it by itself.
    const { exists, needsReload } = await initSystem.status(NAME);
    if (!exists || needsReload) await initSystem.reload();
    await initSystem.restart(NAME);
  },
  async verify({ id }, step) {
    if (step.entry(NAME, NAME)) await step.timed(NAME, () => awaitRuntime(step, Number(step.outputs.get(id) ?? 0)));
  },
  async remove(_, { host }) {
    const initSystem = await host.initSystem();
    const isActive = (await initSystem?.status(NAME))?.active;
    return initSystem && isActive ? [{ action: 'stop', target: NAME, perform: () => initSystem.stop(NAME) }] : [];
  },

  entrySchema: () => z.object({ active: z.boolean(), runId: z.string() }),
  async undo(before: Entry, run) {
    const initSystem = await requireInitSystem(run.host);
    const now = await initSystem.status(NAME);
    const wasRestarted = now.busy || now.runId !== before.runId || now.active !== before.active;
    const since = Date.now();
    return {
      stop: async () => wasRestarted && !before.active && now.exists && initSystem.stop(NAME),
      async start() {
        await initSystem.reload();
        if (wasRestarted && before.active) await initSystem.restart(NAME);
      },
      async verify() {
        if (!wasRestarted || !before.active) return;
        await withDeadline(undefined, 30_000, (signal) => awaitRuntime({ ...run, signal }, since)).catch((error) =>
          Promise.reject(new Error(`containerd does not run again. ${messageOf(error)}`)),
        );
      },
    };
  },
};

const SEE_LOG = "Its log: 'journalctl -u containerd'.";

/** Until the containerd that was started at `since` serves the CRI. */
async function awaitRuntime({ host, signal }: Run, since: number): Promise<void> {
  const initSystem = await requireInitSystem(host);
  let cause = 'its start is held up';
  try {
    for (; ; await sleep(25, signal)) {
      const { busy, pid } = await initSystem.status(NAME);
      if (busy) continue;
      if (!pid) break;
      const probe = await askSocket(host, DEFAULT_CRI_SOCKET);
      if ('runtime' in probe && !probe.notReady) return;
      const failure = 'runtime' in probe ? undefined : probe.failure;
      if (failure && !failure.transient)
        throw new NodebootError('SERVICE_ERROR', failure.message, failure.hint ?? SEE_LOG);
      cause = ('runtime' in probe ? probe.notReady : failure?.message) ?? `it does not listen at ${DEFAULT_CRI_SOCKET}`;
    }
  } catch (error) {
    if (!(error instanceof TimedOut)) throw error;
    throw new NodebootError('SERVICE_ERROR', `containerd was not ready by the deadline: ${cause}`, SEE_LOG);
  }
  // The journal may be a moment behind.
  await sleep(300);
  const lines = await initSystem.log(NAME, since);
  const own = lines.findLast(
    (line) => !/^(containerd\.service: |Failed to start|Start|Stopp|modprobe)|level=info/.test(line),
  );
  const last = own ?? lines.find((line) => line.startsWith('containerd.service: ')) ?? 'it logged nothing';
  throw new NodebootError('SERVICE_ERROR', `containerd exited: ${excerpt(last)}`, `Fix what it names. ${SEE_LOG}`);
}
