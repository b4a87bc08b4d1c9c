import type { Config } from '../config/config.ts';
import { type Context, type Result, runCommand } from '../engine/run.ts';
import { lifetimeOf } from '../pki/inspect.ts';
import { type HostCertificate, warningOfAuthority } from './host-certificate.ts';
import { findCertificates } from './inventory.observe.ts';

export interface Lifetime {
  name: string;
  path: string;
  expiresAt: string;
  daysLeft: number;
  authority?: string;
  externallyManaged: boolean;
}

type Lifetimes = Record<'certificates' | 'authorities', Lifetime[]>;

export function checkExpiration(config: Config, context: Context): Promise<Result & Lifetimes> {
  return runCommand(context, Infinity, async (run) => {
    const { leaves, authorities } = await findCertificates(config, run);
    for (const { message, hint } of authorities.flatMap((ca) => warningOfAuthority(ca) ?? []))
      run.reporter.warn(`${message}. ${hint}`, 'CERTIFICATE_EXPIRING');
    return { certificates: leaves.map(describe), authorities: authorities.map(describe) };
  });
}

const describe = ({ name, path, certificate, authority, isExternal }: HostCertificate): Lifetime => ({
  name,
  path,
  ...lifetimeOf(certificate),
  authority,
  externallyManaged: isExternal,
});
