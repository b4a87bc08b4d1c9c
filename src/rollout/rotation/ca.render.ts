// A control plane's files as a pass of the CAs' rotation leaves them.
import { healthId } from '../../control-plane/pods.render.ts';
import { runningId } from '../../engine/ids.ts';
import type { Resource } from '../../engine/resource.ts';
import type { Subject } from '../../health/subject.observe.ts';
import { signingCaPath } from '../../manifests/components.render.ts';
import { manifestPath } from '../../manifests/static-pod.render.ts';
import { parseCertificates, pinsOf } from '../../pki/inspect.ts';
import { fileResource, idsOf, resource } from '../../registry/kinds.ts';
import type { Fields } from '../../support/data.ts';
import { DEFAULT_CRI_SOCKET, WRITTEN_FOLDER } from '../../support/paths.ts';
import { toYaml } from '../../support/yaml.ts';

/** The certificates of a bundle whose pins are not among these. */
export const without = (bundle: string, pins: string[]): string =>
  parseCertificates(bundle)
    .map(String)
    .filter((pem) => !pins.includes(pinsOf(pem)[0]!))
    .join('');

/** A bundle with `added` at its end, unless it has that already. */
export const trusting = (bundle: string, added: string): string => {
  const missing = without(added, pinsOf(bundle));
  return missing ? without(bundle, []) + missing : bundle;
};

const COMPONENT = 'kube-controller-manager';
export const WRITTEN_MANAGER = WRITTEN_FOLDER + manifestPath(COMPONENT);

/** The text of a controller manager's manifest that signs with a file of one certificate, as it is rendered for this `bundle`. */
export function withSignerOf(text: string, certificatesDir: string, bundle: string): string {
  const flags = [`${certificatesDir}/ca.crt`, signingCaPath(certificatesDir)].map(
    (path) => `--cluster-signing-cert-file=${path}`,
  );
  const [from, to] = parseCertificates(bundle).length > 1 ? flags : flags.toReversed();
  return text.replace(from!, () => to!);
}

export function signerResources(
  subject: Subject,
  bundle: string,
  written: string | undefined,
  needs: string[],
): Resource[] {
  const { pods, certificatesDir, criSocket: socket = DEFAULT_CRI_SOCKET, nodeName = '' } = subject;
  if (!pods[COMPONENT]) return [];
  const [signer, another] = parseCertificates(bundle);
  const path = signingCaPath(certificatesDir);
  const switched = (text: string): string => withSignerOf(text, certificatesDir, bundle);
  // A run that was killed may have left the mark of a temporary manifest.
  const { status, ...present } = pods[COMPONENT];
  const pod = JSON.parse(switched(JSON.stringify(present))) as Fields;
  const files = [
    ...(another ? [fileResource({ path, content: String(signer) })] : []),
    ...(written
      ? [fileResource({ path: WRITTEN_MANAGER, content: switched(written), mode: 0o600 }, { hidden: true })]
      : []),
  ];
  const manifest = { component: COMPONENT, socket, nodeName, pod, text: toYaml(pod), overwriteEdits: true } as const;
  return [
    ...files,
    resource('static-pod', manifestPath(COMPONENT), {
      ...manifest,
      originals: [present],
      needs: [...needs, ...idsOf(files), runningId('kube-apiserver')],
    }),
    ...(another ? [] : [fileResource({ path, absent: true }, { needs: [healthId(COMPONENT)] })]),
  ];
}
