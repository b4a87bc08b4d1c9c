// A node's part in the rotation of the CAs.
import { type HostCertificate, KUBELET_CLIENT, KUBELET_SERVER, identityOf } from '../../certs/host-certificate.ts';
import { readInventory } from '../../certs/inventory.observe.ts';
import { renewalOf } from '../../certs/renewal.render.ts';
import { discoverySpecOf } from '../../config/discovery-spec.ts';
import { configInUse } from '../../config/stored.ts';
import { HEARTBEAT } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Run } from '../../engine/run.ts';
import type { Session } from '../../engine/session.ts';
import { requestCertificate } from '../../kube/csr.apply.ts';
import { SERVING_SIGNER } from '../../kube/objects.ts';
import { withDefaults } from '../../manifests/cluster.ts';
import { CREDENTIAL_NAMES, bridgePath, certificatePath, credentialEntry } from '../../manifests/pki-plan.ts';
import { COMPONENTS, manifestPath } from '../../manifests/static-pod.render.ts';
import { AUTHORITIES, type AuthorityName } from '../../pki/cluster-pki.ts';
import { parseCertificates, pinsOf } from '../../pki/inspect.ts';
import { generateKey } from '../../pki/keys.ts';
import { replaceCas } from '../../pki/kubeconfig.ts';
import { createCsr } from '../../pki/x509.ts';
import { fileResource, idsOf } from '../../registry/kinds.ts';
import { nodeClient } from '../../state/identity.ts';
import { parseDuration } from '../../support/duration.ts';
import { NodebootError } from '../../support/errors.ts';
import { CA_CERTIFICATE, KUBELET_SERVER_PEM, kubeletPemPath } from '../../support/paths.ts';
import { servesSigned } from '../node/participant.observe.ts';
import { kubeletRestart } from '../node/restart.ts';
import { WRITTEN_MANAGER, signerResources, trusting, without } from './ca.render.ts';
import type { Turn } from './key.ts';
import { podRestarts } from './restarts.render.ts';
import { retire } from './retire.apply.ts';

export async function takeCaStep(session: Session, turn: Turn): Promise<void> {
  const { subject, step, isControlPlane } = turn;
  const old = await findOldLeaves(session, turn);
  if (step === 'drop' && old[0])
    throw new NodebootError(
      'PKI_UNUSABLE',
      `${old[0].path} is not from the new CA, so the old one stays`,
      `Run 'nodeboot certs renew ${old[0].name}' there.`,
    );
  // In `renew`, a worker that has joined meanwhile may not trust both yet.
  const files = step === 'use' ? await signerFiles(session, turn) : await trustFiles(session, turn);
  const due = step === 'renew' ? old : old.filter(({ name }) => step === 'use' && name !== KUBELET_SERVER);
  const renewals = (await Promise.all(due.map((held) => renew(session, turn, held, idsOf(files))))).flat();
  if (step === 'renew' && due.length === 0 && !session.unfinished()) return;

  const kubelet = await kubeletRestart(session, subject, idsOf([...files, ...renewals]));
  const pods =
    isControlPlane && step !== 'renew' ? await controlPlane(session, turn, files, [...idsOf(renewals), HEARTBEAT]) : [];
  await session.converge([...files, ...renewals, ...kubelet, ...pods]);
}

async function controlPlane({ host }: Run, { subject }: Turn, files: Resource[], needs: string[]): Promise<Resource[]> {
  const { content } = files.find(({ id }) => id === `${subject.certificatesDir}/ca.crt`) as Resource & {
    content: string;
  };
  const signer = signerResources(subject, content, await host.target.read(WRITTEN_MANAGER), needs);
  const ofManager = idsOf(signer).filter((id) => id === manifestPath('kube-controller-manager'));
  return [
    ...signer,
    ...COMPONENTS.flatMap((name) =>
      podRestarts([name], subject, name === 'kube-controller-manager' ? [...needs, ...ofManager] : needs),
    ),
  ];
}

/** The CAs that this node has, each with its path without the extension and its successor. */
const authoritiesOf = ({ subject, shown, isControlPlane }: Turn): { name: string; stem: string; next: string }[] =>
  Object.entries(isControlPlane ? shown : {}).map(([name, next]) => ({
    name,
    next,
    stem: `${subject.certificatesDir}/${AUTHORITIES[name as AuthorityName].file}`,
  }));

