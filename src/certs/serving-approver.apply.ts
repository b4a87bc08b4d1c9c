import { isDeepStrictEqual } from 'node:util';
import { keepWatching } from '../cluster/keep-watching.ts';
import type { Context, Run } from '../engine/run.ts';
import { readSubject } from '../health/subject.observe.ts';
import type { Api } from '../kube/api.ts';
import { listAll } from '../kube/follow.ts';
import {
  type CertificateSigningRequest,
  NODES_PATH,
  type Node,
  SERVING_CSRS_PATH,
  SERVING_SIGNER,
} from '../kube/objects.ts';
import { parseCertificates } from '../pki/inspect.ts';
import { readRequest } from '../pki/x509.ts';
import { adminClient } from '../state/admin.ts';
import { inCidr } from '../support/address.ts';
import { NodebootError, RetryableError, messageOf } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { sleep, withAbort } from '../support/waiting.ts';
import { decide, describeRequest } from './decision.apply.ts';
import { type Claims, type ControlPlanes, judgeClaim, readControlPlanes } from './reserved-names.observe.ts';
import { type ApprovalRules, type NameLookup, findDenial } from './serving-requests.ts';

// Each watch begins with the requests that are there, and with admin.conf as it is by then.
const WATCH_SECONDS = 300;
const ROUND_MS = (WATCH_SECONDS + 30) * 1000;
const PAUSE_MS = 5000;
const RECONSIDER_MS = 1000;
// After this a kubelet gives its request up, and makes another.
const KUBELET_WAITS_MS = 15 * 60_000;

/** Without rules, a node may have the names and addresses of its own Node. */
type FindRules = (api: Api, signal: AbortSignal) => Promise<ApprovalRules | undefined>;

/** Decides on the kubelets' requests as they come, by default by the rules that this node has stored, until it is interrupted. */
export async function approveServingCertificates(context: Context, findRules?: FindRules): Promise<object> {
  // The requests that have waited, by their uid.
  const held = new Set<string | undefined>();
  const watching = { consequence: 'No serving certificate is approved', roundMs: ROUND_MS, pauseMs: PAUSE_MS };
  await keepWatching(context, watching, (run) => watchRequests(run, held, findRules));
  return {};
}

async function watchRequests(run: Run, held: Set<string | undefined>, findRules?: FindRules): Promise<void> {
  const subject = await readSubject(run.host.target);
  const stored = subject.state?.inputs.NodebootConfiguration?.daemon?.approveServingCertificates;
  if (!stored && !findRules)
    throw new NodebootError(
      'CONFIG_INVALID',
      'This node has no rules to approve by',
      'Set daemon.approveServingCertificates.',
    );
  const api = await adminClient(run);
  const [served] = parseCertificates((await run.host.target.read(`${subject.certificatesDir}/apiserver.crt`)) ?? '');
  if (!served) throw new RetryableError('PKI_UNUSABLE', "The API server's certificate is missing", '');

  const waiting = new Map<string | undefined, CertificateSigningRequest>();
  const consider = async (csr: CertificateSigningRequest, planes: ControlPlanes): Promise<void> => {
    const { uid } = csr.metadata ?? {};
    const rules = stored ?? (await findRules?.(api, run.signal));
    // Debian resolves a host's own name to 127.0.1.1.
    const resolve = async (name: string): Promise<string[]> =>
      name === subject.nodeName ? ownAddresses(run, rules) : await run.host.system.resolve(name);
    const nodes = async (): Promise<Node[]> => (await listAll<Node>(api, NODES_PATH, keepAddresses, run.signal)).items;
    const verdict = await judge(run, csr, { rules, resolve, nodes, served, planes, hasWaited: held.has(uid) });
    if (!verdict?.waitsFor) {
      waiting.delete(uid);
      if (verdict) await decide(run, api, csr, verdict).then(() => held.delete(uid));
      return;
    }
    if (!held.has(uid)) run.reporter.step(`The request ${describeRequest(csr)} waits for ${verdict.waitsFor}`);
    held.add(uid);
    waiting.set(uid, csr);
  };

  async function watch(signal: AbortSignal): Promise<void> {
    const path = `${SERVING_CSRS_PATH}&watch=true&timeoutSeconds=${WATCH_SECONDS}`;
    for await (const { type, object } of api.watch<CertificateSigningRequest>(path, signal)) {
      const isOpen =
        type !== 'DELETED' && object.spec?.signerName === SERVING_SIGNER && !object.status?.conditions?.length;
      if (isOpen) await consider(object, await readControlPlanes(api, signal));
      else for (const requests of [waiting, held]) requests.delete(object.metadata?.uid);
    }
  }
  async function reconsider(signal: AbortSignal): Promise<never> {
    for (let last: ControlPlanes | undefined; ; await sleep(RECONSIDER_MS, signal)) {
      const planes = waiting.size > 0 ? await readControlPlanes(api, signal) : undefined;
      if (planes && !isDeepStrictEqual(planes, last))
        for (const csr of [...waiting.values()]) await consider(csr, planes);
      last = planes;
    }
  }
  await withAbort(run.signal, (signal) => Promise.race([watch(signal), reconsider(signal)]));
}

/** A Node's list of images is most of its size. */
const keepAddresses = (node: Node): boolean => !!Object.assign(node.status ?? {}, { images: undefined });

const ownAddresses = ({ host }: Run, { ipPrefixes = [] }: ApprovalRules = {}): string[] =>
  host.system
    .addresses()
    .flatMap(({ address }) => (ipPrefixes.some((prefix) => inCidr(address, prefix)) ? address : []));

interface Evidence extends Claims, Pick<NameLookup, 'resolve' | 'nodes'> {
  rules: ApprovalRules | undefined;
}

/** A verdict with neither field approves. Undefined if the request cannot be judged now. */
async function judge(
  { reporter }: Run,
  csr: CertificateSigningRequest,
  { rules, resolve, nodes, ...claims }: Evidence,
): Promise<{ denial?: string; waitsFor?: string } | undefined> {
  const mayWait = Date.now() - Date.parse(csr.metadata?.creationTimestamp ?? '') < KUBELET_WAITS_MS;
  let waitsFor: string | undefined;
  const isReserved = (name: string, nodeName: string): Promise<boolean> => {
    const claim = judgeClaim(name, nodeName, claims);
    if (claim === 'unproven') waitsFor = `${nodeName} to be a control plane that has ${name}`;
    return Promise.resolve(claim === 'foreign' || (claim === 'unproven' && !mayWait));
  };
  try {
    const request = await readRequest(Buffer.from(csr.spec?.request ?? '', 'base64').toString());
    const denial = await findDenial(csr, request, rules, { resolve, nodes, isReserved });
    return denial ? { denial } : { waitsFor };
  } catch (error) {
    if (error instanceof NodebootError) throw error;
    return void reporter.warn(
      `The request ${describeRequest(csr)} is left for later: ${excerpt(messageOf(error))}`,
      'RETRYING',
    );
  }
}
