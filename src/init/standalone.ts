import { refuseClusterSettings } from '../config/standalone.ts';
import type { Session } from '../engine/session.ts';
import { minorOf } from '../kubelet/version.ts';
import { convergeNode } from '../node/converge.ts';
import { detectHost } from '../node/detect/host.observe.ts';
import { kubeletHealth, nodeResources } from '../node/node.render.ts';
import { runPreflight } from '../node/preflight/preflight.observe.ts';
import { type CommandInputs, requestWholeNode } from '../node/request.observe.ts';
import { fileResource } from '../registry/kinds.ts';
import { NodebootError } from '../support/errors.ts';
import { MANIFESTS_FOLDER } from '../support/paths.ts';

// With no API server to say who may use the kubelet's API, it is not served at all.
const STANDALONE_CONFIG = {
  enableServer: false,
  authentication: { webhook: { enabled: false }, x509: null },
  authorization: { mode: 'AlwaysAllow' },
  rotateCertificates: false,
  clusterDNS: null,
  clusterDomain: null,
};

/** A kubelet that runs static pods, and belongs to no cluster. */
export async function initStandalone(session: Session, inputs: CommandInputs): Promise<object> {
  refuseClusterSettings(inputs.config);
  const request = await requestWholeNode(session, inputs, 'standalone');
  const server = request.existing.identity?.access.server;
  if (server)
    throw new NodebootError('OTHER_IDENTITY', `This host is a node of ${server}`, "Run 'nodeboot reset' first.");
  const settings = { kubeletConfig: STANDALONE_CONFIG, clusterConfig: {} };
  const node = await runPreflight(session, request, await detectHost(session, request), { settings });
  const version = node.kubelet.facts.kubeletVersion.value;
  // Older kubelets demand a way to authenticate callers even for an API that they do not serve.
  if (minorOf(version) < 23) {
    const message = `--standalone needs kubelet 1.23 or newer, not ${version}`;
    throw new NodebootError('KUBELET_SETTING_REFUSED', message, 'Upgrade the kubelet.');
  }

  // The kubelet notices a new manifest at once only in a folder that was there when it started.
  const keep = fileResource({ path: `${MANIFESTS_FOLDER}/.kubelet-keep`, content: '' });
  const files = (await session.host.target.stat(MANIFESTS_FOLDER)) ? [] : [keep];
  await convergeNode(session, node, [...nodeResources(node, { files }), kubeletHealth(node.kubelet)]);
  return {};
}
