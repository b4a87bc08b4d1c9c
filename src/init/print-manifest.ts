import type { Config } from '../config/config.ts';
import { readOnlyMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { withEngine } from '../engine/session.ts';
import { requestNode } from '../node/request.observe.ts';
import { addonObjects } from '../control-plane/cluster-objects.render.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import type { ApiObject } from '../support/object.ts';
import type { InitOptions } from './init.ts';
import { isInMode } from '../engine/mode.ts';
import { observeInit } from './init.observe.ts';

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
