import type { Config } from '../config/config.ts';
import type { Context } from '../engine/run.ts';
import type { ProbeReport } from '../health/probe.ts';
import type { Files } from '../host/files.ts';
import { CREDENTIAL_NAMES, certificatePath, credentialEntry } from '../manifests/pki-plan.ts';
import { certificatesDirOf } from '../manifests/read-pod.ts';
import { AUTHORITIES, type AuthorityName, isSignedBy, readKubeconfig, readPair } from '../pki/cluster-pki.ts';
import { lifetimeOf, parseCertificates } from '../pki/inspect.ts';
import { readIdentity } from '../state/identity.ts';
import { readPod } from '../state/pods.observe.ts';
import { NodebootError, allowCode } from '../support/errors.ts';
import * as paths from '../support/paths.ts';
import { type HostCertificate, KUBELET_CLIENT, KUBELET_SERVER } from './host-certificate.ts';

export interface Inventory {
  certificatesDir: string;
  leaves: HostCertificate[];
  authorities: HostCertificate[];
}

const OWN_NAMES = CREDENTIAL_NAMES.filter((name) => name !== 'kubelet.conf');
export const RENEWABLE: string[] = [...OWN_NAMES, KUBELET_CLIENT, KUBELET_SERVER];

/** What the host has, which on a worker is the kubelet's two and the CA's. Throws if that is nothing. */
export async function findCertificates(config: Config, { host: { target } }: Context): Promise<Inventory> {
  const given = config.documents.ClusterConfiguration?.certificatesDir;
  const certificatesDir = given ?? certificatesDirOf(await readPod(target, 'kube-apiserver'));
  // A report passes over a damaged kubeconfig, but a renewal of all must not.
  for (const name of OWN_NAMES.filter((item) => !credentialEntry(item).file))
    await readKubeconfig(certificatePath(name, certificatesDir), target);
  const inventory = await readInventory(target, certificatesDir);
  if (inventory.leaves.length + inventory.authorities.length > 0) return inventory;
  const message = `There is no certificate in ${certificatesDir} or ${paths.KUBELET_PKI_FOLDER}`;
  throw new NodebootError('PKI_UNUSABLE', message, 'Run this on a node, or name the folder with --cert-dir.');
}

/** A file that is damaged is left out. */
export async function readInventory(target: Files, certificatesDir: string): Promise<Inventory> {
  const parse = (name: string, path: string, pem = '', rest: Partial<HostCertificate>): HostCertificate[] => {
    const [certificate] = parseCertificates(pem);
    return certificate ? [{ name, path, pem, certificate, isExternal: false, ...rest }] : [];
  };

  const authorities: HostCertificate[] = [];
  for (const [name, { file }] of Object.entries(AUTHORITIES)) {
    const { certificate, key } = await readPair(`${certificatesDir}/${file}`, target);
    authorities.push(...parse(name, `${certificatesDir}/${file}.crt`, certificate, { isExternal: !key }));
  }
  const signed = (authority: AuthorityName, pem = ''): Partial<HostCertificate> => {
    const issuer = authorities.find(({ name, isExternal }) => name === authority && !isExternal);
    return issuer && isSignedBy(pem, issuer.pem)
      ? { authority, signer: `${certificatesDir}/${AUTHORITIES[authority].file}` }
      : { authority, isExternal: true };
  };

  const leaves: HostCertificate[] = [];
  for (const name of OWN_NAMES.toSorted()) {
    const { file, authority, usedBy } = credentialEntry(name);
    const path = certificatePath(name, certificatesDir);
    const access = file ? undefined : await readKubeconfig(path, target).catch(allowCode('PKI_UNUSABLE'));
    const pem = file ? await target.read(path) : access?.certificate;
    const isReferenced = !file && !(await target.read(path))?.includes('client-certificate-data');
    leaves.push(...parse(name, path, pem, { usedBy, isReferenced, ...signed(authority, pem) }));
  }
  // Without the CA's key, the cluster signs a node's certificate.
  const client = (await readIdentity(target, undefined))?.access.certificate;
  const clientPath = (await target.stat(paths.KUBELET_CLIENT_PEM))
    ? paths.KUBELET_CLIENT_PEM
    : paths.KUBELET_KUBECONFIG;
  const ofClient = { usedBy: 'kubelet' as const, ...signed('ca', client), isExternal: false };
  leaves.push(...parse(KUBELET_CLIENT, clientPath, client, ofClient));

  const rotated = await target.read(paths.KUBELET_SERVER_PEM);
  const own = (await target.read(paths.KUBELET_SERVING_CERTIFICATE)) ?? '';
  // The kubelet signs its own with a CA of the moment, which it names after the node and the time.
  const [{ issuer = '', subject } = {}] = parseCertificates(own);
  const ofOwn = { usedBy: 'kubelet' as const, isExternal: issuer !== subject && !/-ca@\d+$/.test(issuer) };
  if (rotated)
    leaves.push(...parse(KUBELET_SERVER, paths.KUBELET_SERVER_PEM, rotated, { authority: 'ca', isExternal: true }));
  else leaves.push(...parse(KUBELET_SERVER, paths.KUBELET_SERVING_CERTIFICATE, own, ofOwn));
  return { certificatesDir, leaves, authorities };
}

/** For `status` and the daemon's metrics. */
export async function readLifetimes(
  target: Files,
  { certificatesDir, leaves }: Inventory,
): Promise<ProbeReport['certificates']> {
  const candidates = [paths.KUBELET_CLIENT_PEM, paths.KUBELET_SERVING_CERTIFICATE, paths.KUBELET_SERVER_PEM];
  // kubespray makes the usual folder a link to its own.
  const isSame = (await target.realPath(paths.PKI_FOLDER)) === (await target.realPath(certificatesDir));
  const folders = isSame ? [certificatesDir] : [paths.PKI_FOLDER, certificatesDir];
  for (const folder of folders.flatMap((pki) => [pki, `${pki}/etcd`])) {
    for (const name of await target.list(folder)) if (name.endsWith('.crt')) candidates.push(`${folder}/${name}`);
  }
  const found = await Promise.all(candidates.map(async (path) => parseCertificates((await target.read(path)) ?? '')));
  return [
    ...candidates.flatMap((path, index) => (found[index]?.[0] ? [{ path, ...lifetimeOf(found[index][0]) }] : [])),
    ...leaves.flatMap(({ path, certificate }) =>
      candidates.includes(path) ? [] : { path, ...lifetimeOf(certificate) },
    ),
  ];
}
