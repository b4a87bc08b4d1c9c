import type { Config } from '../../config/config.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { type Phases, selectPhases } from '../../config/phases.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { changeHost } from '../change-host.ts';
import { configureNode } from '../node/configure.ts';
import { requestNode } from '../node/survey.ts';
import { type Context, type Result, type Run, runWorkflow } from '../run.ts';

export interface JoinOptions {
  /** Write the kubelet's files and no more. It is implied when the host's target is not its own root. */
  configureOnly?: boolean;
  /** Run one phase or group of phases, such as `control-plane-prepare/certs`. */
  phase?: string;
}

/** Makes this host a node of a cluster, or brings a node that it already is into line with the config. */
export function join(config: Config, context: Context, options: JoinOptions = {}): Promise<Result> {
  const runSpec = runSpecOf(config);
  const configureOnly = options.configureOnly === true || context.host.target.root !== '/';
  return runWorkflow(context, runSpec.timeoutMs, (run) => {
    const discovery = discoverySpecOf(config);
    for (const kind of ['InitConfiguration', 'KubeProxyConfiguration', 'ResetConfiguration'] as const) {
      if (config.documents[kind]) run.reporter.warn(`The ${kind} is for another command, and join does not use it.`);
    }
    const phases = selectPhases('join', options.phase, config.documents.JoinConfiguration?.skipPhases);
    const { role, chosen } = chooseRole(run, config, phases);
    return changeHost(run, runSpec, async (transaction) => {
      const request = await requestNode(run, chosen, { role, configureOnly, phases });
      if (configureOnly) return configureNode(run, request, transaction);
      if (phases.alone && phases.runs('kubelet-wait-bootstrap')) {
        return (await import('./registration.ts')).awaitRegistration(run, request);
      }
      if (role === 'control-plane') {
        const { joinControlPlane } = await import('./control-plane.ts');
        return joinControlPlane(run, request, transaction, discovery, runSpec, phases);
      }
      const { joinWorker } = await import('./worker.ts');
      return joinWorker(run, request, transaction, discovery, runSpec, phases);
    });
  });
}

/** An option such as --apiserver-advertise-address, which many scripts give to every node, makes no control plane. */
function chooseRole(
  { reporter }: Run,
  config: Config,
  phases: Phases,
): { role: 'worker' | 'control-plane'; chosen: Config } {
  const { controlPlane, ...rest } = config.documents.JoinConfiguration ?? {};
  const layers = config.layers.filter(({ data }) => 'controlPlane' in data);
  const isNamed = layers.some((layer) => !layer.isOption || layer.locate([]) === '--control-plane');
  const isImplied =
    phases.alone && !['preflight', 'kubelet-start', 'kubelet-wait-bootstrap'].some((phase) => phases.runs(phase));
  if (isNamed || isImplied) return { role: 'control-plane', chosen: config };
  if (!controlPlane) return { role: 'worker', chosen: config };
  reporter.warn(`Without --control-plane, join does not use ${layers.map((layer) => layer.locate([])).join(' or ')}.`);
  return { role: 'worker', chosen: { ...config, documents: { ...config.documents, JoinConfiguration: rest } } };
}
