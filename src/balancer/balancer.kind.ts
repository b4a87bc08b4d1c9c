import * as z from 'zod/mini';
import type { Change, Kind, Resource, View } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { requireInitSystem } from '../host/init-system.ts';
import { readIdentity } from '../state/identity.ts';
import { BALANCER_PORT, BALANCER_SERVER } from '../support/balancer-address.ts';
import { NodebootError } from '../support/errors.ts';
import { API_SERVERS_FILE, BALANCER_REPORT_FILE } from '../support/paths.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, sleep, withDeadline } from '../support/waiting.ts';
import { BALANCER_SERVICE as target, readBalancerReport } from './record.ts';

/** The balancer's service. One that runs is never restarted, since it takes up new files by itself. */
export interface Balancer extends Resource {
  /** The words that start nodeboot. Without them, the balancer is to stop. */
  command?: string[];
}

const STARTS_WITHIN_MS = 30_000;

export const kind: Kind<Balancer> = {
  scope: 'host',
  async compare({ command }, view) {
    const { active, pid } = await (await requireInitSystem(view.host)).status(target);
    const isNew = (await readIdentity(view.host.target, undefined))?.access.server !== BALANCER_SERVER;
    const entries = [{ kind: 'balancer', target, active, isNew }];
    if (!command) return active ? [{ action: 'stop', target, entries }] : [];
    return pid ? [] : [{ action: 'start', target, entries, refusal: await findObstacle(command, view) }];
  },
  async apply({ command }, _, step) {
    if (!command) return stop(step);
    const initSystem = await requireInitSystem(step.host);
    const { exists, needsReload } = await initSystem.status(target);
    if (!exists || needsReload) await initSystem.reload();
    step.reporter.step('Starting the balancer');
    const since = Date.now();
    await initSystem.restart(target);
    await withDeadline(step.signal, STARTS_WITHIN_MS, async (signal) => {
      for (; ; await sleep(25, signal)) {
        const report = await readBalancerReport(step.host.target);
        if (report && report.pid === (await initSystem.status(target)).pid) return;
      }
    }).catch(async (error: unknown) => {
      if (!(error instanceof TimedOut)) throw error;
      const log = excerpt((await initSystem.log(target, since)).slice(-6).join(' '));
      throw new NodebootError('SERVICE_ERROR', `The balancer does not start. ${log}`, `See the log of ${target}.`);
    });
  },

  async remove(_, run) {
    const { active, busy } = (await (await run.host.initSystem())?.status(target)) ?? {};
    return active || busy ? [{ action: 'stop', target, perform: () => stop(run) }] : [];
  },

  entrySchema: () => z.object({ active: z.boolean(), isNew: z.boolean() }),
  async undo({ active, isNew }, run) {
    const initSystem = await requireInitSystem(run.host);
    const now = await initSystem.status(target);
    return {
      // One that the run has only brought back stays, since the kubelet needs it.
      async stop() {
        if (active || !isNew) return;
        if (now.exists) await stop(run);
        await run.host.target.remove(API_SERVERS_FILE);
      },
      async start() {
        if (!active || now.active) return;
        await initSystem.reload();
        await initSystem.restart(target);
      },
    };
  },
};

async function stop({ host }: Run): Promise<void> {
  await (await requireInitSystem(host)).stop(target);
  await host.target.remove(BALANCER_REPORT_FILE);
}

// These are emptied at a boot, after which the node would be cut off.
const PASSING = /^\/(tmp|run|dev\/shm)\//;

async function findObstacle(command: string[], { host }: View): Promise<Change['refusal']> {
  const refuse = (message: string, hint: string): NodebootError => new NodebootError('PREFLIGHT_FAILED', message, hint);
  for (const path of command.filter((word) => word.startsWith('/')))
    if (PASSING.test(path) || !(await host.target.stat(path)))
      return refuse(
        `The balancer needs nodeboot at every boot, and ${path} will not be there`,
        'Install the .deb or the .rpm, or copy nodeboot to /usr/local/bin.',
      );
  if (await host.system.isPortFree(BALANCER_PORT)) return undefined;
  return refuse(
    `The balancer needs port ${BALANCER_PORT}, which is in use`,
    `See what has it: 'ss -ltnp sport = ${BALANCER_PORT}'.`,
  );
}
