import type { Config } from '../config/config.ts';
import { discoverySpecOf, readTokenFile } from '../config/discovery-spec.ts';
import { commandMode } from '../config/mode.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { readExistingControlPlane } from '../control-plane/existing.observe.ts';
import { readUnfinished } from '../engine/journal.ts';
import { type Context, type Result, type Run, hostUntil, runCommand } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { withExplainingEngine } from '../health/explaining-engine.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { readRunningNode } from '../node/running-node.observe.ts';
import { unusable } from '../pki/cluster-pki.ts';
import { stockKeys } from '../pki/keys.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { readExistingNode } from '../state/existing-node.observe.ts';
import { formatTime, parseDuration } from '../support/duration.ts';
import { NodebootError } from '../support/errors.ts';
import { withDeadline } from '../support/waiting.ts';
import { requireSoundClock } from './clock.observe.ts';
import {
  type HostCertificate,
  KUBELET_CLIENT,
  dueAt,
  isPastHalf,
  isUrgent,
  warningOfAuthority,
} from './host-certificate.ts';
import { RENEWABLE, findCertificates } from './inventory.observe.ts';
import { algorithmOf, renewalOf, restartResources } from './renewal.render.ts';

export interface RenewOptions {
  /** Restart what uses the renewed certificates. */
  restart: boolean;
  kubeconfig?: string;
  /** With `ifDue`: how long to wait until this control plane is healthy and no other is restarting. By default, as long as for the renewal itself. */
  waitMs?: number;
}

export interface Renewal {
  renewed: string[];
  /** With `ifDue`: when the next of them is. */
  nextDueAt?: string;
}

const COMMAND = 'certs renew';

/** Gives the named certificates, or `all`, new keys and a new lifetime. Their names and usages stay as they are. */
export function renewCertificates(
  names: string[],
  config: Config,
  context: Context,
  options: RenewOptions,
): Promise<Result & Renewal> {
  const { ifDue } = config.documents.NodebootConfiguration?.renew ?? {};
  const { timeoutMs } = runSpecOf(config);
  return runCommand(context, Infinity, async (run): Promise<Renewal> => {
    const unknown = names.find((name) => name !== 'all' && !RENEWABLE.includes(name));
    if (unknown !== undefined) {
      const message = `nodeboot renews no certificate called ${JSON.stringify(unknown)}`;
      throw new NodebootError('USAGE', message, `Name all, or any of: ${RENEWABLE.join(', ')}.`);
    }
    const mode = commandMode(config, 'renew', {
      command: COMMAND,
      inputs: `${names.join(' ')} ${options.restart}`,
      isUpkeep: true,
    });
    const renewNow = (): Promise<string[]> =>
      withDeadline(run.signal, timeoutMs, (signal) =>
        withExplainingEngine({ ...run, host: hostUntil(run.host, signal), signal }, mode, (session) =>
          renew(session, names, config, options),
        ),
      );
    if (!ifDue) return { renewed: await renewNow() };

    const { chosen, isResumed } = await choose(run, names, config);
    const restartsPods = options.restart && chosen.some(({ usedBy }) => usedBy && usedBy !== 'kubelet');
    const gate = { ...options, mode, isResumed, waitMs: options.waitMs ?? timeoutMs };
    const renewWhenHealthy = async (): Promise<string[]> =>
      (await import('./defer-renewal.apply.ts')).whenHealthy(run, chosen, gate, renewNow);
    const renewed = chosen.length === 0 ? [] : await (restartsPods ? renewWhenHealthy() : renewNow());
    const { candidates } = await choose(run, names, config);
    return { renewed, nextDueAt: candidates.length > 0 ? formatTime(Math.min(...candidates.map(dueAt))) : undefined };
  });
}

