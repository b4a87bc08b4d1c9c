import type { Config } from '../config/config.ts';
import { discoverySpecOf } from '../config/discovery-spec.ts';
import { type ModeOptions, impliesControlPlane, modeOf, namesControlPlane } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { HEARTBEAT } from '../engine/ids.ts';
import type { Mode } from '../engine/mode.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { wantsInstall, warnOfUnusedSources } from '../install/install-spec.ts';
import type { Node } from '../kube/objects.ts';
import { moveIfAsked } from '../move/if-asked.ts';
import { settleNetwork } from '../network/node-network.apply.ts';
import { validateAdmission } from '../node/admission.observe.ts';
import { type Connecting, beginConnection } from '../node/cluster-connection.observe.ts';
import { convergeNode } from '../node/converge.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import type { Installing, NodeRequest } from '../node/inputs.ts';
import { heartbeatOf, membershipOf, nodeObject, nodeWaits } from '../node/membership.render.ts';
import { nodeResources } from '../node/node.render.ts';
import { runPreflight } from '../node/preflight/preflight.observe.ts';
import { requestWholeNode, warnOfUnused } from '../node/request.observe.ts';

export type JoinOptions = ModeOptions;

/** Makes this host a node of a cluster, or reconciles the node that it already is with the config. */
export function join(config: Config, context: Context, options: JoinOptions = {}): Promise<Result> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    // This refuses bad discovery options before anything else is done.
    discoverySpecOf(config);
    const mode = modeOf(config, run.host.target.root, options);
    if (await moveIfAsked(run, config, mode)) return;
    const installing = await installIfAsked(run, config, mode);
    return withExplainingEngine(run, mode, async (session) => {
      const request = await requestJoin(session, config, installing);
      const { connecting } = await beginConnection(session, request);
      if (!connecting) return configureKubelet(session, request);
      if (request.role === 'worker') return joinWorker(session, request, connecting);
      return (await import('./control-plane.ts')).joinControlPlane(session, request, connecting);
    });
  });
}

async function joinWorker(session: Session, request: NodeRequest, connecting: Connecting): Promise<void> {
  const node = await runPreflight(session, request, await detectHost(session, request), connecting);
  const connection = await connecting;
  await validateAdmission(session, node, connection);

  const resources = [...nodeResources(node, membershipOf(node, connection)), heartbeatOf(node, connection)];
  const outputs = await convergeNode(session, node, resources);

  const seen = { node: (outputs.get(HEARTBEAT) as Node | undefined) ?? connection.node };
  const unreachable = !seen.node && connection.unreachable;
  if (unreachable) session.reporter.warn(`The Node and its labels were not checked. ${unreachable}.`, 'ASSUMED');
  await settleNetwork(session, node, !connection.bootstrap && !unreachable);
  await session.converge([nodeObject(node, seen), ...nodeWaits(node, seen)]);
}

/** With no cluster to ask, a node is its kubelet's files. */
async function configureKubelet(session: Session, request: NodeRequest): Promise<void> {
  await session.converge(nodeResources(await runPreflight(session, request, await detectHost(session, request))));
}

function requestJoin(session: Session, config: Config, installing?: Installing): Promise<NodeRequest> {
  warnOfUnused(session, config, ['InitConfiguration', 'KubeProxyConfiguration', 'ResetConfiguration']);
  if (namesControlPlane(config) || impliesControlPlane(session.mode))
    return requestWholeNode(session, { config, installing }, 'control-plane');
  return requestWholeNode(session, { config: withoutControlPlane(session, config), installing }, 'worker');
}

function withoutControlPlane({ reporter }: Run, config: Config): Config {
  const { controlPlane, ...rest } = config.documents.JoinConfiguration ?? {};
  if (!controlPlane) return config;
  const options = config.layers.filter(({ data }) => 'controlPlane' in data).map((layer) => layer.locate([]));
  reporter.warn(`Without --control-plane, join does not use ${options.join(' or ')}.`, 'INPUT_UNUSED');
  return { ...config, documents: { ...config.documents, JoinConfiguration: rest } };
}

async function installIfAsked(run: Run, config: Config, mode: Mode): Promise<Installing | undefined> {
  warnOfUnusedSources(run.reporter, config);
  if (!wantsInstall(config)) return undefined;
  return (await import('../install/install.ts')).installForJoin(run, config, mode);
}
