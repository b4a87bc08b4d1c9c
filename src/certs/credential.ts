// What a certificate in two files and one in a kubeconfig have in common.
import { createPublicKey } from 'node:crypto';
import { KUBELET_SERVICE, runningId } from '../engine/ids.ts';
import type { Change, FileChange, Resource, Step, View } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { bridgePath } from '../manifests/pki-plan.ts';
import {
  type Identity,
  certificateProblem,
  hasExpired,
  isSignedBy,
  issue,
  readPair,
  unusable,
} from '../pki/cluster-pki.ts';
import { expiryOf, matchesKey, parseCertificates } from '../pki/inspect.ts';
import { type KeyAlgorithm, orderKey } from '../pki/keys.ts';
import type { Reader } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { isAddress, normalAddress } from '../support/address.ts';
import { formatTime } from '../support/duration.ts';
import { requireSoundClock } from './clock.observe.ts';
import { identityOf } from './host-certificate.ts';

export interface KeySpec {
  algorithm: KeyAlgorithm;
  /** Its key leaves a core to the components that are starting meanwhile. */
  canWait?: boolean;
}

export interface Credential extends KeySpec {
  subject: Identity;
  /** The path of its CA, without the extension. Without one it signs itself. */
  signer?: string;
  validityMs: number;
  /** It gets a new key and lifetime, though nothing is wrong with it. */
  renew?: boolean;
  /** Addresses that the host no longer has. Any other name in the present certificate is kept. */
  formerNames?: string[];
  /** What must restart to use a new one. */
  usedBy?: string;
}

/** A certificate to issue. Without a key it needs a new one. */
export interface Order extends Pick<Change, 'diff'> {
  subject: Identity;
  key?: string;
  isReplacement: boolean;
}

export type CredentialChange = FileChange & { order?: Order };

export const newKey = ({ algorithm, canWait }: KeySpec, { host }: Run): Promise<string> =>
  orderKey(algorithm, host.system.parallelism() - Number(canWait ?? false));

/** A CA as it will be. Throws if it cannot be used. One without its key is external. */
export async function readAuthority(path: string, files: Reader): Promise<Partial<KeyPair>> {
  const { certificate, key } = await readPair(path, files);
  if (certificate === undefined) return { key };
  const [parsed] = parseCertificates(certificate);
  if (!parsed?.ca) throw unusable(`${path}.crt is not the certificate of a CA`);
  if (hasExpired(parsed)) throw unusable(`The CA ${path}.crt expired at ${formatTime(expiryOf(parsed))}`);
  if (key !== undefined && !matchesKey(parsed, key)) throw unusable(`${path}.key is not the key of ${path}.crt`);
  return { certificate, key };
}

type Wanted = Resource & Credential;

/** What must be issued in place of `found`, if anything. What another CA signed is never replaced. */
export async function findOrder(wanted: Wanted, found: Partial<KeyPair>, view: View): Promise<Order | undefined> {
  const { id: where, signer, renew } = wanted;
  const [leaf] = parseCertificates(found.certificate ?? '');
  if (found.certificate !== undefined && !leaf) throw unusable(`${where} holds no certificate`);
  const ca = signer ? await readAuthority(signer, view) : undefined;
  const isCaComing = ca?.certificate === undefined && view.planned(`${signer}.crt`);
  if (ca && !ca.certificate && !isCaComing) {
    throw unusable(`${where} needs the CA ${signer}.crt, which does not exist`, 'Run the phase that makes it first.');
  }
  // A CA that is made again for its old key still vouches for what it signed.
  const isByKey = isCaComing && ca?.key && leaf?.verify(createPublicKey(ca.key));
  if (ca && leaf && !isByKey && !isSignedBy(found.certificate ?? '', ca.certificate ?? '')) {
    throw unusable(`${where} is not signed by ${signer}.crt`);
  }

  const hasKey = leaf && found.key !== undefined && matchesKey(leaf, found.key);
  const fault = !leaf ? 'is missing' : hasKey ? certificateProblem(leaf, wanted.subject) : 'does not have its key';
  if (!fault && !renew) return undefined;
  if (ca && ca.key === undefined && !isCaComing) {
    const hint = 'With an external CA, put every certificate and kubeconfig in place first.';
    throw unusable(`${where} ${fault}, and without ${signer}.key nodeboot cannot make it`, hint);
  }
  await requireSoundClock(view, ca?.certificate);
  // A name that somebody has added is one that clients may use.
  const before = leaf && identityOf(leaf);
  const own = wanted.subject.altNames ?? [];
  const known = [...own, ...(wanted.formerNames ?? [])].map(normalName);
  const added = before?.altNames?.filter((name) => !known.includes(normalName(name))) ?? [];
  const subject = { ...wanted.subject, altNames: [...own, ...added] };
  const diff = { before: before && describeNames(before), after: describeNames(subject) };
  return { subject, key: hasKey && !renew ? found.key : undefined, isReplacement: !!leaf, diff };
}

const normalName = (name: string): string => (isAddress(name) ? normalAddress(name) : name.toLowerCase());

function describeNames({ commonName, organizations = [], altNames = [] }: Identity): string {
  const names = altNames.map((name) => `name: ${normalName(name)}`).sort();
  return [`subject: ${commonName}`, ...organizations.map((name) => `group: ${name}`), ...names, ''].join('\n');
}

export async function issueOrder(wanted: Credential, order: Order, key: string, step: Step): Promise<KeyPair> {
  const { signer, validityMs, usedBy } = wanted;
  const issuer = signer ? ((await readPair(signer, step)) as KeyPair) : undefined;
  if (order.isReplacement && usedBy && !step.has(usedBy === 'kubelet' ? KUBELET_SERVICE : runningId(usedBy))) {
    const when = 'once it is restarted; a whole init or join does that';
    step.reporter.warn(`${usedBy} has new certificates, and uses them ${when}.`, 'SETTING_PENDING');
  }
  const bridge = (signer && order.subject.usages.includes('server') && (await step.read(bridgePath(signer)))) || '';
  return { key, certificate: (await issue(order.subject, key, validityMs, issuer)) + bridge };
}
