import { COMPONENTS } from '../../control-plane/static-pod.ts';
import type { Cri } from '../../host/cri/cri.ts';
import type { InitSystem } from '../../host/init-system.ts';
import { requireInitSystem } from '../../plan/apply.ts';
import { NodebootError, messageOf } from '../../support/errors.ts';
import { sleep } from '../../support/waiting.ts';
import { insistOnRuntime } from '../node/insist.ts';
import type { Run } from '../run.ts';
import type { Launch } from './launch.ts';
import { readPods } from './present.ts';
import { withRuntime } from './runtime.ts';
import { containersOf } from './watch.ts';

const LULL_WITHIN_MS = 5000;
const PATIENCE_MS = 30_000;

/**
 * Runs `work`, which starts a control plane where none has run. If it fails before it calls `keep`, the pods and etcd's
 * new data are removed: the undo that follows stops the kubelet, and that would leave them running.
 */
export async function asFirstLaunch(
  run: Run,
  launch: Launch,
  work: (keep: () => void) => Promise<void>,
): Promise<void> {
  const { target } = run.host;
  const dataDir = launch.wanted.etcd && launch.node.cluster.etcd.local?.dataDir;
  const newData = dataDir && (await firstMissing(run, [dataDir, `${dataDir}/member`]));
  let kept = false;
  try {
    // The kubelet would make it readable by all.
    if (dataDir) await target.makeFolder(dataDir, 0o700);
    await work(() => (kept = true));
  } catch (error) {
    if (kept) throw error;
    try {
      await dismantle(run, launch, newData);
    } catch (failure) {
      const data = newData && (await target.stat(newData)) ? ` and remove ${newData}` : '';
      throw new NodebootError(
        'UNDO_FAILED',
        `${messageOf(error)}\nRemoving the control plane's pods failed too: ${messageOf(failure)}`,
        `Mend that, run 'nodeboot reset'${data}, and then run the command again.`,
        { cause: error },
      );
    }
    throw error;
  }
}

async function firstMissing({ host }: Run, paths: string[]): Promise<string | undefined> {
  for (const path of paths) if (!(await host.target.stat(path))) return path;
  return undefined;
}

async function dismantle(run: Run, launch: Launch, newData: string | undefined): Promise<void> {
  const { host } = run;
  if (launch.kubelet) {
    const initSystem = await requireInitSystem(host);
    await awaitLull(run, initSystem, launch.criSocket).catch((error: unknown) => run.reporter.debug(messageOf(error)));
    await initSystem.stop('kubelet');
  }
  const insist = insistOnRuntime(host, launch.criSocket, PATIENCE_MS);
  // One pod that will not go is no reason to leave the others, or the data of an etcd that has gone.
  const outcomes = await Promise.allSettled(
    COMPONENTS.map(async (component) => {
      await insist((cri) => removePod(cri, `${component}-${launch.node.nodeName}`));
      if (component === 'etcd' && newData) await host.target.removeTree(newData);
    }),
  );
  for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
}

/**
 * Gives the kubelet a little time to finish starting its pods. Stopping it cancels its calls to the runtime, and
 * containerd may then be left with a shim, or with a container that cannot be removed until it is restarted.
 */
async function awaitLull(run: Run, initSystem: InitSystem, socket: string): Promise<void> {
  const until = performance.now() + LULL_WITHIN_MS;
  const pods = await readPods(run.host.target);
  const exits = new Map(COMPONENTS.filter((name) => pods[name]).map((name) => [name, new Set<string>()]));
  await withRuntime(run, socket, async (cri) => {
    while (performance.now() < until && (await initSystem.status('kubelet')).pid) {
      const all = await cri.listContainers();
      const busy = [...exits].filter(([component, exited]) => {
        const own = containersOf(all, component);
        for (const { id, state } of own) if (state === 'exited') exited.add(id);
        if (own.some(({ state }) => state === 'other')) return true;
        // The kubelet restarts a container at once after its first exit, and backs off after the second.
        return exited.size < 2 && !own.some(({ state }) => state === 'running');
      });
      if (busy.length === 0) return;
      await sleep(100);
    }
  });
}

async function removePod(cri: Cri, pod: string): Promise<void> {
  for (const { id, name, namespace } of await cri.listSandboxes()) {
    if (namespace === 'kube-system' && name === pod) await cri.removeSandbox(id);
  }
}
