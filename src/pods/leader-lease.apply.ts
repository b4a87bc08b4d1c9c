import { type Api, find } from '../kube/api.ts';
import { type Lease, leasePath } from '../kube/objects.ts';
import type { Run } from '../engine/run.ts';
import { adminClient } from '../state/admin.ts';
import { sleep } from '../support/waiting.ts';
import { askCluster, listSystemPods } from '../cluster/admin-api.ts';
import { type PodTarget, containersOf, isRunning } from './await-pod.observe.ts';

// A leader renews every 2 s.
const SILENT_MS = 3000;

export const leaderLeasePath = (component: string): string => leasePath(component, 'kube-system');

export const isHeldHere = ({ host }: Run, lease: Lease | undefined): boolean =>
  lease?.spec?.holderIdentity?.startsWith(`${host.system.hostname()}_`) ?? false;

/**
 * Frees the lease of a component's stopped predecessor, which it would otherwise wait 15 s for.
 * A holder is known only by its hostname, which another control plane may share, and a leader works on for 10 s without a
 * renewal. So the lease is freed only where no other node has that component, and only if nobody renews it meanwhile.
 */
export async function releaseLease(run: Run, target: PodTarget): Promise<void> {
  const path = leaderLeasePath(target.component);
  const since = (await containersOf(run, target)).find(isRunning)?.createdAt ?? 0;
  await askCluster(
    run,
    adminClient(run),
    async (api, signal) => {
      const lease = await find<Lease>(api, path, signal);
      const renewedAt = Date.parse(lease?.spec?.renewTime ?? '');
      if (!isHeldHere(run, lease) || !(renewedAt < since) || (await runsElsewhere(api, target.component, signal)))
        return;
      await sleep(Math.max(0, renewedAt + SILENT_MS - Date.now()), signal);
      const body = { metadata: { resourceVersion: lease?.metadata?.resourceVersion }, spec: { holderIdentity: '' } };
      await api.call('PATCH', path, { body, signal });
    },
    2 * SILENT_MS,
  );
}

async function runsElsewhere(api: Api, component: string, signal: AbortSignal): Promise<boolean> {
  const pods = await listSystemPods(api, `component=${component}`, signal);
  return new Set(pods.map(({ spec }) => spec?.nodeName)).size > 1;
}
