import { diffFile, planWrite } from '../engine/files.ts';
import type { FileChange, Kind, Resource } from '../engine/resource.ts';
import { clientOf, nodeKeyOf } from '../engine/run.ts';
import { requestCertificate } from '../kube/csr.apply.ts';
import { readKubeconfig } from '../pki/cluster-pki.ts';
import { type Access, kubeletKubeconfig } from '../pki/kubeconfig.ts';
import type { KeyPair } from '../pki/x509.ts';
import { KUBELET_CLIENT_PEM, KUBELET_KUBECONFIG, kubeletPemPath } from '../support/paths.ts';
import { requireSoundClock } from './clock.observe.ts';
import { type Credential, type CredentialChange, issueOrder, newKey, readAuthority } from './credential.ts';

/**
 * The kubelet's client certificate, laid out as the kubelet itself would, so that it can rotate it. kubelet.conf comes
 * last, and so marks the rest as whole.
 */
export interface NodeCertificate extends Resource {
  /** Ask the cluster with these credentials, or sign it here. Without either, move the one that kubelet.conf embeds. */
  request?: { access: Access; name: string };
  credential?: Credential;
  /** For a new kubelet.conf. Without it, one that points to the rotated certificate stays as it is. */
  cluster?: Access;
}

export const kind: Kind<NodeCertificate, FileChange, Partial<KeyPair> | undefined> = {
  scope: 'file',
  async compare({ request, credential, cluster }, view) {
    const { target } = view.host;
    const isIssued = view.changesOf(KUBELET_KUBECONFIG).some((change) => (change as CredentialChange).order);
    const isEmbedded = isIssued || (await target.read(KUBELET_KUBECONFIG))?.includes('client-certificate-data');
    if (credential?.signer) await requireSoundClock(view, (await readAuthority(credential.signer, view)).certificate);
    // As for the kubelet, a rotated certificate outranks one that was embedded before.
    const isNew = request ?? credential ?? (isIssued || (isEmbedded && !(await view.read(KUBELET_CLIENT_PEM))));
    const linkTo = kubeletPemPath('client', new Date());
    return [
      ...(isNew ? [await planWrite(target, linkTo, 0o600)] : []),
      ...(isNew ? await diffFile(target, { path: KUBELET_CLIENT_PEM, linkTo }) : []),
      ...(cluster || isEmbedded ? [await planWrite(target, KUBELET_KUBECONFIG, 0o600)] : []),
    ];
  },
  async prepare({ request, credential }, _, step) {
    // It is signed later, since a control plane that joins has yet to write its CA.
    if (credential) return { key: await newKey(credential, step) };
    if (!request) return undefined;
    step.reporter.step("Requesting the node's certificate");
    const nodeKey = await nodeKeyOf(step, request.name);
    const api = clientOf(step, request.access);
    const certificate = await step.timed('certificate', () => requestCertificate(api, nodeKey, step));
    return { certificate, key: nodeKey.key };
  },
  async apply({ cluster, credential }, changes, step, prepared) {
    const order = credential && { subject: credential.subject, isReplacement: true };
    const pair = order ? await issueOrder(credential, order, prepared!.key!, step) : prepared;
    const present = cluster ?? (await readKubeconfig(KUBELET_KUBECONFIG, step));
    const { certificate = '', key = '' } = pair ?? present ?? {};
    for (const change of changes) {
      const content = change.target === KUBELET_KUBECONFIG ? kubeletKubeconfig(present!) : certificate + key;
      await step.write(change, change.action === 'link' ? undefined : content);
    }
  },
};
