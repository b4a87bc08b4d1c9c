import { isDeepStrictEqual } from 'node:util';
import { type Config, filesOf } from '../config/config.ts';
import { wantsInstall, warnOfUnusedSources } from '../install/install-spec.ts';
import { type ModeOptions, installsIn, modeOf, startsNode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { asStored } from '../config/stored.ts';
import { tokenSpecsOf } from '../config/token-spec.ts';
import type { Session } from '../engine/session.ts';
import { requestNode, warnOfDropped, warnOfUnused } from '../node/request.observe.ts';
import { clusterResources } from '../control-plane/cluster.render.ts';
import { initResources } from '../control-plane/control-plane.render.ts';
import type { Installing } from '../node/inputs.ts';
import { type JoinInstructions, joinInstructions } from './join-instructions.render.ts';
import { nodeWaits } from '../node/membership.render.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import { convergeNode } from '../node/converge.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { initStandalone } from './standalone.ts';
import { observeInit } from './init.observe.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import type { InstallOptions } from '../install/install.ts';

export interface InitOptions extends ModeOptions {
  /** For a phase that calls the API server, in place of this control plane's own. */
  kubeconfig?: string;
  /** For the phase that writes the kubeconfigs, in place of /etc/kubernetes. */
  kubeconfigDir?: string;
}

export type InitResult = Result & JoinInstructions;

/** Makes this host the first control plane of a cluster, or reconciles the one that it is with the config. */
export function init(config: Config, context: Context, options: InitOptions = {}): Promise<InitResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    warnOfUnused(run, config, ['JoinConfiguration', 'ResetConfiguration']);
    const make = config.documents.NodebootConfiguration?.standalone ? initStandalone : initCluster;
    const mode = modeOf(config, run.host.target.root, options);
    warnOfUnusedSources(run.reporter, config);
    const installs = wantsInstall(config) && installsIn(mode);
    // A mistake in the config should not cost a download.
    const validate: InstallOptions['validate'] = async ({ isJoined, kubernetes }) =>
      isJoined || (await import('../config-tools/validate.ts')).validateConfig(config, kubernetes);
    const [completed, installing] = installs
      ? await (await import('../install/before-node.ts')).installBeforeNode(run, config, mode, { validate })
      : [config];
    return withExplainingEngine({ ...run, author: { files: filesOf(config) } }, mode, (session) =>
      make(session, completed, installing, options),
    );
  });
}

const settingsOf = ({ host }: ControlPlaneSpec): unknown => asStored(host.kubelet.settings);

async function initCluster(
  session: Session,
  config: Config,
  installing: Installing | undefined,
  options: InitOptions,
): Promise<JoinInstructions> {
  const { files, target } = session.host;
  const tokens = await tokenSpecsOf(config, files, session.mode, !!(await target.stat(CONTROL_PLANE_FILE)));
  const { kubeconfig, kubeconfigDir } = options;
  const observe = async (): Promise<ControlPlaneSpec> => {
    const request = await requestNode(session, config, 'control-plane');
    await warnOfDropped(session, request);
    return observeInit(session, { ...request, kubeconfig, kubeconfigDir, installing });
  };
  let spec = await observe();
  // A patch that does not fit an add-on must stop the run before the host is changed.
  if (spec.host.patches.length > 0) clusterResources(spec, tokens, '');
  await convergeNode(session, spec.host, initResources(spec));
  const isRunning = startsNode(session.mode);
  // With its API server down, the run went by this host's copy of the settings. The cluster's may be newer.
  if (isRunning && spec.existing.hasRun && spec.existing.stored === 'unknown') {
    const copy = spec;
    const current = await observe();
    if (!isDeepStrictEqual(settingsOf(copy), settingsOf(current)))
      await convergeNode(session, current.host, initResources(current));
    spec = current;
  }

  const ca = (await target.read(`${spec.node.cluster.certificatesDir}/ca.crt`)) ?? '';
  const outputs = await session.timed('publish', () => session.converge(clusterResources(spec, tokens, ca)));
  await session.converge(nodeWaits(spec.host));
  if (spec.node.cluster.controlPlaneEndpoint && isRunning)
    await (await import('./endpoint-warning.ts')).warnOfEndpoint(session);
  return joinInstructions(spec, ca, outputs);
}
