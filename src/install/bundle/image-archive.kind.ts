import { CONTAINERD_CONFIG } from '../../runtime/containerd-config.observe.ts';
import { askContainerdForPause } from '../containerd-pause.observe.ts';
import type { Kind, Resource, Step } from '../../engine/resource.ts';
import { lastErrorLine } from '../../host/exec.ts';
import { parseReference } from './image-reference.ts';
import { unfitBundle } from './read.observe.ts';
import { IMAGE_ARCHIVE } from '../store.ts';
import { NodebootError } from '../../support/errors.ts';
import { DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import { runtimePauseImage } from '../../runtime/image.kind.ts';
import { withRuntime } from '../../runtime/connection.ts';

/** containerd holds a bundle's images, pinned. The CRI has no call for either, so this takes `ctr`. */
export interface ImageArchive extends Resource {
  ctr: string;
  /** Those that it was seen to lack, or to hold unpinned. */
  images: string[];
}

// The kubelet's garbage collection spares an image with this label. `import` can set it only from containerd 2.0.
const PINNED = 'io.cri-containerd.pinned=pinned';

export const kind: Kind<ImageArchive> = {
  scope: 'host',
  compare: ({ images }) => Promise.resolve(images.map((target) => ({ action: 'import', target }))),
  apply: ({ ctr, images }, _, step) =>
    step.timed('import', async () => {
      await requirePauseImage(step, images);
      step.reporter.step(`Importing ${images.length} ${images.length === 1 ? 'image' : 'images'}`);
      await runCtr(step, ctr, ['import', IMAGE_ARCHIVE]);
      for (const image of images) await runCtr(step, ctr, ['label', image, PINNED]);
    }),
};

/** A config that is the user's may ask for another pause image than the bundle's, and then no pod would start. */
const requirePauseImage = (step: Step, images: string[]): Promise<void> =>
  withRuntime(step, DEFAULT_CRI_SOCKET, async (cri) => {
    const pause = (await runtimePauseImage(cri)) || (await askContainerdForPause(step.host));
    if (!pause || images.includes(parseReference(pause).name) || (await cri.hasImage(pause))) return;
    const own = images.find((image) => image.includes('/pause:')) ?? "the bundle's";
    throw unfitBundle(
      `containerd starts every pod with ${pause}, which is neither on this host nor in the bundle`,
      `In ${CONTAINERD_CONFIG}, set pinned_images.sandbox (sandbox_image before containerd 2) to ${own}, and restart containerd. Or make the bundle with --image ${pause}.`,
    );
  });

async function runCtr({ host, signal }: Step, ctr: string, args: string[]): Promise<void> {
  const result = await host.exec.run(ctr, ['--namespace=k8s.io', 'images', ...args], { timeoutMs: 0, signal });
  if (result.exitCode === 0) return;
  const [cause, hint] = signal.aborted
    ? ['it was not done in time', 'Allow more time with --timeout.']
    : [lastErrorLine(result), "Check the free space in /var/lib/containerd, and 'journalctl -u containerd'."];
  throw new NodebootError('SERVICE_ERROR', `containerd did not ${args[0]} the bundle's images: ${cause}`, hint);
}
