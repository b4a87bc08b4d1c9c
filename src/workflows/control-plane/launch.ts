import { awaitHeartbeat } from '../../cluster/heartbeat.ts';
import type { Node } from '../../cluster/objects.ts';
import type { ControlPlane } from '../../control-plane/cluster.ts';
import { COMPONENTS, type Component } from '../../control-plane/static-pod.ts';
import type { Access } from '../../pki/kubeconfig.ts';
import type { Transaction } from '../../plan/transaction.ts';
import type { Waiting } from '../../support/waiting.ts';
import { type KubeletStart, changesOfStart, startKubelet } from '../node/start.ts';
import type { Run } from '../run.ts';
import { manifestChanges } from './files.ts';
import type { Pods } from './present.ts';
import { certificatesOf, restartIfStale } from './restart.ts';
import { withRuntime } from './runtime.ts';
import { type Watch, awaitComponent, awaitCrash, sharingLists } from './watch.ts';

export interface Launch {
  node: ControlPlane;
  criSocket: string;
  /** The manifests to write, and those on the host. */
  wanted: Pods;
  present: Pods;
  /** Given when the kubelet must start or restart. */
  kubelet?: KubeletStart;
  credentials?: Access;
}

/** What a workflow does to static pods. */
export interface Pilot {
  /** Writes the manifests that differ, and restarts a component that has new certificates. */
  roll(...components: Component[]): Promise<void>;
  until(state: Watch['until'], ...components: Component[]): Promise<void>;
  /** Rejects when a component that is running fails, or `signal` aborts. */
  crashOf(component: Component, signal: AbortSignal): Promise<never>;
  waiting: Waiting;
  /** When the kubelet that this run started began, if it started one. */
  startedAt?: number;
}

/** Writes the `first` manifests, starts the kubelet if it must, and then lets `fly` bring the other pods up. */
export const launchPods = (
  run: Run,
  transaction: Transaction,
  launch: Launch,
  first: Component[],
  fly: (pilot: Pilot) => Promise<void>,
): Promise<void> =>
  withRuntime(run, launch.criSocket, async (cri) => {
    const began = Date.now();
    const shared = sharingLists(cri);
    const replacedAt = new Map<Component, number>();
    const roll = async (...components: Component[]): Promise<void> => {
      const since = Date.now();
      for (const component of components.filter((name) => launch.wanted[name])) {
        const written = await transaction.apply(await manifestChanges(run, component, launch.wanted, launch.present));
        if (written.length > 0)
          run.reporter.step(`${launch.present[component] ? 'Restarting' : 'Starting'} ${component}`);
        const isReplaced =
          written.length > 0 || (await restartIfStale(run, cri, component, launch.node.cluster.certificatesDir));
        if (isReplaced && launch.present[component]) replacedAt.set(component, since);
      }
    };
    const pilot = (waiting: Waiting, startedAt?: number): Pilot => ({
      roll,
      waiting,
      startedAt,
      crashOf: (component, signal) => awaitCrash(run, shared, component, began, signal),
      async until(until, ...components) {
        const watches = components.flatMap((component) => {
          const pod = launch.wanted[component] ?? launch.present[component];
          const since = replacedAt.get(component);
          return pod
            ? [{ component, pod, until, since: since ?? began, replaced: !!since, credentials: launch.credentials }]
            : [];
        });
        await Promise.all(watches.map((watch) => awaitComponent(run, shared, watch, waiting)));
      },
    });

    await roll(...first);
    if (!launch.kubelet) return fly(pilot(run));
    await startKubelet(run, transaction, launch.kubelet, (startedAt, waiting) => fly(pilot(waiting, startedAt)));
  });

/** Waits for a sign of life from the kubelet, if this run started it. */
export async function awaitRegistered(
  run: Run,
  pilot: Pilot,
  admin: Access,
  nodeName: string,
  nodeBefore: Node | undefined,
): Promise<void> {
  const { startedAt, waiting } = pilot;
  if (startedAt === undefined) return;
  const api = run.connect(admin);
  await run
    .timed('register', () => awaitHeartbeat(api, { nodeName, startedAt, nodeBefore }, waiting))
    .finally(() => api.close());
}

/** For a run in which nothing is to be waited for: the manifests and the restart, all at once. */
export async function launchBlind(run: Run, transaction: Transaction, launch: Launch): Promise<void> {
  const { node, wanted, present, kubelet } = launch;
  const written = run.result.changes.map(({ target }) => target);
  for (const component of COMPONENTS) {
    const changes = await transaction.apply(await manifestChanges(run, component, wanted, present));
    const isStale = certificatesOf(component, node.cluster.certificatesDir).some((path) => written.includes(path));
    if (changes.length === 0 && present[component] && isStale) {
      run.reporter.warn(
        `${component} has new certificates, and uses them once it is restarted; a whole run does that.`,
      );
    }
  }
  if (kubelet) await transaction.apply(changesOfStart(kubelet));
}
