import { dirname, resolve } from 'node:path';
import type { Config } from '../config/config.ts';
import { localPathOf } from '../config/local-path.ts';
import { commandMode } from '../config/mode.ts';
import { requireArgument } from '../config/options.ts';
import { type Action, perform } from '../engine/actions.ts';
import { type Context, type Result, type Run, runCommand } from '../engine/run.ts';
import { type Cluster, DEFAULT_ALGORITHM, withDefaults } from '../manifests/cluster.ts';
import { AUTHORITIES, issue, publicKeyOf } from '../pki/cluster-pki.ts';
import { pinsOf } from '../pki/inspect.ts';
import { generateKey } from '../pki/keys.ts';
import { parseDuration } from '../support/duration.ts';
import { readAuthority } from './credential.ts';

export interface CasResult extends Result {
  /** For --discovery-token-ca-cert-hash. A dry run has none for a CA that is yet to be made. */
  caCertHash?: string;
}

/**
 * Makes a cluster's CAs in a folder, before any of its hosts exists. A CA that is there is never replaced. It has no
 * journal, so that it needs no root: each file is whole, and a second run makes the rest.
 */
export function makeCas(config: Config, context: Context): Promise<CasResult> {
  return runCommand(context, Infinity, async (run) => {
    const given = requireArgument(config.documents.NodebootConfiguration?.ca?.out, 'folder', 'certs ca --out pki');
    const out = localPathOf(config, given, 'ca', 'out');
    const cluster = withDefaults(config.documents.ClusterConfiguration ?? {}, '');
    const wanted = Object.entries(AUTHORITIES).filter(([name]) => cluster.etcd.local ?? name !== 'etcd-ca');
    const planning = wanted.map(([, { file, commonName }]) => plan(run, resolve(out, file), commonName, cluster));
    await perform(run, commandMode(config, 'ca'), (await Promise.all(planning)).flat());
    return { caCertHash: pinsOf((await run.host.files.read(resolve(out, 'ca.crt'))) ?? '')[0] };
  });
}

async function plan({ host: { files } }: Run, stem: string, commonName: string, cluster: Cluster): Promise<Action[]> {
  const present = await readAuthority(stem, files);
  if (present.certificate !== undefined) return [];
  if (present.key !== undefined) publicKeyOf(present.key, `${stem}.key`);
  const key = present.key ?? (await generateKey(cluster.encryptionAlgorithm ?? DEFAULT_ALGORITHM));
  const validityMs = parseDuration(cluster.caCertificateValidityPeriod) ?? 0;
  const certificate = await issue({ commonName, altNames: [commonName], usages: [], isCa: true }, key, validityMs);
  const writing = (target: string, content: string, mode: number): Action => ({
    action: 'write',
    target,
    perform: () => files.makeFolder(dirname(target), 0o700).then(() => files.write(target, content, mode)),
  });
  // The key comes first, so that a run which is cut off leaves no CA that looks external.
  return [...(present.key ? [] : [writing(`${stem}.key`, key, 0o600)]), writing(`${stem}.crt`, certificate, 0o644)];
}
