import { sleep } from '../../support/waiting.ts';
import type { Kind, Resource } from '../resource.ts';

/**
 * Commits a run before all is verified, where going back would do harm: a new cluster has served, or certificates had
 * expired. A later failure is `CHANGES_KEPT`. It needs every resource that writes a file.
 */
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