/** The bundles and kubeconfigs with both CAs, or in `drop` with the new one alone. */
async function trustFiles(run: Run, turn: Turn): Promise<Resource[]> {
  const { subject, shown, step } = turn;
  const { target } = run.host;
  const ofKubelet = [
    CA_CERTIFICATE,
    ...(subject.state ? [discoverySpecOf(configInUse(subject.state)).caCertPath] : []),
  ];
  const bundles = new Map([
    ...ofKubelet.map((path) => [path, shown.ca!] as const),
    ...authoritiesOf(turn).map(({ stem, next }) => [`${stem}.crt`, next] as const),
  ]);
  const former = without(subject.identity?.access.ca ?? '', pinsOf(shown.ca!));
  const { caPins } = step === 'drop' ? await retire(run, { caPins: pinsOf(former) }) : { caPins: [] };
  const gone = caPins.filter((pin) => !pinsOf(shown.ca!).includes(pin));

  const files: Resource[] = [];
  for (const [path, next] of bundles) {
    const present = await target.read(path);
    if (present) files.push(fileResource({ path, content: step === 'drop' ? next : trusting(present, next) }));
  }
  for (const name of CREDENTIAL_NAMES.filter((item) => !credentialEntry(item).file)) {
    const path = certificatePath(name, subject.certificatesDir);
    const text = await target.read(path);
    const content = text && replaceCas(text, (ca) => trusting(step === 'drop' ? without(ca, gone) : ca, shown.ca!));
    if (content && content !== text) files.push(fileResource({ path, content, secret: true }));
  }
  return files;
}

/** The first certificate of a bundle is that of the key. */
async function signerFiles({ host }: Run, turn: Turn): Promise<Resource[]> {
  const { held, subject } = turn;
  const pairs = authoritiesOf(turn).map(async ({ name, stem, next }) => [
    fileResource({ path: `${stem}.key`, content: held[name]!, secret: true }),
    fileResource({ path: `${stem}.crt`, content: trusting(next, (await host.target.read(`${stem}.crt`)) ?? '') }),
  ]);
  const path = bridgePath(`${subject.certificatesDir}/ca`);
  return [
    ...(await Promise.all(pairs)).flat(),
    fileResource(held.bridge ? { path, content: held.bridge } : { path, absent: true }),
  ];
}

async function findOldLeaves(
  { host: { target } }: Run,
  { subject, shown, isControlPlane }: Turn,
): Promise<HostCertificate[]> {
  const { leaves } = await readInventory(target, subject.certificatesDir);
  const isServing = await servesSigned(target, subject);
  return leaves.filter(({ name, authority = '', certificate }) => {
    const [next] = parseCertificates(shown[authority] ?? '');
    const isUsed = name === KUBELET_SERVER ? isServing : isControlPlane || name === KUBELET_CLIENT;
    return isUsed && next && !certificate.verify(next.publicKey);
  });
}

async function renew(
  run: Run,
  { subject, isControlPlane }: Turn,
  held: HostCertificate,
  needs: string[],
): Promise<Resource[]> {
  if (held.name === KUBELET_SERVER) return requestServing(run, held);
  const { certificateValidityPeriod } = subject.record?.cluster ?? withDefaults({}, '');
  const signer = isControlPlane ? `${subject.certificatesDir}/${AUTHORITIES[held.authority!].file}` : undefined;
  return [{ ...renewalOf({ ...held, signer }, subject, parseDuration(certificateValidityPeriod) ?? 0), needs }];
}

/** Asked for as the kubelet would, so that it is never without one. */
async function requestServing(run: Run, { certificate }: HostCertificate): Promise<Resource[]> {
  const key = await generateKey('ECDSA-P256');
  const csr = await createCsr(identityOf(certificate), key);
  const issued = await requestCertificate(await nodeClient(run), { key, csr }, run, SERVING_SIGNER);
  const linkTo = kubeletPemPath('server', new Date());
  return [
    fileResource({ path: linkTo, content: issued + key, secret: true }),
    fileResource({ path: KUBELET_SERVER_PEM, linkTo }, { needs: [linkTo] }),
  ];
}
