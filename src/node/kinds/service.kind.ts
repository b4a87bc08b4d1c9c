import * as z from 'zod/mini';
import { KUBELET_REPLACED } from '../../engine/ids.ts';
import type { Change, JournalEntry, Kind, Resource, Step } from '../../engine/resource.ts';
import { type ServiceStatus, requireInitSystem } from '../../host/init-system.ts';
import { isWrittenByNodeboot } from '../../kubelet/configuration.render.ts';
import { changesMinorOnControlPlane, withDisruptionLock } from '../../pods/disruption.ts';
import { readExistingNode } from '../../state/existing-node.observe.ts';
import { allow, messageOf } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET, KUBELET_UNIT, OPENRC_SCRIPT } from '../../support/paths.ts';
import { sleep, withDeadline } from '../../support/waiting.ts';
import { KubeletCrashed, type KubeletProcess, awaitExit, awaitProcess } from '../kubelet-process.observe.ts';
import { type RestartCauses, whyRestart } from '../restart-causes.observe.ts';

/** The kubelet's service. One resource enables it and another starts it, so that each has needs of its own. */
export interface Service extends Resource, RestartCauses {
  /** A `held` kubelet is stopped and disabled, so that not even a boot starts it before later resources do. */
  state: 'held' | 'enabled' | 'running';
  /** As it was observed. */
  status: ServiceStatus;
}

export interface ServiceChange extends Change {
  /** For a restart: the file of somebody else's whose change it would put into effect. No undo could take that back. */
  foreignSource?: string;
}

type ServiceEntry = JournalEntry & Pick<ServiceStatus, 'active' | 'enabled' | 'runId'> & { watchMs?: number };

const RELIED_ON_AFTER_MS = 60_000;
const BAD_FLAG_MS = 3000;

