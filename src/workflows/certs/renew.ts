import { createNodeKey, requestCertificate } from '../../cluster/csr.ts';
import { NEW_TOKEN } from '../../cluster/discovery.ts';
import type { Config } from '../../config/config.ts';
import { runSpecOf } from '../../config/run-spec.ts';
import { withDefaults } from '../../control-plane/cluster.ts';
import { hasExpired, issue, pairFiles, unusable } from '../../pki/cluster-pki.ts';
import { parseCertificates } from '../../pki/inspect.ts';
import { generateKey } from '../../pki/keys.ts';
import { algorithmOf, identityOf, replaceEmbedded } from '../../pki/renew.ts';
import type { KeyPair } from '../../pki/x509.ts';
import type { DesiredFile } from '../../plan/changes.ts';
import { diffFiles } from '../../plan/diff.ts';
import { parseDuration } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { KUBELET_KUBECONFIG } from '../../support/paths.ts';
import { changeHost } from '../change-host.ts';
import { asDesired } from '../control-plane/files.ts';
import { findPresent } from '../control-plane/present.ts';
import { credentialFiles } from '../node/credentials.ts';
import { isUsable, readIdentity } from '../node/identity.ts';
import { type Context, type Result, type Run, runWorkflow } from '../run.ts';
import { type Held, KUBELET_CLIENT, RENEWABLE, takeInventory } from './inventory.ts';
import { restartUsers } from './restart.ts';

export interface RenewOptions {
  /** Restart what uses the renewed certificates. */
  restart: boolean;
  kubeconfig?: string;
}

/** Gives the named certificates, or `all`, new keys and a new lifetime. Their names and usages stay as they are. */
export function renewCertificates(
  names: string[],
  config: Config,
  context: Context,
  options: RenewOptions,
): Promise<Result & { renewed: string[] }> {
  return runWorkflow(context, runSpecOf(config).timeoutMs, (run) => {
    const unknown = names.find((name) => name !== 'all' && !RENEWABLE.includes(name));
    if (unknown !== undefined) {
      throw new NodebootError(
        'USAGE',
        `nodeboot renews no certificate called ${JSON.stringify(unknown)}`,
        `Name all, or any of: ${RENEWABLE.join(', ')}.`,
      );
    }
    return changeHost(run, { dryRun: false }, async (transaction) => {
      const inventory = await takeInventory(config, run);
      const chosen = choose(run, names, inventory.leaves);
      const given = config.documents.ClusterConfiguration ?? {};
      const { cluster } = await findPresent(run, !given.certificateValidityPeriod, options.kubeconfig);
      const validityMs = parseDuration(withDefaults({ ...cluster, ...given }, '').certificateValidityPeriod) ?? 0;

      const files = await run.timed('keys', () => Promise.all(chosen.map((held) => renew(run, held, validityMs))));
      await transaction.apply(await diffFiles(run.host.target, files.flat()));
      // With every certificate expired, a control plane is not healthy until the others are renewed too.
      await transaction.commit();
      const users = [...new Set(chosen.flatMap(({ usedBy }) => usedBy ?? []))];
      if (options.restart) await restartUsers(run, users, inventory.certificatesDir);
      else if (users.length > 0)
        run.reporter.warn(`These use their old certificates until they are restarted: ${users.join(', ')}.`);
      return { renewed: chosen.map(({ name }) => name) };
    });
  });
}

function choose({ reporter }: Run, names: string[], leaves: Held[]): Held[] {
  for (const name of names.filter((given) => given !== 'all')) {
    const held = leaves.find((leaf) => leaf.name === name);
    if (!held)
      throw unusable(
        `This host has no certificate ${name}`,
        "'nodeboot certs check-expiration' lists those that it has.",
      );
    if (held.isExternal)
      throw unusable(`${held.path} is not from a CA whose key is on this host`, 'Have its own CA renew it.');
  }
  return leaves.filter(({ name, path, isExternal }) => {
    if (!names.includes('all')) return names.includes(name);
    if (isExternal) reporter.warn(`${path} is not renewed: it is not from a CA whose key is on this host.`);
    return !isExternal;
  });
}

async function renew(run: Run, held: Held, validityMs: number): Promise<DesiredFile[]> {
  const { name, path, pem, issuer } = held;
  if (name === KUBELET_CLIENT) return renewNode(run, held, validityMs);
  const pair = await reissue(held, issuer, validityMs);
  if (path.endsWith('.crt')) return pairFiles(name, path.replace(/\.crt$/, ''), pair).map(asDesired);
  const content = replaceEmbedded((await run.host.target.read(path)) ?? '', pem, pair);
  if (content) return [{ path, content, secret: true }];
  throw unusable(`${path} names its certificate's file, and does not embed it`, 'Renew the others by name.');
}

/** Without an issuer, it signs itself. */
async function reissue(
  { certificate, authority }: Held,
  issuer: KeyPair | undefined,
  validityMs: number,
): Promise<KeyPair> {
  if (
    parseCertificates(issuer?.certificate ?? '')
      .slice(0, 1)
      .some(hasExpired)
  ) {
    throw unusable(
      `The CA ${authority} has expired`,
      "Replace it as Kubernetes' guide to rotating CA certificates says.",
    );
  }
  const key = await generateKey(algorithmOf(certificate));
  return { key, certificate: await issue(identityOf(certificate), key, validityMs, issuer) };
}

/** A node may ask the cluster for its next certificate, as its kubelet would when the time came. */
async function renewNode(run: Run, held: Held, validityMs: number): Promise<DesiredFile[]> {
  const identity = await readIdentity(run.host.target, undefined);
  const request = async (): Promise<KeyPair> => {
    if (!isUsable(identity)) {
      throw new NodebootError(
        'CREDENTIALS_INVALID',
        "This node's certificate has expired, so it cannot ask for another",
        `A join with a fresh token repairs it. ${NEW_TOKEN}`,
      );
    }
    const [api, nodeKey] = [run.connect(identity.access), await createNodeKey(identity.nodeName)];
    return { key: nodeKey.key, certificate: await requestCertificate(api, nodeKey, run).finally(() => api.close()) };
  };
  const { certificate, key } = await (held.issuer ? reissue(held, held.issuer, validityMs) : request());
  const pointsThere = !(await run.host.target.read(KUBELET_KUBECONFIG))?.includes('client-certificate-data');
  return credentialFiles(identity!.access, certificate, key).filter(
    ({ path }) => path !== KUBELET_KUBECONFIG || !pointsThere,
  );
}
