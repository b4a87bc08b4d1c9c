import type { Kind, Resource } from '../resource.ts';
import { sleep } from '../../support/waiting.ts';

/** The moment from which a run is past undoing, though it has more to verify. It needs all that writes a file. */
export interface CommitPoint extends Resource {
  /** Only for a new cluster, and this long after its needs are met. Without it, at once and for any run. */
  ofNewClusterAfterMs?: number;
}

export const kind: Kind<CommitPoint> = {
  scope: 'host',
  verify: async ({ ofNewClusterAfterMs }, step) => (ofNewClusterAfterMs ? undefined : step.commit()),
  async watch({ ofNewClusterAfterMs }, step) {
    if (!ofNewClusterAfterMs || !step.entry('static-pod', 'kube-apiserver')?.founds) return;
    await sleep(ofNewClusterAfterMs, step.signal);
    await step.commit();
  },
};
