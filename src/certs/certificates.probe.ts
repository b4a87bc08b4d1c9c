import { type Observation, type Probing, failing, healthy, warning } from '../health/probe.ts';
import { CREDENTIAL_NAMES, certificatePath, credentialEntry } from '../manifests/pki-plan.ts';
import { COMPONENTS } from '../manifests/static-pod.render.ts';
import { AUTHORITIES, isNotYetValid, isSignedBy, startOf } from '../pki/cluster-pki.ts';
import { expiryOf, matchesKey, parseCertificates } from '../pki/inspect.ts';
import { digString } from '../support/data.ts';
import { formatSpan, formatTime } from '../support/duration.ts';
import { KUBELET_SERVING_CERTIFICATE } from '../support/paths.ts';
import {
  type HostCertificate,
  KUBELET_CLIENT,
  KUBELET_SERVER,
  RENEW_BY_TOKEN,
  msLeft,
  warningOfAuthority,
} from './host-certificate.ts';
import { type Inventory, readInventory, readLifetimes } from './inventory.observe.ts';

const WARN_WITHIN_MS = 30 * 86_400_000;

const USERS_OF_CAS = ['kubelet', ...COMPONENTS, 'endpoint', 'node', 'drift'];
const PUT_BACK =
  "Put the right file there, from another control plane or a backup: 'tar -xf BACKUP' has it below files/.";

export async function probeCertificates(probing: Probing): Promise<Observation[]> {
  const inventory = await readInventory(probing.host.target, probing.subject.certificatesDir);
  probing.report.certificates = await readLifetimes(probing.host.target, inventory);
  // Nothing checks the kubelet's self-signed certificate.
  const leaves = inventory.leaves.filter(({ path }) => path !== KUBELET_SERVING_CERTIFICATE);
  const ofAuthorities = await checkAuthorities(probing, inventory);
  if (ofAuthorities.some(({ outcome }) => outcome === 'fail')) return ofAuthorities;
  const found = [...(await findDamage(probing, inventory)), ...checkLifetimes(leaves), ...ofAuthorities];
  const [first] = leaves.toSorted((a, b) => msLeft(a) - msLeft(b));
  return found.length > 0 || !first
    ? found
    : [healthy(`The first to expire is ${first.name}, in ${formatSpan(msLeft(first))}`)];
}

async function checkAuthorities(probing: Probing, { certificatesDir, authorities }: Inventory): Promise<Observation[]> {
  const { host, subject } = probing;
  const ofKubelet = digString(subject.config, 'authentication', 'x509', 'clientCAFile');
  const paths = new Set([...Object.values(AUTHORITIES).map(({ file }) => `${certificatesDir}/${file}.crt`), ofKubelet]);
  const found: Observation[] = [];
  for (const path of [...paths].filter((item) => item !== undefined)) {
    const [text, key] = await Promise.all([host.target.read(path), host.target.read(path.replace(/\.crt$/, '.key'))]);
    const [certificate] = parseCertificates(text ?? '');
    const more = { breaks: USERS_OF_CAS };
    const hint = subject.role === 'control-plane' ? PUT_BACK : `${subject.runAgain}.`;
    if (text !== undefined && !certificate) found.push(failing(`${path} holds no certificate`, hint, more));
    else if (certificate && key !== undefined && key !== text && !matchesKey(certificate, key))
      found.push(failing(`${path} and the key beside it do not belong together`, hint, more));
  }
  for (const authority of authorities) {
    const { message, hint } = warningOfAuthority(authority) ?? {};
    if (message) found.push((msLeft(authority) < 0 ? failing : warning)(message, hint, { breaks: USERS_OF_CAS }));
  }
  return found;
}

/** What a certificate's fault makes fail. */
function breaksOf(name: string, usedBy: HostCertificate['usedBy']): string[] {
  if (name === KUBELET_CLIENT) return ['kubelet', 'node'];
  // The probe of etcd asks with the API server's certificate.
  if (name === 'apiserver-etcd-client') return ['etcd', 'kube-apiserver'];
  if (usedBy === 'kube-apiserver') return [usedBy, 'kube-controller-manager', 'kube-scheduler', 'endpoint', 'node'];
  return usedBy && usedBy !== 'kubelet' ? [usedBy] : [];
}

