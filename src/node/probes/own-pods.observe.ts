import { clientOf } from '../../engine/run.ts';
import { type Probing, ask } from '../../health/probe.ts';
import { type Api, list } from '../../kube/api.ts';
import type { Pod } from '../../kube/pod-objects.ts';
import { TimedOut } from '../../support/waiting.ts';
import { askForOwnNode } from './cluster.probe.ts';

/** The pods that are bound to this node, asked for once for all probes. Undefined if the cluster does not say. */
export const askForOwnPods = (probing: Probing): Promise<Pod[] | undefined> =>
  probing.keep('own pods', () =>
    askAsNode(probing, (api, signal) =>
      // The API server answers this from its cache.
      list<Pod>(
        api,
        `/api/v1/pods?resourceVersion=0&fieldSelector=spec.nodeName%3D${probing.subject.nodeName}`,
        signal,
      ),
    ),
  );

/** Undefined if the cluster refuses or is away, which other probes explain. A late answer makes the probe `unknown`. */
export async function askAsNode<T>(
  probing: Probing,
  question: (api: Api, signal: AbortSignal) => Promise<T>,
): Promise<T | undefined> {
  const { access } = probing.subject.identity ?? {};
  if (!access || (await askForOwnNode(probing, access.server)).error) return undefined;
  const { value, error } = await ask(probing, ({ signal }) => question(clientOf(probing, access), signal), 0.95);
  if (error instanceof TimedOut) throw error;
  return value;
}
