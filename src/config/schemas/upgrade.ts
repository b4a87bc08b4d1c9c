import { readKubernetesVersion } from '../cluster-values.ts';
import { boolean, integer, lazyMapping, list, mapping, text, unlessEmpty } from './basics.ts';
import { pullFields, workflowFields } from './node-registration.ts';

export const upgradeConfiguration = lazyMapping(() => {
  const { dryRun, skipPhases, patches, timeouts } = workflowFields;
  const kubernetesVersion = unlessEmpty(readKubernetesVersion);
  const common = { dryRun, etcdUpgrade: boolean, ignorePreflightErrors: list(text()) };
  const plan = {
    kubernetesVersion,
    allowExperimentalUpgrades: boolean,
    allowRCUpgrades: boolean,
    printConfig: boolean,
  };
  const node = { certificateRenewal: boolean, patches, skipPhases, ...pullFields() };
  return {
    plan: mapping({ ...common, ...plan }),
    apply: mapping({ ...common, ...plan, ...node, forceUpgrade: boolean }),
    node: mapping({ ...common, ...node }),
    diff: mapping({ kubernetesVersion, contextLines: integer(0) }),
    timeouts,
  };
});
