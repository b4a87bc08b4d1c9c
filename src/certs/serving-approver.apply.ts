import { type Context, type Run, runCommand } from '../engine/run.ts';
import { readSubject } from '../health/subject.observe.ts';
import { type Api, allowStatus, find } from '../kube/api.ts';
import {
  CONTROL_PLANE_ROLE,
  API_ENDPOINTS_PATH,
  type CertificateSigningRequest,
  type Endpoints,
  type Node,
  nodePath,
  serversOf,
} from '../kube/objects.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { readRequest } from '../pki/x509.ts';
import { adminClient } from '../state/admin.ts';
import { hostOf, inCidr, isAddress, sameAddress } from '../support/address.ts';
import { NodebootError, RetryableError, hasCode, messageOf } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { TimedOut, pauseAfter } from '../support/waiting.ts';
import { type ApprovalRules, SERVING_SIGNER, type NameLookup, findDenial } from './serving-requests.ts';

const REQUESTS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
// Each watch begins with the requests that are there, and with admin.conf as it is by then.
const WATCH_SECONDS = 300;
const PAUSE_MS = 5000;

/** Decides on the kubelets' requests as they come, by the rules that this node has stored, until it is interrupted. */
export async function approveServingCertificates(context: Context): Promise<object> {
  for (let lastCause = ''; ;) {
    const failure = await runCommand(context, (WATCH_SECONDS + 30) * 1000, watchRequests).then(
      () => undefined,
      (error: unknown) => error,
    );
    if (hasCode(failure, 'INTERRUPTED')) return {};
    if (failure && (!(failure instanceof NodebootError) || failure.code === 'CONFIG_INVALID')) throw failure as Error;
    const cause = failure && !(failure instanceof TimedOut) ? messageOf(failure) : '';
    if (cause && cause !== lastCause)
      context.reporter.warn(`No serving certificate is approved for now: ${cause}`, 'RETRYING');
    lastCause = cause;
    await pauseAfter(failure, PAUSE_MS, context.signal).catch(() => {});
    if (context.signal?.aborted) return {};
  }
}

async function watchRequests(run: Run): Promise<void> {
  const subject = await readSubject(run.host.target);
  const rules = subject.state?.inputs.NodebootConfiguration?.daemon?.approveServingCertificates;
  if (!rules)
    throw new NodebootError(
      'CONFIG_INVALID',
      'This node has no rules to approve by',
      'Set daemon.approveServingCertificates.',
    );
  const api = await adminClient(run);
  const [served] = parseCertificates((await run.host.target.read(`${subject.certificatesDir}/apiserver.crt`)) ?? '');
  if (!served) throw new RetryableError('PKI_UNUSABLE', "The API server's certificate is missing", '');

  const lookup: NameLookup = {
    // Debian resolves a host's own name to 127.0.1.1.
    resolve: async (name) =>
      name === subject.nodeName ? ownAddresses(run, rules) : await run.host.system.resolve(name),
    async isReserved(name, nodeName) {
      const servers = serversOf(await find<Endpoints>(api, API_ENDPOINTS_PATH, run.signal)).map(hostOf);
      const isServer = servers.some((address) => sameAddress(address, name));
      if (!isServer && !(isAddress(name) ? served.checkIP(name) : served.checkHost(name))) return false;
      // No node can give itself this label.
      const node = await find<Node>(api, nodePath(nodeName), run.signal);
      return node?.metadata?.labels?.[CONTROL_PLANE_ROLE] === undefined || !(isServer || name === nodeName);
    },
  };
  const selector = encodeURIComponent(`spec.signerName=${SERVING_SIGNER}`);
  const path = `${REQUESTS}?watch=true&timeoutSeconds=${WATCH_SECONDS}&fieldSelector=${selector}`;
  for await (const { type, object } of api.watch<CertificateSigningRequest>(path, run.signal)) {
    const isOpen =
      type !== 'DELETED' && object.spec?.signerName === SERVING_SIGNER && !object.status?.conditions?.length;
    if (isOpen) await decide(run, api, object, rules, lookup);
  }
}

const ownAddresses = ({ host }: Run, { ipPrefixes = [] }: ApprovalRules): string[] =>
  host.system
    .addresses()
    .flatMap(({ address }) => (ipPrefixes.some((prefix) => inCidr(address, prefix)) ? address : []));

async function decide(
  { reporter, signal }: Run,
  api: Api,
  csr: CertificateSigningRequest,
  rules: ApprovalRules,
  lookup: NameLookup,
): Promise<void> {
  const name = csr.metadata?.name ?? '';
  const what = excerpt(`${name} of ${csr.spec?.username}`);
  let denial: string | undefined;
  try {
    const request = await readRequest(Buffer.from(csr.spec?.request ?? '', 'base64').toString());
    denial = await findDenial(csr, request, rules, lookup);
  } catch (error) {
    if (error instanceof NodebootError) throw error;
    return reporter.warn(`The request ${what} is left for later: ${excerpt(messageOf(error))}`, 'RETRYING');
  }
  const condition = denial
    ? { type: 'Denied', reason: 'NodebootDenied', message: `Denied by nodeboot: ${denial}` }
    : { type: 'Approved', reason: 'NodebootApproved', message: "Approved by nodeboot, by this control plane's rules" };
  // With its resourceVersion, the decision holds only for the request that was read. Another control plane may be first.
  const body = { ...csr, status: { conditions: [{ ...condition, status: 'True' }] } };
  const path = `${REQUESTS}/${encodeURIComponent(name)}/approval`;
  if (!(await api.call<object>('PUT', path, { body, signal }).catch(allowStatus(404, 409)))) return;
  reporter.step(denial ? `Denied the request ${what}: ${denial}` : `Approved the request ${what}`);
}
