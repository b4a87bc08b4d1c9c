import { parse } from 'smol-toml';
import type { Kind, Resource, Step } from '../../engine/resource.ts';
import { lastErrorLine } from '../../host/exec.ts';
import { runtimePauseImage, withRuntime } from '../../runtime/connection.ts';
import { digString } from '../../support/data.ts';
import { NodebootError } from '../../support/errors.ts';
import { CONTAINERD_CONFIG, DEFAULT_CRI_SOCKET } from '../../support/paths.ts';
import { IMAGE_ARCHIVE } from '../store.ts';
import { parseReference } from './image-reference.ts';
import { unfitBundle } from './read.observe.ts';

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
    const pause = (await runtimePauseImage(cri)) || (await askContainerdForPause(step));
    if (!pause || images.includes(parseReference(pause).name) || (await cri.hasImage(pause))) return;
    const own = images.find((image) => image.includes('/pause:')) ?? "the bundle's";
    throw unfitBundle(
      `containerd starts every pod with ${pause}, which is neither on this host nor in the bundle`,
      `In ${CONTAINERD_CONFIG}, set pinned_images.sandbox (sandbox_image before containerd 2) to ${own}, and restart containerd. Or make the bundle with --image ${pause}.`,
    );
  });

/**
 * The pause image of the containerd that runs as a service, which from 2.0 it does not tell over the CRI. The program
 * itself is asked, since the default differs by release. Undefined when it does not say.
 */
async function askContainerdForPause({ host }: Step): Promise<string | undefined> {
  const { pid } = (await (await host.initSystem())?.status('containerd')) ?? {};
  const { executable, args = [] } = (pid && (await host.system.process(pid))) || {};
  if (!executable) return undefined;
  // Its own options may name another config.
  const { exitCode, stdout } = await host.exec.run(executable, [...args.slice(1), 'config', 'dump']);
  if (exitCode !== 0) return undefined;
  const config = parse(stdout, { integersAsBigInt: 'asNeeded' });
  return digString(config, 'plugins', 'io.containerd.cri.v1.images', 'pinned_images', 'sandbox');
}

async function runCtr({ host, signal }: Step, ctr: string, args: string[]): Promise<void> {
  const result = await host.exec.run(ctr, ['--namespace=k8s.io', 'images', ...args], { timeoutMs: 0, signal });
  if (result.exitCode === 0) return;
  const [cause, hint] = signal.aborted
    ? ['it was not done in time', 'Allow more time with --timeout.']
    : [lastErrorLine(result), "Check the free space in /var/lib/containerd, and 'journalctl -u containerd'."];
  throw new NodebootError('SERVICE_ERROR', `containerd did not ${args[0]} the bundle's images: ${cause}`, hint);
}
