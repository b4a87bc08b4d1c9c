import type { RecordedCall } from '../../cluster/dry-run.ts';
import type { Config } from '../../config/config.ts';
import { selectPhases } from '../../config/phases.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { changeHost } from '../change-host.ts';
import { describeCalls } from '../control-plane/rehearsal.ts';
import { type Context, type Result, runWorkflow } from '../run.ts';
import { type Invitation, type Setting, makeCluster } from './cluster.ts';
import { makeStandalone } from './standalone.ts';
import { asUnprivileged } from './unprivileged.ts';

export interface InitOptions {
  /** Write the files and no more. It is implied when the host's target is not its own root. */
  configureOnly?: boolean;
  /** Run one phase or group of phases, such as `certs/apiserver` or `addon`. */
  phase?: string;
  /** For a phase that calls the API server, in place of this control plane's own. */
  kubeconfig?: string;
}

export type InitResult = Result & Invitation;

/** Makes this host the first control plane of a cluster, or brings the one that it is into line with the config. */
export function init(config: Config, context: Context, options: InitOptions = {}): Promise<InitResult> {
  const runSpec = runSpecOf(config);
  const configureOnly = options.configureOnly === true || context.host.target.root !== '/';
  const { documents } = config;
  return runWorkflow(runSpec.dryRun ? asUnprivileged(context) : context, runSpec.timeoutMs, async (run) => {
    for (const kind of ['JoinConfiguration', 'ResetConfiguration'] as const) {
      if (documents[kind]) run.reporter.warn(`The ${kind} is for another command, and init does not use it.`);
    }
    const phases = selectPhases('init', options.phase, documents.InitConfiguration?.skipPhases);
    const calls: RecordedCall[] = [];
    const setting: Setting = { config, runSpec, phases, configureOnly, kubeconfig: options.kubeconfig, calls };
    const make = documents.NodebootConfiguration?.standalone ? makeStandalone : makeCluster;
    const invitation = await changeHost(run, runSpec, (transaction) => make(run, transaction, setting));
    if (!runSpec.dryRun) return invitation;
    await describeCalls(run, calls);
    return {};
  });
}
