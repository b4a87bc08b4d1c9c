import type { Config } from '../config/config.ts';
import { plainMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { withDefaults } from '../control-plane/cluster.ts';
import { withEngine } from '../engine/session.ts';
import { readExistingControlPlane } from '../observe/existing-control-plane.ts';
import { readRunningNode } from '../observe/running-node.ts';
import { unusable } from '../pki/cluster-pki.ts';
import { renewalOf, restartResources } from '../render/renewal.ts';
import { RESOURCE_KINDS } from '../resources/kinds.ts';
import { type Context, type Result, type Run, runCommand } from '../run/run.ts';
import { type HostCertificate, RENEWABLE, findCertificates } from '../state/certificates.ts';
import { readExistingNode } from '../state/existing-node.ts';
import { parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';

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
  return runCommand(context, runSpecOf(config).timeoutMs, (run) => {
    const unknown = names.find((name) => name !== 'all' && !RENEWABLE.includes(name));
    if (unknown !== undefined) {
      const message = `nodeboot renews no certificate called ${JSON.stringify(unknown)}`;
      throw new NodebootError('USAGE', message, `Name all, or any of: ${RENEWABLE.join(', ')}.`);
    }
    const mode = plainMode('certs renew', [...names, String(options.restart)]);
    return withEngine(run, RESOURCE_KINDS, mode, async (session) => {
      const { leaves, certificatesDir } = await findCertificates(config, run);
      const chosen = choose(run, names, leaves);
      const given = config.documents.ClusterConfiguration?.certificateValidityPeriod;
      const { cluster = withDefaults({}, '') } = await readExistingControlPlane(run, !given, options.kubeconfig);
      const validityMs = parseDuration(given ?? cluster.certificateValidityPeriod) ?? 0;
      const existing = await readExistingNode(run.host.target);
      const running = options.restart ? await readRunningNode(run, existing, certificatesDir) : undefined;

      const renewals = chosen.map((held) => renewalOf(held, existing, validityMs));
      await session.converge([
        ...renewals,
        ...(running?.status.active ? restartResources(chosen, renewals, running) : []),
      ]);
      return { renewed: chosen.map(({ name }) => name) };
    });
  });
}

function choose({ reporter }: Run, names: string[], leaves: HostCertificate[]): HostCertificate[] {
  const foreign = 'is not from a CA whose key is on this host';
  for (const name of names.filter((given) => given !== 'all')) {
    const held = leaves.find((leaf) => leaf.name === name);
    const hint = "'nodeboot certs check-expiration' lists those that it has.";
    if (!held) throw unusable(`This host has no certificate ${name}`, hint);
    if (held.isExternal) throw unusable(`${held.path} ${foreign}`, 'Have its own CA renew it.');
  }
  return leaves.filter(({ name, path, isExternal }) => {
    if (!names.includes('all')) return names.includes(name);
    if (isExternal) reporter.warn(`${path} is not renewed: it ${foreign}.`);
    return !isExternal;
  });
}
