// A certificate on this host, and when it calls for action.
import type { X509Certificate } from 'node:crypto';
import type { Component } from '../manifests/static-pod.render.ts';
import { type AuthorityName, BACKDATED_MS, type Identity, isNotYetValid, startOf } from '../pki/cluster-pki.ts';
import { commonNameOf, expiryOf, subjectValues } from '../pki/inspect.ts';
import { formatSpan, formatTime } from '../support/duration.ts';

export interface HostCertificate {
  name: string;
  /** The file that holds it. */
  path: string;
  pem: string;
  certificate: X509Certificate;
  authority?: AuthorityName;
  /** The path of the CA that signed it, without the extension, if its key is here. */
  signer?: string;
  /** nodeboot cannot renew it here. */
  isExternal: boolean;
  usedBy?: Component | 'kubelet';
  /** A kubeconfig names its file, which is then somebody else's to renew. */
  isReferenced?: boolean;
}

export const KUBELET_CLIENT = 'kubelet-client';
export const KUBELET_SERVER = 'kubelet-server';

export const RENEW_BY_TOKEN = `Run 'nodeboot certs renew ${KUBELET_CLIENT} --token TOKEN' here, with a token from 'nodeboot token create' on a control plane.`;

const USAGES = { server: '1.3.6.1.5.5.7.3.1', client: '1.3.6.1.5.5.7.3.2' };

/** What a renewed certificate repeats of the old one. */
export const identityOf = (certificate: X509Certificate): Identity => ({
  commonName: commonNameOf(certificate) ?? '',
  organizations: subjectValues(certificate, 'O'),
  altNames: [...(certificate.subjectAltName ?? '').matchAll(/(?:^|, )(?:DNS|IP Address):([^,]+)/g)].map(
    ([, name]) => name!,
  ),
  usages: (['server', 'client'] as const).filter((usage) => certificate.keyUsage?.includes(USAGES[usage])),
});

export const YEAR_MS = 365 * 86_400_000;

const endOf = ({ certificate }: HostCertificate): number => expiryOf(certificate).getTime();

export const msLeft = (held: HostCertificate): number => endOf(held) - Date.now();

/** Counted without the backdating, or a certificate that lives for minutes would be due at once. */
const lifeOf = (held: HostCertificate): number => Math.max(0, endOf(held) - startOf(held.certificate) - BACKDATED_MS);

// The kubelet rotates its own certificate by nine tenths of its life, and is left to that.
function whenLeft(held: HostCertificate, share: number): number {
  // A certificate that this host signed while its clock was ahead is as useless as an expired one.
  if (held.signer && isNotYetValid(held.certificate)) return Date.now();
  return endOf(held) - lifeOf(held) * (held.name === KUBELET_CLIENT ? Math.min(share, 1 / 20) : share);
}

export const dueAt = (held: HostCertificate): number => whenLeft(held, 1 / 3);

/** Such a certificate is renewed along with any that is due, which spares a restart later. */
export const isPastHalf = (held: HostCertificate): boolean => whenLeft(held, 1 / 2) <= Date.now();

/** Such a certificate can no longer wait for the control plane to be healthy. */
export const isUrgent = (held: HostCertificate): boolean => whenLeft(held, 1 / 12) <= Date.now();

/** From a year before a CA expires, or for one that lives less than three, from two thirds of its life. */
export function warningOfAuthority(ca: HostCertificate): { message: string; hint: string } | undefined {
  const end = formatTime(endOf(ca));
  const leftMs = msLeft(ca);
  if (leftMs > Math.min(YEAR_MS, lifeOf(ca) / 3)) return undefined;
  return {
    message: `The CA ${ca.path} ${leftMs < 0 ? `has expired, at ${end}` : `expires in ${formatSpan(leftMs)}, at ${end}`}`,
    hint: "All that it has signed stops working then. Before that, run 'nodeboot rotate ca'.",
  };
}