async function renew(session: Session, names: string[], config: Config, options: RenewOptions): Promise<string[]> {
  const { chosen, certificatesDir } = await choose(session, names, config);
  // RSA keys take most of a renewal's time, so they are made while the cluster is asked.
  const slow = chosen.map(({ certificate }) => algorithmOf(certificate)).filter((name) => name === 'RSA-2048');
  stockKeys('RSA-2048', session.host.system.parallelism(), slow.length);
  const given = config.documents.ClusterConfiguration?.certificateValidityPeriod;
  const { cluster = withDefaults({}, '') } = await readExistingControlPlane(session, !given, options.kubeconfig);
  const validityMs = parseDuration(given ?? cluster.certificateValidityPeriod) ?? 0;
  const existing = await readExistingNode(session.host.target);
  const running = options.restart ? await readRunningNode(session, existing, certificatesDir) : undefined;
  const { tlsToken, tokenFile } = discoverySpecOf(config);
  const needsToken = chosen.some(({ name, signer }) => name === KUBELET_CLIENT && !signer);
  const token = tokenFile && needsToken ? await readTokenFile(tokenFile, session.host.files) : tlsToken;

  // With --no-restart it writes only files, for which the engine would not ask the cluster.
  if (chosen.some(({ signer }) => signer)) await requireSoundClock(session);
  const renewals = chosen.map((held) => renewalOf(held, existing, validityMs, token));
  const keepsOnFailure = config.documents.NodebootConfiguration?.renew?.ifDue && chosen.some(isUrgent);
  await session.converge([
    ...renewals,
    ...(running?.status.active ? restartResources(chosen, renewals, running, keepsOnFailure) : []),
  ]);
  return chosen.map(({ name }) => name);
}

interface Choice {
  /** All that the names stand for, and those of them to renew now. */
  candidates: HostCertificate[];
  chosen: HostCertificate[];
  certificatesDir: string;
  /** A renewal was killed, and this one finishes it. */
  isResumed: boolean;
}

async function choose(run: Run, names: string[], config: Config): Promise<Choice> {
  const { leaves, authorities, certificatesDir } = await findCertificates(config, run);
  for (const { message, hint } of authorities.flatMap((ca) => warningOfAuthority(ca) ?? []))
    run.reporter.warn(`${message}. ${hint}`, 'CERTIFICATE_EXPIRING');
  const journal = await readUnfinished(run.host.target, RESOURCE_KINDS);
  const isResumed = journal?.owner?.command === COMMAND;
  if (!config.documents.NodebootConfiguration?.renew?.ifDue) {
    const chosen = named(names, leaves, (message) => run.reporter.warn(message, 'CERTIFICATE_EXPIRING'));
    return { candidates: chosen, chosen, certificatesDir, isResumed };
  }
  const candidates = named(names, leaves, () => {}).filter(({ isReferenced }) => !isReferenced);
  const isBegun = ({ path }: HostCertificate): boolean =>
    isResumed && journal.entries.some(({ target }) => target === path);
  const isDue = candidates.some((held) => dueAt(held) <= Date.now() || isBegun(held));
  const chosen = isDue ? candidates.filter((held) => isPastHalf(held) || isBegun(held)) : [];
  return { candidates, chosen, certificatesDir, isResumed };
}

function named(names: string[], leaves: HostCertificate[], warn: (message: string) => void): HostCertificate[] {
  const foreign = 'is not from a CA whose key is on this host';
  for (const name of names.filter((given) => given !== 'all')) {
    const held = leaves.find((leaf) => leaf.name === name);
    const hint = "'nodeboot certs check-expiration' lists those that it has.";
    if (!held) throw unusable(`This host has no certificate ${name}`, hint);
    if (held.isExternal) throw unusable(`${held.path} ${foreign}`, 'Have its own CA renew it.');
  }
  return leaves.filter(({ name, path, isExternal }) => {
    if (!names.includes('all')) return names.includes(name);
    if (isExternal) warn(`${path} is not renewed: it ${foreign}.`);
    return !isExternal;
  });
}
