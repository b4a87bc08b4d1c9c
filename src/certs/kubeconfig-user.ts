import type { Config } from '../config/config.ts';
import { configuredControlPlane } from '../control-plane/configured.observe.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { DEFAULT_ALGORITHM, sharedServer, withDefaults } from '../manifests/cluster.ts';
import { withoutLocalBalancer } from '../manifests/local-balancer.ts';
import { embedded, issue, unusable } from '../pki/cluster-pki.ts';
import { generateKey } from '../pki/keys.ts';
import { entryNames, renderKubeconfig } from '../pki/kubeconfig.ts';
import { parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { requireSoundClock } from './clock.observe.ts';
import { readAuthority } from './credential.ts';
import { YEAR_MS } from './host-certificate.ts';

export interface UserOptions {
  clientName: string;
  /** The user's groups. */
  org?: string[];
  /** In place of a certificate. */
  token?: string;
  validityPeriod?: string;
}

/** A kubeconfig for one more user of the cluster whose CA is on this host. */
export function userKubeconfig(
  config: Config,
  context: Context,
  options: UserOptions,
): Promise<Result & { kubeconfig: string }> {
  return runCommand(context, Infinity, async (run) => {
    const { clientName: user, org: organizations, token } = options;
    const cluster = withDefaults(config.documents.ClusterConfiguration ?? {}, '');
    const { clusterName, certificatesDir, encryptionAlgorithm = DEFAULT_ALGORITHM } = cluster;
    const validityMs = parseDuration(options.validityPeriod ?? cluster.certificateValidityPeriod);
    if (!user.trim()) throw new NodebootError('USAGE', '--client-name is empty', 'Name the user.');
    if (!validityMs)
      throw new NodebootError('USAGE', '--validity-period is no duration above zero', 'Write it as 24h.');

    const path = `${certificatesDir}/ca`;
    const { files } = run.host;
    const ca = await files.read(`${path}.crt`);
    const hint = 'Run this on a control plane, and name its certificatesDir in --config.';
    if (!ca) throw unusable(`${path}.crt does not exist`, hint);
    // The user has no balancer.
    const server = sharedServer(await configuredControlPlane(run, config, withoutLocalBalancer(cluster)));
    const names = entryNames(clusterName, user);
    if (token) return { kubeconfig: renderKubeconfig({ server, ca }, names, { token }) };

    const caKey = (await readAuthority(path, files)).key;
    if (!caKey) throw unusable(`Without ${path}.key, nodeboot cannot sign`, 'Ask that CA, or give a --token.');
    await requireSoundClock(run, ca);
    if (validityMs > YEAR_MS)
      run.reporter.warn('The certificate lasts more than a year, and cannot be revoked.', 'INSECURE');
    const key = await generateKey(encryptionAlgorithm);
    const subject = { commonName: user, organizations, usages: ['client' as const] };
    const certificate = await issue(subject, key, validityMs, { certificate: ca, key: caKey });
    return { kubeconfig: renderKubeconfig({ server, ca }, names, embedded({ certificate, key })) };
  });
}
