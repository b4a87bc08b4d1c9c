import { dig } from '../support/data.ts';
import { type Config, originOf } from './config.ts';
import { invalidConfig } from './problems.ts';
import { runSpecOf } from './run-spec.ts';

const CLUSTER_SETTINGS = [
  ['ClusterConfiguration'],
  ['KubeProxyConfiguration'],
  ['InitConfiguration', 'bootstrapTokens'],
  ['InitConfiguration', 'certificateKey'],
  ['InitConfiguration', 'localAPIEndpoint'],
  ['InitConfiguration', 'nodeRegistration', 'taints'],
  ['NodebootConfiguration', 'uploadCerts'],
  ['NodebootConfiguration', 'podNetwork'],
  ['NodebootConfiguration', 'localBalancer'],
  ['NodebootConfiguration', 'hardened'],
  ['NodebootConfiguration', 'addons'],
  ['NodebootConfiguration', 'tokenFile'],
] as const;

export function refuseClusterSettings(config: Config): void {
  const given = CLUSTER_SETTINGS.filter((path) => dig(config.documents, ...path)).map(([kind, ...path]) =>
    originOf(config, kind, ...path),
  );
  if (runSpecOf(config).wait === 'ready') given.push(originOf(config, 'NodebootConfiguration', 'wait'));
  if (given.length === 0) return;
  const problems = given.map((origin) => `${origin}: this is for a cluster, and a standalone kubelet has none`);
  throw invalidConfig(problems, 'Take it out.');
}
