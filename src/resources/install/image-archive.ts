import type { Kind, Resource, Step } from '../../engine/resource.ts';
import { complaintOf } from '../../host/exec.ts';
import { IMAGE_ARCHIVE } from '../../install/store.ts';
import { NodebootError } from '../../support/errors.ts';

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
      step.reporter.step(`Importing ${images.length} ${images.length === 1 ? 'image' : 'images'}`);
      await runCtr(step, ctr, ['import', IMAGE_ARCHIVE]);
      for (const image of images) await runCtr(step, ctr, ['label', image, PINNED]);
    }),
};

async function runCtr({ host, signal }: Step, ctr: string, args: string[]): Promise<void> {
  const result = await host.exec.run(ctr, ['--namespace=k8s.io', 'images', ...args], { timeoutMs: 0, signal });
  if (result.exitCode === 0) return;
  const [cause, hint] = signal.aborted
    ? ['it was not done in time', 'Allow more time with --timeout.']
    : [complaintOf(result), "Check the free space in /var/lib/containerd, and 'journalctl -u containerd'."];
  throw new NodebootError('SERVICE_ERROR', `containerd did not ${args[0]} the bundle's images: ${cause}`, hint);
}
