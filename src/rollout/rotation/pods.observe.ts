import type { Api } from '../../kube/api.ts';
import { listAll } from '../../kube/follow.ts';
import type { Pod } from '../../kube/pod-objects.ts';

/** Those that pass the test, as NAMESPACE/NAME. */
export async function listRunningPods(api: Api, signal: AbortSignal, test: (pod: Pod) => boolean): Promise<string[]> {
  const names: string[] = [];
  const note = (pod: Pod): boolean => {
    if (test(pod)) names.push(`${pod.metadata.namespace}/${pod.metadata.name}`);
    return false;
  };
  await listAll<Pod>(api, '/api/v1/pods?fieldSelector=status.phase%3DRunning', note, signal);
  return names;
}
