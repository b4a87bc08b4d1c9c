import type { Config } from '../config/config.ts';
import { nodeDocumentOf, nodeSpecOf } from '../config/node-spec.ts';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { isDockershim } from '../kubelet/flags.render.ts';
import { pauseImage } from '../kubelet/version-table.ts';
import { withDefaults } from '../manifests/cluster.ts';
import { imagesOf } from '../manifests/images.ts';
import { resource } from '../registry/kinds.ts';
import { runtimePauseImage, withRuntime } from '../runtime/connection.ts';
import { resolveRegistries } from '../runtime/registries/resolve.observe.ts';
import { detectRunningRuntime } from '../runtime/runtime.observe.ts';
import { RetryableError } from '../support/errors.ts';
import { type Finding, fail, pass, unknown } from '../support/findings.ts';
import { retry } from '../support/waiting.ts';

export interface ImageRequest {
  role: 'worker' | 'control-plane';
  kubeletVersion: string;
  /** An image that the runtime lacks is a failure, and is not pulled. */
  verify: boolean;
}

const CHECK = 'Images';

type Found = { socket?: string; resources?: Resource[]; findings: Finding[] };

/** The images that a node of this role starts with, where a runtime is running to hold them. */
export async function findImages(run: Run, config: Config, request: ImageRequest): Promise<Found> {
  const policy = nodeDocumentOf(config).nodeRegistration ?? {};
  const socket = (await run.host.initSystem()) && (await findRuntime(run, config, request.kubeletVersion));
  if (!socket)
    return { findings: [unknown(CHECK, 'No container runtime is running, so images are neither checked nor pulled')] };
  if (typeof socket !== 'string') return { findings: [socket] };

  const { images, missing } = await withRuntime(run, socket, async (cri) => {
    const images = imagesFor(config, request, await runtimePauseImage(cri));
    const present = await Promise.all(images.map((image) => cri.hasImage(image)));
    return { images, missing: images.filter((_, index) => !present[index]) };
  });
  const mayPull = !request.verify && policy.imagePullPolicy !== 'Never';
  const lacking = (image: string): Finding =>
    fail(CHECK, `The runtime lacks ${image}`, "Import it, or let 'nodeboot bake' pull it.");
  if (!mayPull && missing.length > 0) return { socket, findings: missing.map(lacking) };
  const registries = await resolveRegistries(run, config, { isImage: true });
  return {
    socket,
    resources: mayPull ? [resource('image', 'images', { socket, images, policy, registries })] : [],
    findings: [pass(CHECK, `The runtime ${missing.length > 0 ? 'gets' : 'has'} ${images.join(', ')}`)],
  };
}

/** Undefined when none is running. One that is slow is waited for, and one that is broken is a failure. */
function findRuntime(run: Run, config: Config, version: string): Promise<string | Finding | undefined> {
  return retry(run, async () => {
    const { facts, findings } = await detectRunningRuntime(run.host, nodeSpecOf(config).given, version);
    const socket = facts.criSocket.value;
    const failure = findings.find(({ check, outcome }) => check === 'CRI' && outcome === 'fail');
    if (!failure) return isDockershim(socket) ? undefined : socket;
    if (/^No container runtime|nothing listens there|^'docker info'/.test(failure.message)) return undefined;
    if (failure.transient) throw new RetryableError('PREFLIGHT_FAILED', `[CRI] ${failure.message}`, failure.hint ?? '');
    return failure;
  });
}

function imagesFor({ documents }: Config, { role, kubeletVersion }: ImageRequest, pause: string | undefined): string[] {
  const given = documents.ClusterConfiguration ?? {};
  if (role === 'control-plane')
    return imagesOf(withDefaults(given, kubeletVersion)).map(({ name, image }) => (name === 'pause' && pause) || image);
  // A worker may be of a version for which nodeboot makes no control plane.
  const { imageRepository, kubernetesVersion, proxy } = withDefaults(given, kubeletVersion);
  const kubeProxy = `${imageRepository}/kube-proxy:${kubernetesVersion.replace('+', '_')}`;
  return [...(proxy.disabled ? [] : [kubeProxy]), pause || pauseImage(kubeletVersion, imageRepository)];
}
