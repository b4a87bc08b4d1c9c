import type { Config } from '../../config/config.ts';
import { type NodeSpec, nodeDocumentOf, nodeSpecOf } from '../../config/node-spec.ts';
import type { Phases } from '../../config/phases.ts';
import type { Patch } from '../../control-plane/patches.ts';
import { detectFacts } from '../../detect/detect.ts';
import type { Facts } from '../../detect/facts.ts';
import type { ServiceStatus } from '../../host/init-system.ts';
import type { Finding } from '../../support/findings.ts';
import type { Run } from '../run.ts';
import { type Past, recallNode, withPast } from './past.ts';

/** The node that a run is to make. */
export interface NodeRequest {
  config: Config;
  spec: NodeSpec;
  past: Past;
  /** A control plane's taints go onto its Node through the API, and a standalone kubelet has no Node. */
  role: 'worker' | 'control-plane' | 'standalone';
  /** Only files are written: no cluster, service or kernel is touched. */
  configureOnly: boolean;
  patches: Patch[];
}

export async function requestNode(
  run: Run,
  config: Config,
  { phases, ...options }: Pick<NodeRequest, 'role' | 'configureOnly'> & { phases?: Phases },
): Promise<NodeRequest> {
  const spec = nodeSpecOf(config);
  const past = await recallNode(run.host.target);
  if (phases?.runs('preflight') === false) spec.ignoredChecks = ['all'];
  const folder = nodeDocumentOf(config).patches?.directory;
  const patches = folder ? await (await import('./patches.ts')).readPatches(run, folder) : [];
  return { config, spec: withPast(spec, past), past, patches, ...options };
}

/** The running host, as far as it bears on the kubelet. */
export interface Survey {
  facts: Facts;
  findings: Finding[];
  service: ServiceStatus | undefined;
}

export function surveyHost(run: Run, { spec, configureOnly }: NodeRequest): Promise<Survey> {
  return run.timed('detect', async () => {
    const [{ facts, findings }, service] = await Promise.all([
      detectFacts(run.host, spec.given, !configureOnly),
      configureOnly ? undefined : kubeletService(run),
    ]);
    Object.assign(run.result, { nodeName: facts.nodeName.value, facts });
    for (const [name, { value, source }] of Object.entries(facts).filter(([, fact]) => fact)) {
      run.reporter.debug(`${name}: ${value} (${source})`);
    }
    return { facts, findings, service };
  });
}

export const kubeletService = async ({ host }: Run): Promise<ServiceStatus | undefined> =>
  (await host.initSystem())?.status('kubelet');
