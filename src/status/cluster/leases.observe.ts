import type { Api } from '../../kube/api.ts';
import { type Lease, leasePath } from '../../kube/objects.ts';

type WrittenLease = Lease & { metadata?: { managedFields?: { time?: string }[] } };

/**
 * The nodes whose kubelets have let their Leases run out. A Node says so itself only later, and never while no
 * controller manager runs. Both times are the API server's, since a node's clock may be wrong.
 */
export async function findLapsedLeases(api: Api, signal: AbortSignal): Promise<Set<string>> {
  let now = Date.now();
  const onDate = (time: number): void => void (now = time);
  const path = leasePath('').slice(0, -1);
  const { items = [] } = await api.call<{ items?: WrittenLease[] }>('GET', path, { signal, isList: true, onDate });
  const hasLapsed = ({ metadata, spec }: WrittenLease): boolean => {
    const times = metadata?.managedFields?.map(({ time }) => time) ?? [spec?.renewTime];
    return now - Math.max(...times.map((time) => Date.parse(time ?? ''))) > (spec?.leaseDurationSeconds ?? 40) * 1000;
  };
  return new Set(items.filter(hasLapsed).map(({ metadata }) => metadata?.name ?? ''));
}
