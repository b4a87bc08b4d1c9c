import type { Config } from '../../config/config.ts';
import { nodeDocumentOf, nodeSpecOf } from '../../config/node-spec.ts';
import { DEFAULT_REPOSITORY, withDefaults } from '../../control-plane/cluster.ts';
import { imagesOf } from '../../control-plane/images.ts';
import { detectRunningRuntime } from '../../detect/runtime.ts';
import { isDockershim } from '../../kubelet/flags.ts';
import { pauseImage } from '../../kubelet/version-table.ts';
import { digString, parseJson } from '../../support/data.ts';
import { NotYet } from '../../support/errors.ts';
import { type Finding, fail, pass, unknown } from '../../support/findings.ts';
import { retry } from '../../support/waiting.ts';
import { withRuntime } from '../control-plane/runtime.ts';
import { pullImages } from '../images.ts';
import { type Run, recordChanges } from '../run.ts';

export interface ImageRequest {
  role: 'worker' | 'control-plane';
  kubeletVersion: string;
  /** What to do about an image that the runtime lacks. */
  missing: 'pull' | 'list' | 'fail';
}

const CHECK = 'Images';

/** Sees to the images that a node of this role starts with, where a runtime is running to hold them. */
export async function provideImages(run: Run, config: Config, request: ImageRequest): Promise<Finding[]> {
  const policy = nodeDocumentOf(config).nodeRegistration ?? {};
  const socket = (await run.host.initSystem()) && (await findRuntime(run, config, request.kubeletVersion));
  if (!socket) return [unknown(CHECK, 'No container runtime is running, so images are neither checked nor pulled')];
  if (typeof socket !== 'string') return [socket];

  const { images, missing } = await withRuntime(run, socket, async (cri) => {
    // The runtime, and not the kubelet, decides which pause image a pod gets.
    const pause = digString(parseJson((await cri.status()).config ?? ''), 'sandboxImage');
    const images = imagesFor(config, request, pause);
    const present = await Promise.all(images.map((image) => cri.hasImage(image)));
    return { images, missing: images.filter((_, index) => !present[index]) };
  });
  if (request.missing === 'list') {
    recordChanges(
      run,
      missing.map((target) => ({ action: 'pull', target })),
    );
    return [];
  }
  const failures =
    request.missing === 'fail' || policy.imagePullPolicy === 'Never'
      ? missing.map((image) => fail(CHECK, `The runtime lacks ${image}`, "Import it, or let 'nodeboot bake' pull it."))
      : await pullImages(run, socket, images, policy);
  return failures.length > 0 ? failures : [pass(CHECK, `The runtime has ${images.join(', ')}`)];
}

/** Undefined when none is running. One that is slow is waited for, and one that is broken is a failure. */
function findRuntime(run: Run, config: Config, version: string): Promise<string | Finding | undefined> {
  return retry(run, async () => {
    const { facts, findings } = await detectRunningRuntime(run.host, nodeSpecOf(config).given, version);
    const socket = facts.criSocket.value;
    const failure = findings.find(({ check, outcome }) => check === 'CRI' && outcome === 'fail');
    if (!failure) return isDockershim(socket) ? undefined : socket;
    if (/^No container runtime|nothing listens there|^'docker info'/.test(failure.message)) return undefined;
    if (failure.transient) throw new NotYet('PREFLIGHT_FAILED', `[CRI] ${failure.message}`, failure.hint ?? '');
    return failure;
  });
}

function imagesFor({ documents }: Config, { role, kubeletVersion }: ImageRequest, pause: string | undefined): string[] {
  const given = documents.ClusterConfiguration ?? {};
  if (role === 'control-plane')
    return imagesOf(withDefaults(given, kubeletVersion)).map(({ name, image }) => (name === 'pause' && pause) || image);
  // A worker may be of a version for which nodeboot makes no control plane.
  const { imageRepository, kubernetesVersion = `v${kubeletVersion}`, proxy } = given;
  const kubeProxy = `${imageRepository || DEFAULT_REPOSITORY}/kube-proxy:${kubernetesVersion.replace('+', '_')}`;
  return [...(proxy?.disabled ? [] : [kubeProxy]), pause || pauseImage(kubeletVersion, imageRepository)];
}
