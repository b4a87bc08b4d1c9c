import type { Config } from '../../config/config.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { changeHost } from '../change-host.ts';
import { configureNode } from '../node/configure.ts';
import { requestNode } from '../node/survey.ts';
import { type Context, type Result, runWorkflow } from '../run.ts';

export interface JoinOptions {
  /** Write the kubelet's files and no more. It is implied when the host's target is not its own root. */
  configureOnly?: boolean;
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
    return changeHost(run, runSpec, async (transaction) => {
      const request = await requestNode(run, config, { role: 'worker', configureOnly });
      if (configureOnly) return configureNode(run, request, transaction);
      const { joinWorker } = await import('./worker.ts');
      return joinWorker(run, request, transaction, discovery, runSpec);
    });
  });
}
