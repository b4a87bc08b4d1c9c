import { type Api, allowStatus } from '../kube/api.ts';
import { CSRS_PATH, type CertificateSigningRequest } from '../kube/objects.ts';
import { excerpt } from '../support/text.ts';
import type { Waiting } from '../support/waiting.ts';

export interface Decision {
  /** Why the request is denied. Without it, the request is approved. */
  denial?: string;
  /** The denial's reason for programs. */
  reason?: string;
}

/** Approves or denies a request, unless it has changed since it was read. Another control plane may be first. */
export async function decide(
  { reporter, signal }: Waiting,
  api: Api,
  csr: CertificateSigningRequest,
  { denial, reason = 'NodebootDenied' }: Decision,
): Promise<void> {
  const what = describeRequest(csr);
  const condition = denial
    ? { type: 'Denied', reason, message: `Denied by nodeboot: ${denial}` }
    : { type: 'Approved', reason: 'NodebootApproved', message: "Approved by nodeboot, by this control plane's rules" };
  const body = { ...csr, status: { conditions: [{ ...condition, status: 'True' }] } };
  const path = `${CSRS_PATH}/${encodeURIComponent(csr.metadata?.name ?? '')}/approval`;
  if (!(await api.call<object>('PUT', path, { body, signal }).catch(allowStatus(404, 409)))) return;
  reporter.step(denial ? `Denied the request ${what}: ${denial}` : `Approved the request ${what}`);
}

export const describeRequest = ({ metadata, spec }: CertificateSigningRequest): string =>
  excerpt(`${metadata?.name} of ${spec?.username}`);
