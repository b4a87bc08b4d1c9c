import { matchesKey, parseCertificates } from '../pki/inspect.ts';
import type { NodeKey } from '../pki/keys.ts';
import { toBase64 } from '../support/data.ts';
import { NodebootError, RetryableError } from '../support/errors.ts';
import { excerpt } from '../support/text.ts';
import { type Waiting, inBackground, retry, sleep, timedOut, withAbort } from '../support/waiting.ts';
import { type Api, badReply, hasStatus } from './api.ts';
import { asBootstrapper } from './discovery.observe.ts';
import { CLIENT_SIGNER, type CertificateSigningRequest, NAME_IN_USE, watchPath } from './objects.ts';

/** Submits the request and waits for the node's certificate. */
export async function requestCertificate(
  api: Api,
  { key, csr }: NodeKey,
  waiting: Waiting,
  signer = CLIENT_SIGNER,
): Promise<string> {
  const submitted = await retry(waiting, () => asBootstrapper(submit(api, csr, signer, waiting.signal)));
  const pending = new RetryableError(
    'CSR_PENDING',
    `The certificate request ${submitted.name} is not approved and signed yet; to approve it: kubectl certificate approve ${submitted.name}`,
    "If it is approved, check that kube-controller-manager is running and has the CA key. If not, see 'nodeboot status' on a control plane. Each run makes a new request.",
  );
  const certificate = await withAbort(waiting.signal, async (signal) => {
    void inBackground(sleep(1000, signal).then(() => waiting.reporter.step(`Waiting: ${pending.message}`)));
    // The request is to blame at the deadline only if the server was letting it be watched.
    let obstacle: RetryableError | undefined;
    const watch = (): Promise<string> => {
      obstacle = undefined;
      return asBootstrapper(awaitCertificate(api, submitted, signal)).catch((error: unknown) => {
        if (error instanceof RetryableError) obstacle = error;
        throw error;
      });
    };
    try {
      return await retry({ ...waiting, signal }, watch);
    } catch (error) {
      throw timedOut(signal) ? (obstacle ?? pending) : error;
    }
  });
  const [leaf] = parseCertificates(certificate);
  if (!leaf || !matchesKey(leaf, key))
    throw badReply(api.server, "issued a certificate that is not for this node's key");
  return certificate;
}

interface Submitted {
  collection: string;
  name: string;
  resourceVersion: string;
}

async function submit(
  api: Api,
  csr: string,
  signerName: string,
  signal: AbortSignal,
  version = 'v1',
): Promise<Submitted> {
  const collection = `/apis/certificates.k8s.io/${version}/certificatesigningrequests`;
  const body = {
    apiVersion: `certificates.k8s.io/${version}`,
    kind: 'CertificateSigningRequest',
    metadata: { generateName: 'csr-' },
    spec: {
      request: toBase64(csr),
      signerName,
      // Clusters before 1.25 approve only this set, and later ones still do.
      usages: ['digital signature', 'key encipherment', signerName === CLIENT_SIGNER ? 'client auth' : 'server auth'],
    },
  };
  try {
    const { metadata } = await api.call<CertificateSigningRequest>('POST', collection, { body, signal });
    if (!metadata?.name || !/^[\w.-]{1,253}$/.test(metadata.name))
      throw badReply(api.server, 'sent a certificate request without a valid name');
    return { collection, name: metadata.name, resourceVersion: metadata.resourceVersion ?? '' };
  } catch (error) {
    // Clusters before 1.19 have no v1.
    if (version === 'v1' && hasStatus(error, 404)) return submit(api, csr, signerName, signal, 'v1beta1');
    throw error;
  }
}

async function awaitCertificate(api: Api, submitted: Submitted, signal: AbortSignal): Promise<string> {
  const { collection, name } = submitted;
  for (;;) {
    // The first watch goes on from the reply to the POST. A later one may have missed events, and starts afresh.
    const path = `${watchPath(collection, name)}&resourceVersion=${submitted.resourceVersion}`;
    submitted.resourceVersion = '';
    try {
      for await (const { type, object } of api.watch<CertificateSigningRequest>(path, signal)) {
        const refusal = object.status?.conditions?.find((condition) => ['Denied', 'Failed'].includes(condition.type));
        if (refusal?.reason === NAME_IN_USE) throw nameInUse(refusal.message ?? '');
        if (refusal) throw refused(name, `${refusal.type.toLowerCase()}: ${refusal.message ?? refusal.reason}`);
        if (object.status?.certificate) return Buffer.from(object.status.certificate, 'base64').toString();
        if (type === 'DELETED') throw refused(name, 'deleted');
      }
    } catch (error) {
      if (!hasStatus(error, 410)) throw error;
    }
    await sleep(200, signal);
  }
}

function refused(name: string, how: string): NodebootError {
  const hint = `See 'kubectl describe csr ${name}', and ask whoever approves nodes in this cluster.`;
  return new NodebootError('CSR_DENIED', `The certificate request ${name} was ${excerpt(how)}`, hint);
}

function nameInUse(why: string): NodebootError {
  const hint = 'Choose another name with --node-name, or stop the kubelet that has this one and join again.';
  return new NodebootError('NODE_NAME_IN_USE', `This node's name is taken. ${excerpt(why)}`, hint);
}
