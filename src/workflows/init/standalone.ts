import { originOf } from '../../config/config.ts';
import { invalidConfig } from '../../config/problems.ts';
import { minorOf } from '../../kubelet/version.ts';
import type { Transaction } from '../../plan/transaction.ts';
import { dig } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { MANIFESTS_FOLDER } from '../../support/paths.ts';
import { prepareHost } from '../control-plane/host.ts';
import { servingFiles } from '../node/credentials.ts';
import { awaitSettled, changesOfStart, startKubelet } from '../node/start.ts';
import { requestNode } from '../node/survey.ts';
import type { Run } from '../run.ts';
import type { Invitation, Setting } from './cluster.ts';
import { examineHost } from './examine.ts';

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
export async function makeStandalone(run: Run, transaction: Transaction, setting: Setting): Promise<Invitation> {
  const { config, configureOnly, phases, runSpec } = setting;
  refuseClusterSettings(setting);
  const request = await requestNode(run, config, { role: 'standalone', configureOnly, phases });
  if (request.past.identity) {
    throw new NodebootError(
      'OTHER_IDENTITY',
      `This host is a node of ${request.past.identity.access.server}`,
      "Run 'nodeboot reset' first.",
    );
  }
  const settings = { kubeletConfig: STANDALONE_CONFIG, clusterConfig: {} };
  const node = await examineHost(run, request, setting, () => Promise.resolve(settings));
  const version = node.facts.kubeletVersion.value;
  // Older ones demand a way to authenticate callers even for an API that they do not serve.
  if (minorOf(version) < 23) {
    throw new NodebootError(
      'KUBELET_SETTING_REFUSED',
      `--standalone needs kubelet 1.23 or newer, not ${version}`,
      'Upgrade the kubelet.',
    );
  }
  if (!phases.runs('kubelet-start')) return {};

  // The kubelet notices a new manifest at once only in a folder that was there when it started.
  const keep = (await run.host.target.stat(MANIFESTS_FOLDER))
    ? []
    : [{ path: `${MANIFESTS_FOLDER}/.kubelet-keep`, content: '' }];
  const files = [...keep, ...(configureOnly ? [] : await servingFiles(run.host.target, node))];
  const kubelet = await prepareHost(run, transaction, request, node, { files });
  if (kubelet && runSpec.dryRun) await transaction.apply(changesOfStart(kubelet));
  else if (kubelet)
    await run.timed('kubelet', () =>
      startKubelet(run, transaction, kubelet, (_, waiting) => awaitSettled(run, node, waiting)),
    );
  return {};
}

const CLUSTER_SETTINGS = [
  ['ClusterConfiguration'],
  ['KubeProxyConfiguration'],
  ['InitConfiguration', 'bootstrapTokens'],
  ['InitConfiguration', 'certificateKey'],
  ['InitConfiguration', 'localAPIEndpoint'],
  ['InitConfiguration', 'nodeRegistration', 'taints'],
  ['NodebootConfiguration', 'uploadCerts'],
  ['NodebootConfiguration', 'tokenFile'],
] as const;

function refuseClusterSettings({ config, runSpec }: Setting): void {
  const given = CLUSTER_SETTINGS.filter((path) => dig(config.documents, ...path)).map(([kind, ...path]) =>
    originOf(config, kind, ...path),
  );
  if (runSpec.wait === 'ready') given.push(originOf(config, 'NodebootConfiguration', 'wait'));
  if (given.length === 0) return;
  throw invalidConfig(
    given.map((origin) => `${origin}: this is for a cluster, and a standalone kubelet has none`),
    'Take it out.',
  );
}
