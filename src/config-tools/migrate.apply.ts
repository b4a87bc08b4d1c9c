import type { Config } from '../config/config.ts';
import type { Documents } from '../config/kinds.ts';
import { formatDocuments, withHeaders } from '../config/print.ts';
import { type Context, type Result, recordChanges, runCommand } from '../engine/run.ts';
import { DEFAULT_ALGORITHM, withDefaults } from '../manifests/cluster.ts';
import { type Fields, mergeFields } from '../support/data.ts';
import { CA_CERTIFICATE } from '../support/paths.ts';

const NODE_DEFAULTS = {
  nodeRegistration: { imagePullPolicy: 'IfNotPresent' },
  timeouts: {
    controlPlaneComponentHealthCheck: '4m0s',
    discovery: '5m0s',
    etcdAPICall: '2m0s',
    kubeletHealthCheck: '4m0s',
    kubernetesAPICall: '1m0s',
    tlsBootstrap: '5m0s',
    upgradeManifests: '5m0s',
  },
};

/** Gives a config in the newest version of each kind, or writes it to `path`. It keeps its secrets and other kinds. */
export function migrate(config: Config, context: Context, path?: string): Promise<Result & { documents?: Fields[] }> {
  return runCommand(context, Infinity, async (run) => {
    const documents = withHeaders(inNewestVersion(config.documents));
    if (path === undefined) return { documents };
    const { files } = run.host;
    const content = formatDocuments(documents);
    const present = await files.read(path);
    if (content === present) return {};
    // It may be the old file itself, whose comments the new one lacks.
    if (present) {
      const copy = `${path}.${Date.now()}.bak`;
      await files.duplicate(path, copy);
      run.reporter.warn(`${path} is replaced. It is kept as ${copy}`, 'FILE_REPLACED');
    }
    await files.write(path, content, 0o600);
    recordChanges(run, [{ action: 'write', target: path }]);
    return {};
  });
}

/** The schemas have turned extra args into lists. Defaults are filled in, but nothing that is detected on a host. */
function inNewestVersion(documents: Documents): Documents {
  const { InitConfiguration: init, ClusterConfiguration: cluster, JoinConfiguration: join, ...others } = documents;
  const withNodeDefaults = (own: Fields, given: Fields = {}): Fields => [own, given].reduce(mergeFields, NODE_DEFAULTS);
  const ofInit = {
    localAPIEndpoint: { bindPort: 6443 },
    timeouts: { controlPlaneComponentHealthCheck: cluster?.apiServer?.timeoutForControlPlane },
  };
  const ofJoin = { caCertPath: CA_CERTIFICATE, timeouts: { discovery: join?.discovery?.timeout } };
  const kubernetesVersion = cluster?.kubernetesVersion;
  return {
    ...((init ?? cluster) && {
      InitConfiguration: withNodeDefaults(ofInit, init),
      ClusterConfiguration: {
        ...withDefaults({ encryptionAlgorithm: DEFAULT_ALGORITHM, ...cluster }, ''),
        kubernetesVersion,
      },
    }),
    ...(join && { JoinConfiguration: mergeFields(withNodeDefaults(ofJoin, join), { discovery: { timeout: null } }) }),
    ...others,
  };
}
