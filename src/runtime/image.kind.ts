import type { Change, Kind, Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { enforce, ignoreFailures, requireSoundImage } from '../health/preflight.ts';
import { type Cri, CriError, type PullLogin } from '../host/cri/cri.ts';
import { allow, allowCode, RetryableError } from '../support/errors.ts';
import { type Finding, fail } from '../support/findings.ts';
import { TimedOut, sleep } from '../support/waiting.ts';
import { withRuntime } from './connection.ts';
import { readRegistriesRecord } from './registries/record.ts';
import { type Registries, loginsFor, registryOf } from './registries/registries.ts';

/** As in kubeadm's nodeRegistration, except that pulls overlap unless they are asked not to. */
export interface PullPolicy {
  imagePullPolicy?: 'Always' | 'IfNotPresent' | 'Never';
  imagePullSerial?: boolean;
}

/** Images that the container runtime holds. */
export interface Images extends Resource {
  socket: string;
  images: string[];
  policy: PullPolicy;
  /** A failed pull is a failed preflight check. Without these it is a machine image's, which none can ignore. */
  ignoredChecks?: string[];
  /** For a machine image, which keeps no login. By default they are the host's. */
  registries?: Registries;
}

export const kind: Kind<Images> = {
  scope: 'host',
  isPrerequisite: true,
  async compare({ socket, images, policy }, view) {
    // Whether a runtime answers is for preflight to say.
    const due = await imagesToPull(view, socket, images, policy).catch(
      allow((error) => error instanceof RetryableError),
    );
    return (due ?? []).map((target) => ({ action: 'pull', target }));
  },
  async apply({ socket, policy, ignoredChecks, registries }, changes, step) {
    const images = changes.map(({ target }) => target);
    const { pulled, findings } = await pullImages(step, socket, images, policy, registries);
    if (ignoredChecks) enforce(ignoreFailures(findings, ignoredChecks), step.reporter);
    else requireSoundImage(findings);
    return pulled;
  },
};

export async function imagesToPull(run: Run, socket: string, images: string[], policy: PullPolicy): Promise<string[]> {
  if (images.length === 0 || policy.imagePullPolicy === 'Never') return [];
  if (policy.imagePullPolicy === 'Always') return images;
  const present = await withRuntime(run, socket, (cri) => Promise.all(images.map((image) => cri.hasImage(image))));
  return images.filter((_, index) => !present[index]);
}

/** The pulls that were made, and a failed finding for each that could not be. */
type Pulls = { pulled: Change[]; findings: Finding[] };

export async function pullImages(
  run: Run,
  socket: string,
  images: string[],
  policy: PullPolicy,
  given?: Registries,
): Promise<Pulls> {
  const registries =
    given ?? (await readRegistriesRecord(run.host.target).catch(allowCode('FILE_ERROR')))?.registries ?? {};
  const pulled: Change[] = [];
  const findings: Finding[] = [];
  const pullOne = async (image: string): Promise<void> => {
    run.reporter.step(`Pulling ${image}`);
    const failure = await withRuntime(run, socket, async (cri) =>
      pull(run, cri, image, await loginsToTry(cri, registries, image)),
    );
    if (failure) findings.push(failure);
    else run.reporter.step(`Pulled ${image} (${pulled.push({ action: 'pull', target: image })} of ${images.length})`);
  };
  for (const batch of policy.imagePullSerial ? images.map((image) => [image]) : [images]) {
    await run.timed('images', () => Promise.all(batch.map(pullOne)));
  }
  return { pulled, findings };
}

/** A pull takes one login. containerd gives it only to the server that it names, and others to the image's registry. */
async function loginsToTry(cri: Cri, registries: Registries, image: string): Promise<PullLogin[]> {
  const all = loginsFor(registries, image);
  const goesByServer = all.length > 0 && (await cri.version()).name === 'containerd';
  const safe = all.filter(({ host }) => goesByServer || host === registryOf(image));
  return safe.map(({ origin, login }) => ({ ...login!, serverAddress: origin }));
}

const ATTEMPTS = 3;

async function pull({ signal }: Run, cri: Cri, image: string, logins: PullLogin[]): Promise<Finding | undefined> {
  for (let attempt = 1; ; attempt++) {
    try {
      if (attempt > 1) await sleep(500, signal);
      await cri.pullImage(image, signal, logins[(attempt - 1) % logins.length]);
      return undefined;
    } catch (error) {
      if (error instanceof TimedOut)
        return fail('ImagePull', `${image} was not pulled by the deadline`, 'Allow more time with --timeout.');
      if (!(error instanceof CriError)) throw error;
      const hint = 'Check that the runtime can reach the registry, or name a mirror with --image-repository.';
      if (attempt >= Math.max(ATTEMPTS, logins.length))
        return fail('ImagePull', `Cannot pull ${image}: ${error.message}`, hint);
    }
  }
}