/** The output of a running service is its `KubeletProcess`, if this run, or the killed run that it resumes, started the kubelet. */
export const kind: Kind<Service, ServiceChange> = {
  scope: 'host',
  around: withDisruptionLock,
  async compare(service, view) {
    const { active, enabled, runId, pid, needsReload } = service.status;
    const entry = { kind: 'service', target: 'kubelet', active, enabled, runId };
    if (service.state === 'held') {
      const entries = [{ ...entry, restarts: true, watchMs: pid && 0 }];
      const actions = [...(enabled ? ['disable'] : []), ...(active || service.status.busy ? ['stop'] : [])];
      return actions.map((action) => ({ action, target: 'kubelet', entries }));
    }
    if (service.state === 'enabled') return enabled ? [] : [{ action: 'enable', target: 'kubelet', entries: [entry] }];

    const running = pid === undefined ? undefined : await view.host.system.process(pid);
    const unfinished = view.entry('service', 'kubelet');
    const cause = running ? await whyRestart(service, running, view) : { reason: 'it is not running' };
    const wasInterrupted = unfinished?.runId === runId && unfinished.restarts;
    const reason = cause?.reason ?? (wasInterrupted ? 'an earlier run was interrupted' : undefined);
    if (!reason) {
      const { startedAt = 0 } = running ?? {};
      if (unfinished && unfinished.runId !== runId)
        view.outputs.set(service.id, {
          pid,
          startedAt,
          since: startedAt,
          isResumed: true,
          isSuccessor: !!unfinished.active,
        });
      return [];
    }
    const { foreignSource } = cause ?? {};
    const entries = [{ ...entry, restarts: true, watchMs: pid && (foreignSource ? BAD_FLAG_MS : 0) }];
    const reload = needsReload && !service.needs?.flatMap(view.changesOf).some(({ action }) => action === 'reload');
    return [
      ...(reload ? [{ action: 'reload', target: 'systemd' }] : []),
      { action: 'restart', target: 'kubelet', note: `(${reason})`, foreignSource, entries },
    ];
  },

  async apply({ id, state, status }, changes, step) {
    const initSystem = await requireInitSystem(step.host);
    if (state === 'enabled') return initSystem.enable('kubelet');
    if (state === 'held') {
      for (const { action } of changes) await initSystem[action as 'disable' | 'stop']('kubelet');
      // Until a reload, systemd goes on reporting the unit as enabled.
      return initSystem.reload();
    }
    // An older systemd remembers that it did not find a unit which another unit named, until a reload.
    const isUnknown = !status.exists && !(await initSystem.status('kubelet')).exists;
    if (changes.length > 1 || isUnknown) await initSystem.reload();
    if (status.pid && (await changesMinorOnControlPlane(step, status.pid))) {
      // From here on, the end of a pod is no failure of that pod.
      step.outputs.set(id, undefined);
      const { criSocket = DEFAULT_CRI_SOCKET } = await readExistingNode(step.host.target);
      await (await import('../../pods/stop-control-plane.apply.ts')).stopControlPlane(step, criSocket);
    }
    step.reporter.step(status.pid ? `Restarting the kubelet ${changes.at(-1)?.note}` : 'Starting the kubelet');
    await restart(id, step, status.active);
  },
  async watch({ id }, step) {
    const started = step.outputs.get(id) as KubeletProcess | undefined;
    if (!started) return;
    try {
      await awaitOwnExit(id, step, started);
    } catch (error) {
      if (!(error instanceof KubeletCrashed)) throw error;
      step.reporter.warn(`${error.message}. Starting it once more`, 'RETRYING');
      await awaitOwnExit(id, step, await restart(id, step, true));
    }
  },

  async remove(_, { host }) {
    const initSystem = await host.initSystem();
    if (!initSystem) return [];
    const { active, busy, enabled } = await initSystem.status('kubelet');
    // A package's unit stays enabled, as its package left it and as kubeadm expects.
    const unit = await host.target.read(initSystem.kind === 'systemd' ? KUBELET_UNIT : OPENRC_SCRIPT);
    const isOwn = isWrittenByNodeboot(unit ?? '');
    const verbs = [...(active || busy ? ['stop' as const] : []), ...(enabled && isOwn ? ['disable' as const] : [])];
    return verbs.map((action) => ({ action, target: 'kubelet', perform: () => initSystem[action]('kubelet') }));
  },

  entrySchema: () => z.object({ active: z.boolean(), enabled: z.boolean(), runId: z.string() }),
  async undo(before: ServiceEntry, run) {
    const initSystem = await requireInitSystem(run.host);
    const now = await initSystem.status(before.target);
    const wasRestarted = now.busy || now.runId !== before.runId || now.active !== before.active;
    let since = 0;
    return {
      async stop() {
        if (wasRestarted && now.exists) await initSystem.stop(before.target);
        if (before.enabled || !now.exists) return;
        await initSystem.disable(before.target).catch(allow(() => !now.enabled));
      },
      async start() {
        await initSystem.reload();
        // Only after a reload does systemd know that a killed run has disabled the unit.
        if (before.enabled && !(await initSystem.status(before.target)).enabled) {
          await initSystem.enable(before.target);
          await initSystem.reload();
        }
        since = Date.now();
        if (wasRestarted && before.active) await initSystem.restart(before.target);
      },
      async verify() {
        const { active, watchMs } = before;
        if (!wasRestarted || !active || watchMs === undefined) return;
        await withDeadline(undefined, 30_000, async (signal) => {
          const started = await awaitProcess({ ...run, signal }, since);
          await Promise.race([sleep(watchMs), awaitExit({ ...run, signal }, started)]);
        }).catch((error: unknown) => Promise.reject(new Error(`the kubelet does not run again. ${messageOf(error)}`)));
      },
    };
  },
  async isReliedOn({ target }, { host }, journalTime) {
    const pid = (await (await host.initSystem())?.status(target))?.pid;
    const startedAt = pid && (await host.system.process(pid))?.startedAt;
    if (!startedAt || Date.now() - startedAt < RELIED_ON_AFTER_MS) return false;
    // A kubelet that is older than the journal has not seen all the changes that the journal lists.
    return startedAt > journalTime || undefined;
  },
};

/** As `awaitExit`, except that it follows a kubelet which the run restarts for a static pod's sake. */
async function awaitOwnExit(id: string, step: Step, started: KubeletProcess): Promise<never> {
  const failure = await awaitExit(step, started).catch((error: Error) => error);
  const since = step.outputs.get(KUBELET_REPLACED) as number | undefined;
  if (!since || since <= started.since || step.signal.aborted) throw failure;
  const next = { ...(await awaitProcess(step, since)), isSuccessor: true };
  step.outputs.set(id, next);
  return awaitOwnExit(id, step, next);
}

async function restart(id: string, step: Step, isSuccessor: boolean): Promise<KubeletProcess> {
  const initSystem = await requireInitSystem(step.host);
  const since = Date.now();
  step.signal.throwIfAborted();
  await initSystem.restart('kubelet');
  const started = { ...(await awaitProcess(step, since)), isSuccessor };
  step.outputs.set(id, started);
  return started;
}
