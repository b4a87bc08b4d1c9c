import type { Run } from '../engine/run.ts';
import type { Bundle } from '../install/bundle/read.observe.ts';
import { readClusterChoice } from '../install/goal.observe.ts';
import type { InstallSpec } from '../install/install-spec.ts';
import { observeInstall } from '../install/install.observe.ts';
import type { Installation } from '../install/install.render.ts';
import type { Cluster } from '../manifests/cluster.ts';
import type { NodeRequest } from '../node/inputs.ts';

/** The software of a node that is to run the cluster's version. */
export async function observeUpgradeInstall(
  run: Run,
  spec: InstallSpec,
  { spec: node }: NodeRequest,
  cluster: Cluster,
  bundle: Bundle | undefined,
): Promise<Installation> {
  const { version = '', repository: imageRepository } = readClusterChoice({ ...cluster });
  const goal = {
    kubernetes: version.slice(1),
    match: 'exact' as const,
    given: node.given,
    imageRepository,
    isJoined: true,
  };
  return observeInstall(run, spec, goal, bundle);
}
