import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { askFor } from '../cluster/admin-api.ts';
import { type Config, filesOf } from '../config/config.ts';
import { type ModeOptions, modeOf, readOnlyMode, startsNode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { asStored } from '../config/stored.ts';
import { tokenSpecsOf } from '../config/token-spec.ts';
import { addonObjects } from '../control-plane/cluster-objects.render.ts';
import { clusterResources } from '../control-plane/cluster.render.ts';
import { initResources } from '../control-plane/control-plane.render.ts';
import type { ControlPlaneSpec } from '../control-plane/inputs.ts';
import { type Mode, isInMode } from '../engine/mode.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { type Session, withEngine } from '../engine/session.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { wantsInstall, warnOfUnusedSources } from '../install/install-spec.ts';
import { API_ENDPOINTS_PATH, type Endpoints, serversOf } from '../kube/objects.ts';
import { isBuiltin } from '../manifests/pod-network.ts';
import { moveIfAsked } from '../move/if-asked.ts';
import { settleNetwork } from '../network/node-network.apply.ts';
import { convergeNode } from '../node/converge.ts';
import { nodeWaits } from '../node/membership.render.ts';
import { type CommandInputs, requestNode, requestWholeNode, warnOfUnused } from '../node/request.observe.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import type { ApiObject } from '../support/object.ts';
import { CONTROL_PLANE_FILE } from '../support/paths.ts';
import type { InitAddons } from './addons.ts';
import { observeInit } from './init.observe.ts';
import { type JoinInstructions, joinInstructions } from './join-instructions.render.ts';
import { initStandalone } from './standalone.ts';

export interface InitOptions extends ModeOptions {
  /** For a phase that calls the API server, in place of this control plane's own. */
  kubeconfig?: string;
  /** For the phase that writes the kubeconfigs, in place of /etc/kubernetes. */
  kubeconfigDir?: string;
}

type NewCluster = JoinInstructions & {
  /** The kind of the built-in pod network, if the cluster has it. */
  podNetwork?: string;
};

export type InitResult = Result & NewCluster;

/** Makes this host the first control plane of a cluster, or reconciles the one that it is with the config. */
export function init(config: Config, context: Context, options: InitOptions = {}): Promise<InitResult> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    warnOfUnused(run, config, ['JoinConfiguration', 'ResetConfiguration']);
    const mode = modeOf(config, run.host.target.root, options);
    const { kubeconfig, kubeconfigDir } = options;
    const addons = await readAddonsIfAny(run, config);
    if (await moveIfAsked(run, config, mode)) return {};
    const inputs = { ...(await installIfAsked(run, config, mode)), kubeconfig, kubeconfigDir };
    // Settings and add-ons are stored one after the other, and make one revision.
    const author = { files: filesOf(config), ...(addons && { request: randomUUID() }) };
    return withExplainingEngine({ ...run, author }, mode, (session) =>
      config.documents.NodebootConfiguration?.standalone
        ? initStandalone(session, inputs)
        : initCluster(session, inputs, addons),
    );
  });
}

async function readAddonsIfAny({ host }: Run, config: Config): Promise<InitAddons | undefined> {
  if (!config.documents.NodebootConfiguration?.addons?.length) return undefined;
  return (await import('./addons.ts')).readInitAddons(host.files, config);
}

async function initCluster(session: Session, inputs: CommandInputs, addons?: InitAddons): Promise<NewCluster> {
  const { files, target } = session.host;
  const tokens = await tokenSpecsOf(inputs.config, files, session.mode, !!(await target.stat(CONTROL_PLANE_FILE)));
  const first = await observeInit(session, await requestWholeNode(session, inputs, 'control-plane'));
  // A patch that does not fit an add-on must stop the run before the host is changed.
  if (first.host.patches.length > 0) clusterResources(first, tokens, '');
  await addons?.check(session, first);
  await convergeNode(session, first.host, initResources(first));
  const spec = await catchUpWithCluster(session, inputs, first);

  // The daemon starts while the cluster's objects are written.
  await settleNetwork(session, spec.host, spec.existing.hasRun);
  const ca = (await target.read(`${spec.node.cluster.certificatesDir}/ca.crt`)) ?? '';
  const outputs = await session.timed('publish', () => session.converge(clusterResources(spec, tokens, ca)));
  await addons?.apply(session, spec);
  await session.converge(nodeWaits(spec.host));
  if (spec.node.cluster.controlPlaneEndpoint && startsNode(session.mode))
    await (await import('./endpoint-warning.ts')).warnOfEndpoint(session);
  const mayHaveOthers = spec.node.reachedAt && spec.existing.stored === 'present';
  const listed = mayHaveOthers ? await askFor<Endpoints>(session, API_ENDPOINTS_PATH) : undefined;
  const { podNetwork } = spec.host.kubelet.settings;
  return {
    ...joinInstructions(spec, ca, outputs, serversOf(listed?.answer)),
    ...(isBuiltin(podNetwork) && { podNetwork }),
  };
}

/** With its API server down, the run went by this host's copy of the settings. The cluster's may be newer. */
async function catchUpWithCluster(
  session: Session,
  inputs: CommandInputs,
  first: ControlPlaneSpec,
): Promise<ControlPlaneSpec> {
  if (!startsNode(session.mode) || !first.existing.hasRun || first.existing.stored !== 'unknown') return first;
  const spec = await observeInit(session, await requestWholeNode(session, inputs, 'control-plane'));
  const [before, after] = [first, spec].map(({ host }) => asStored(host.kubelet.settings));
  if (!isDeepStrictEqual(before, after)) await convergeNode(session, spec.host, initResources(spec));
  return spec;
}

async function installIfAsked(run: Run, given: Config, mode: Mode): Promise<CommandInputs> {
  warnOfUnusedSources(run.reporter, given);
  if (!wantsInstall(given)) return { config: given };
  const { installBeforeNode } = await import('../install/install.ts');
  const [config, installing] = await installBeforeNode(run, given, mode, {
    // A mistake in the config should not cost a download.
    validate: async ({ isJoined, kubernetes }) =>
      isJoined || (await import('../config-tools/validate.ts')).validateConfig(given, kubernetes),
  });
  return { config, installing };
}

/** The objects that an add-on's phase would apply. It needs neither a cluster nor root. */
export function addonManifests(
  config: Config,
  context: Context,
  options: InitOptions,
): Promise<Result & { objects: ApiObject[] }> {
  return runCommand(context, runSpecOf(config).timeoutMs, (run) => {
    const mode = { ...readOnlyMode(config, run.host.target.root, options), isPreview: true };
    return withEngine(run, RESOURCE_KINDS, mode, async (session) => {
      const request = await requestNode(session, config, 'control-plane');
      const spec = await observeInit(session, { ...request, kubeconfig: options.kubeconfig });
      const proxyConfig = config.documents.KubeProxyConfiguration ?? spec.record.proxyConfig ?? {};
      const addons = addonObjects({ ...spec, proxyConfig }, request.patches);
      return { objects: addons.flatMap(([phase, objects]) => (isInMode(mode, { phase }) ? objects : [])) };
    });
  });
}
