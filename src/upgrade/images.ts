// An upgrade or a rollback pulls the new images before it stops any pod.
import type { Run } from '../engine/run.ts';
import type { Session } from '../engine/session.ts';
import { runtimePauseImage, withRuntime } from '../runtime/connection.ts';
import { type PullPolicy, imagesToPull, pullImages } from '../runtime/image.kind.ts';
import { RetryableError, allow } from '../support/errors.ts';
import { type Finding, fail, pass, unknown, warn } from '../support/findings.ts';

const CHECK = 'ImagePull';

interface ImageNeeds {
  socket: string;
  images: string[];
  policy: PullPolicy;
}

/** Pulls the images that are missing. A dry run only looks for them. */
export const checkImages = async (run: Session, needs: ImageNeeds): Promise<Finding[]> =>
  // Whether a runtime answers is for another check to say.
  (await findImages(run, needs).catch(allow((error) => error instanceof RetryableError))) ?? [];

async function findImages(run: Session, { socket, images, policy }: ImageNeeds): Promise<Finding[]> {
  const pause = await withRuntime(run, socket, runtimePauseImage);
  const all = [...new Set([...images, ...(pause ? [pause] : [])])];
  const missing = await imagesToPull(run, socket, all, {});
  const ofPause = pause && !missing.includes(pause) ? await checkPinned(run, socket, pause) : [];
  const lacking = (image: string): string => `The runtime lacks ${image}`;
  if (policy.imagePullPolicy === 'Never')
    return [...missing.map((image) => fail(CHECK, lacking(image), 'Import it, or allow pulls.')), ...ofPause];

  const due = policy.imagePullPolicy === 'Always' ? [...new Set([...images, ...missing])] : missing;
  const perform = () => pullImages(run, socket, due, policy);
  const [pulls] = await run.perform([{ action: 'pull', target: due.join(', '), hidden: true, perform }]);
  if (!pulls && missing.length > 0)
    return [unknown(CHECK, `The runtime will first pull ${missing.join(', ')}`), ...ofPause];
  const hint = 'Check that the runtime can reach the registry, or import the image.';
  const failures = (pulls?.findings ?? []).map((finding) => ({ ...finding, hint }));
  return [
    ...(failures.length > 0 || all.length === 0 ? failures : [pass(CHECK, `The runtime has ${all.join(', ')}`)]),
    ...ofPause,
  ];
}

async function checkPinned(run: Run, socket: string, pause: string): Promise<Finding[]> {
  if (await withRuntime(run, socket, (cri) => cri.isPinned(pause))) return [];
  const message = `${pause} is not pinned. Once the kubelet has collected it, no pod starts until it is pulled again`;
  return [warn('SandboxImage', message, `Run: ctr -n k8s.io images label ${pause} io.cri-containerd.pinned=pinned`)];
}
