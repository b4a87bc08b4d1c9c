// Whether a node would still work once only the new CAs are trusted.
import { KUBELET_CLIENT, KUBELET_SERVER } from '../../certs/host-certificate.ts';
import { readInventory } from '../../certs/inventory.observe.ts';
import type { Run } from '../../engine/run.ts';
import { effectiveSetting } from '../../kubelet/configuration.render.ts';
import { flagOfPod } from '../../manifests/read-pod.ts';
import { hasExpired, isSignedBy } from '../../pki/cluster-pki.ts';
import { parseCertificates } from '../../pki/inspect.ts';
import { maySignCas } from '../../pki/x509.ts';
import { type Finding, fail, fatal } from '../../support/findings.ts';
import { KUBELET_PKI_FOLDER } from '../../support/paths.ts';
import { excerpt } from '../../support/text.ts';
import type { Turn } from './key.ts';

const CHECK = 'Certificates';

export async function checkCaRotation(
  { host: { target } }: Run,
  { subject, isControlPlane }: Turn,
): Promise<Finding[]> {
  const { pods, certificatesDir, flags, config, identity } = subject;
  const findings: Finding[] = [];
  const serving = String(effectiveSetting('tls-cert-file', flags, config) ?? '');
  if (serving && isSignedBy((await target.read(serving)) ?? '', identity?.access.ca ?? ''))
    findings.push(
      fail(
        'KubeletCertificate',
        `The old CA has signed ${serving}, which nodeboot does not replace`,
        'Replace it yourself once the new CA is there.',
      ),
    );
  const folder = effectiveSetting('cert-dir', flags, config);
  if (folder && folder !== KUBELET_PKI_FOLDER)
    findings.push(
      fatal(CHECK, 'The kubelet has a --cert-dir of its own', 'Give this node up, and join it again afterwards.'),
    );
  if (!isControlPlane) return findings;

  const { leaves, authorities } = await readInventory(target, certificatesDir);
  const isRotated = (name = ''): boolean => name !== 'etcd-ca' || !!pods.etcd;
  const own = 'Replace the CA where its key is kept.';
  for (const { name, path, isExternal, certificate } of authorities.filter((ca) => isRotated(ca.name)))
    if (isExternal || hasExpired(certificate))
      findings.push(
        fatal(
          CHECK,
          `The CA ${path} ${isExternal ? 'has no key here' : 'has expired'}`,
          isExternal ? own : `Only a CA that is still valid can be rotated.`,
        ),
      );
    else if (name === 'ca') findings.push(...checkBundle(path, (await target.read(path)) ?? ''));
  for (const { name, path, authority, isExternal, isReferenced } of leaves)
    if (isRotated(authority) && ![KUBELET_CLIENT, KUBELET_SERVER].includes(name) && (isExternal || isReferenced))
      findings.push(
        fatal(
          CHECK,
          `nodeboot cannot issue ${path} again: ${isExternal ? 'another CA has signed it' : "it names its certificate's file"}`,
          "Move it away, and run this node's init or join again.",
        ),
      );
  const signing = flagOfPod(pods['kube-controller-manager'], 'cluster-signing-key-file') ?? `${certificatesDir}/ca.key`;
  if (
    signing !== `${certificatesDir}/ca.key` ||
    flagOfPod(pods['kube-apiserver'], 'client-ca-file') !== `${certificatesDir}/ca.crt`
  )
    findings.push(
      fatal(CHECK, `The control plane signs or checks clients with another CA than that of ${certificatesDir}`, own),
    );
  return findings;
}

function checkBundle(path: string, bundle: string): Finding[] {
  const [signer, ...others] = parseCertificates(bundle);
  // Those above the signer go with it, and those of a rotation that was not finished are nobody's.
  const foreign = others.filter(
    (ca) => !isSignedBy(bundle, String(ca)) && !/@[\da-f]{8}$|^CN=kubernetes$/.test(ca.subject),
  );
  return [
    ...foreign.map(({ subject }) =>
      fail(
        'OtherCas',
        `${path} also trusts ${excerpt(subject)}, which would be dropped too`,
        'To keep it, append it to the ca.crt of a folder that you name with --ca, and ignore this check.',
      ),
    ),
    ...(maySignCas(String(signer))
      ? []
      : [
          fail(
            'CaBridge',
            `${path} may not sign another CA, so other pods than the cluster's own lose the API server from the second pass until they restart`,
            'Plan for that.',
          ),
        ]),
  ];
}