async function findDamage({ host: { target }, subject }: Probing, inventory: Inventory): Promise<Observation[]> {
  const found: Observation[] = [];
  if (subject.identity && !subject.identity.expiresAt) {
    const hint = subject.role === 'control-plane' ? `${subject.runAgain}.` : `${subject.runAgain}, with a fresh token.`;
    found.push(failing("The node's certificate is missing or damaged", hint, { breaks: ['kubelet', 'node'] }));
  }
  for (const name of CREDENTIAL_NAMES.filter((item) => item !== 'kubelet.conf')) {
    const path = certificatePath(name, inventory.certificatesDir);
    const { file, usedBy } = credentialEntry(name);
    const leaf = inventory.leaves.find((item) => item.name === name);
    const ca = inventory.authorities.find((item) => item.name === leaf?.authority);
    const report = (fault: string, hint: string): number =>
      found.push(failing(`${path} ${fault}`, hint, { breaks: breaksOf(name, usedBy) }));
    const anew = `Move it away. ${subject.runAgain}, which makes it anew.`;
    if (!leaf && file && (await target.stat(path))) report('holds no certificate', anew);
    else if (leaf && ca && !leaf.signer && !isSignedBy(leaf.pem, ca.pem)) report(`is not signed by ${ca.path}`, anew);
    else if (leaf && file && !matchesKey(leaf.certificate, (await target.read(path.replace(/crt$/, 'key'))) ?? ''))
      report('does not have its key', `${subject.runAgain}.`);
  }
  return found;
}

type Describe = (first: HostCertificate) => string;

/** Certificates that were made together expire together, and are one finding. */
function checkLifetimes(leaves: HostCertificate[]): Observation[] {
  const early = leaves.filter(({ certificate }) => isNotYetValid(certificate));
  const expired = leaves.filter((leaf) => msLeft(leaf) < 0);
  const soon = leaves.filter((leaf) => msLeft(leaf) >= 0 && msLeft(leaf) < WARN_WITHIN_MS);
  const report = (group: HostCertificate[], kind: typeof failing, what: Describe): Observation[] => {
    const [first, ...others] = group.toSorted((a, b) => msLeft(a) - msLeft(b));
    if (!first) return [];
    const also = others.length > 0 ? `. The same goes for ${others.map(({ name }) => name).join(', ')}` : '';
    const breaks = group.flatMap(({ name, usedBy }) => breaksOf(name, usedBy));
    return [kind(`${first.path} ${what(first)}${also}`, renewalHint(group), { breaks })];
  };
  const notYet: Describe = ({ certificate }) =>
    `is not valid before ${formatTime(startOf(certificate))}, by which this host's clock may be wrong`;
  return [
    ...report(expired, failing, ({ certificate }) => `has expired, at ${formatTime(expiryOf(certificate))}`),
    ...report(early, failing, notYet),
    ...report(soon, warning, (first) => `expires in ${formatSpan(msLeft(first))}`),
  ];
}

function renewalHint(group: HostCertificate[]): string {
  if (group.some(({ name, isExternal }) => isExternal && name !== KUBELET_SERVER))
    return "This host lacks its CA's key. Run 'nodeboot certs generate-csr --cert-dir NEW --kubeconfig-dir NEW', and have the CA sign those requests.";
  if (group.some(({ name }) => name === KUBELET_SERVER))
    return "Approve the kubelet's request, which 'kubectl get csr' lists.";
  if (group.some((leaf) => leaf.name === KUBELET_CLIENT && !leaf.signer && msLeft(leaf) < 0)) return RENEW_BY_TOKEN;
  return `Run 'nodeboot certs renew ${group.length > 1 ? 'all' : group[0]?.name}'.`;
}
