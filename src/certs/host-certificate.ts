// When a certificate calls for action.
import { BACKDATED_MS, isNotYetValid } from '../pki/cluster-pki.ts';
import { expiryOf } from '../pki/inspect.ts';
import { formatSpan, formatTime } from '../support/duration.ts';
import { type HostCertificate, KUBELET_CLIENT } from './inventory.observe.ts';

const YEAR_MS = 365 * 86_400_000;

const endOf = ({ certificate }: HostCertificate): number => expiryOf(certificate).getTime();

/** From when it was issued, or else one that lives for minutes would be due at once. */
const lifeOf = (held: HostCertificate): number =>
  Math.max(0, endOf(held) - Date.parse(held.certificate.validFrom) - BACKDATED_MS);

// The kubelet rotates its own certificate by nine tenths of its life, and is left to that.
function whenLeft(held: HostCertificate, share: number): number {
  // One that this host signed while its clock was ahead is as useless as one that has expired.
  if (held.signer && isNotYetValid(held.certificate)) return Date.now();
  return endOf(held) - lifeOf(held) * (held.name === KUBELET_CLIENT ? Math.min(share, 1 / 20) : share);
}

export const dueAt = (held: HostCertificate): number => whenLeft(held, 1 / 3);

/** It may as well be renewed with one that is due, which spares a restart later. */
export const isPastHalf = (held: HostCertificate): boolean => whenLeft(held, 1 / 2) <= Date.now();

/** It can no longer wait for the control plane to be healthy. */
export const isUrgent = (held: HostCertificate): boolean => whenLeft(held, 1 / 12) <= Date.now();

/** From a year before a CA expires, or for one that lives less than three, from two thirds of its life. */
export function warningOfAuthority(ca: HostCertificate): { message: string; hint: string } | undefined {
  const end = formatTime(endOf(ca));
  const leftMs = endOf(ca) - Date.now();
  if (leftMs > Math.min(YEAR_MS, lifeOf(ca) / 3)) return undefined;
  return {
    message: `The CA ${ca.path} ${leftMs < 0 ? `has expired, at ${end}` : `expires in ${formatSpan(leftMs)}, at ${end}`}`,
    hint: 'All that it has signed stops working then, and nodeboot does not replace a CA. See "Manual Rotation of CA Certificates" in the Kubernetes docs.',
  };
}
