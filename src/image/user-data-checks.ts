// What would go wrong on a machine that nobody watches, today or in a month.
import { gzipSync } from 'node:zlib';
import { type Config, originOf } from '../config/config.ts';
import { namesControlPlane } from '../config/mode.ts';
import { nodeDocumentOf } from '../config/node-spec.ts';
import { invalidConfig } from '../config/problems.ts';
import { addressesInConfig } from '../control-plane/cluster-settings.render.ts';
import { endOfInit } from '../daemon/init-within.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { mountedPathsOf } from '../manifests/mounts.ts';
import { isClusterCredential } from '../manifests/pki-plan.ts';
import { parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { isWithin } from '../support/paths.ts';
import type { Reporter } from '../support/reporter.ts';
import { isInImage } from './carried.observe.ts';

const HINT = 'Send it along with --file LOCAL:REMOTE. If the image has it, say so with --in-image PATH.';

// Every distribution has these.
const OF_ANY_HOST = [
  '/etc/ssl/certs',
  '/etc/localtime',
  '/etc/hosts',
  '/etc/resolv.conf',
  '/var/log',
  '/run',
  '/var/run',
];

/** `written` are the paths of the files that the user-data writes. */
export function requireMountedFiles(config: Config, written: string[], reporter: Reporter): void {
  const isControlPlane = config.command === 'init' || namesControlPlane(config);
  const cluster = withDefaults((isControlPlane && config.documents.ClusterConfiguration) || {}, '');
  const { certificatesDir, etcd } = cluster;
  const isLacking = (path: string): boolean =>
    ![...written, certificatesDir].some((file) => isWithin(file, path)) &&
    !isClusterCredential(path, certificatesDir) &&
    !OF_ANY_HOST.includes(path) &&
    !isInImage(config, path);
  const problems = (['apiServer', 'controllerManager', 'scheduler'] as const).flatMap((name) =>
    mountedPathsOf(cluster[name], certificatesDir).flatMap(({ path, namedBy, isRequired }) => {
      const origin = originOf(config, 'ClusterConfiguration', name);
      return isRequired && isLacking(path) ? `${origin}: the machine will lack ${path}, which ${namedBy} names` : [];
    }),
  );
  if (problems.length > 0) throw invalidConfig(problems, HINT);

  // A control plane that joins gets etcd's files from the cluster.
  const { caFile, certFile, keyFile } = (config.command === 'init' && etcd.external) || {};
  const registries = Object.values(config.documents.NodebootConfiguration?.registries ?? {});
  const ofRegistries = registries.flatMap((entry) => [entry.caFile, entry.passwordFile]);
  for (const path of [nodeDocumentOf(config).patches?.directory, caFile, certFile, keyFile, ...ofRegistries])
    if (path && isLacking(path)) reporter.warn(`The machine needs ${path}. ${HINT}`, 'ASSUMED');
}

/** For the user-data of an init whose token is known beforehand, and so stands in the other machines' too. */
export function checkLifetimes(config: Config, hasToken: boolean, ca: string | undefined, reporter: Reporter): void {
  const { documents } = config;
  const { daemon, uploadCerts, localBalancer, hardened } = documents.NodebootConfiguration ?? {};
  const { bootstrapTokens: [first] = [], certificateKey } = documents.InitConfiguration ?? {};
  const lasts = parseDuration(first?.ttl ?? '') === 0;
  if (lasts && !daemon?.approveJoins && !hardened)
    reporter.warn('A token that lasts can get the certificate of any node. Set daemon.approveJoins.', 'INSECURE');
  if (hasToken && ca && !first?.ttl && !first?.expires)
    reporter.warn(
      'The token ends after 24 hours, and no machine can join with it after that. For user-data that lasts, give --token-ttl 0 and set daemon.approveJoins.',
      'ASSUMED',
    );
  const isLasting = ca && hasToken && certificateKey;
  const mayRejoin = isLasting && addressesInConfig(config).length > 0;
  if (isLasting && localBalancer && !mayRejoin)
    throw new NodebootError(
      'USAGE',
      'A machine that replaces the first control plane would not find its cluster, and would make a second one with the same CA',
      'Name the addresses of all control planes with --api-servers A,B,C.',
    );
  if (mayRejoin && endOfInit(documents, ca) < Date.now())
    reporter.warn(
      'The CA is older than --init-within, so this machine joins its cluster and makes none. For a new cluster, make new CAs.',
      'ASSUMED',
    );
  if (uploadCerts && !certificateKey)
    reporter.warn(
      "Nobody will see the random certificate key. Give --certificate-key, from 'nodeboot certs certificate-key'.",
      'INPUT_UNUSED',
    );
}

const LIMITS_KIB = { AWS: 16, Hetzner: 32, OpenStack: 48, 'Azure and DigitalOcean': 64, Google: 256 };

export function warnOfSize(text: string, reporter: Reporter): void {
  const bytes = Buffer.byteLength(text);
  const over = Object.entries(LIMITS_KIB).flatMap(([cloud, kib]) =>
    bytes > kib * 1024 ? `${cloud} (${kib} KiB)` : [],
  );
  if (over.length === 0) return;
  const inKib = (size: number): string => `${Math.ceil(size / 1024)} KiB`;
  reporter.warn(
    `The user-data has ${inKib(bytes)}, which is over the usual limit of ${over.join(', ')}. cloud-init also takes it from gzip, at ${inKib(gzipSync(text).length)}. Or put large files into the image, and name them with --in-image.`,
    'TOO_LARGE',
  );
}
