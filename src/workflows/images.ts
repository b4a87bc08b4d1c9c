import type { Config } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { withDefaults } from '../control-plane/cluster.ts';
import { imagesOf } from '../control-plane/images.ts';
import { detectKubelet } from '../detect/kubelet.ts';
import { detectRunningRuntime } from '../detect/runtime.ts';
import { type Cri, CriError } from '../host/cri/cri.ts';
import { enforce } from '../preflight/preflight.ts';
import { NodebootError } from '../support/errors.ts';
import { type Finding, fail } from '../support/findings.ts';
import { TimedOut, sleep } from '../support/waiting.ts';
import { withRuntime } from './control-plane/runtime.ts';
import { type Context, type Result, type Run, recordChanges, runWorkflow } from './run.ts';

/** The images of the cluster that the config describes. */
export async function listImages(config: Config, { host }: Context): Promise<{ images: string[] }> {
  const given = config.documents.ClusterConfiguration ?? {};
  const kubelet = given.kubernetesVersion
    ? undefined
    : await detectKubelet(host, nodeSpecOf(config).given.kubeletVersion);
  if (kubelet?.findings.some(({ assumed }) => assumed)) throw noVersion();
  const cluster = withDefaults(given, kubelet?.facts.kubeletVersion.value ?? '');
  return { images: imagesOf(cluster).map(({ image }) => image) };
}

export const noVersion = (): NodebootError =>
  new NodebootError('USAGE', 'No kubelet is installed to take the version from', 'Name it with --kubernetes-version.');

export function pullClusterImages(config: Config, context: Context): Promise<Result & { images: string[] }> {
  return runWorkflow(context, runSpecOf(config).timeoutMs, async (run) => {
    const { images } = await listImages(config, run);
    const { facts, findings } = await detectRunningRuntime(run.host, nodeSpecOf(config).given);
    enforce(
      findings.filter(({ check }) => check === 'CRI'),
      run.reporter,
    );
    const policy = config.documents.InitConfiguration?.nodeRegistration ?? {};
    enforce(await pullImages(run, facts.criSocket.value, images, policy), run.reporter);
    return { images };
  });
}

/** As in kubeadm's nodeRegistration, except that pulls overlap unless they are asked not to. */
export interface PullPolicy {
  imagePullPolicy?: 'Always' | 'IfNotPresent' | 'Never';
  imagePullSerial?: boolean;
}

/** Pulls the images that the policy asks for, and gives a failed finding for each that it could not. */
export async function pullImages(run: Run, socket: string, images: string[], policy: PullPolicy): Promise<Finding[]> {
  if (images.length === 0 || policy.imagePullPolicy === 'Never') return [];
  return withRuntime(run, socket, async (cri) => {
    const present = await Promise.all(
      images.map(async (image) => policy.imagePullPolicy !== 'Always' && cri.hasImage(image)),
    );
    const missing = images.filter((_, index) => !present[index]);
    const findings: Finding[] = [];
    let done = 0;
    for (const batch of policy.imagePullSerial ? missing.map((image) => [image]) : [missing]) {
      const pullOne = async (image: string): Promise<void> => {
        run.reporter.step(`Pulling ${image}`);
        const failure = await pull(run, cri, image);
        if (failure) return void findings.push(failure);
        run.reporter.step(`Pulled ${image} (${++done} of ${missing.length})`);
        recordChanges(run, [{ action: 'pull', target: image }]);
      };
      await run.timed('images', () => Promise.all(batch.map(pullOne)));
    }
    return findings;
  });
}

const ATTEMPTS = 3;

async function pull({ signal }: Run, cri: Cri, image: string): Promise<Finding | undefined> {
  for (let attempt = 1; ; attempt++) {
    try {
      if (attempt > 1) await sleep(500, signal);
      await cri.pullImage(image, signal);
      return undefined;
    } catch (error) {
      if (error instanceof TimedOut)
        return fail('ImagePull', `${image} was not pulled by the deadline`, 'Allow more time with --timeout.');
      if (!(error instanceof CriError)) throw error;
      const hint = 'Check that the runtime can reach the registry, or name a mirror with --image-repository.';
      if (attempt === ATTEMPTS) return fail('ImagePull', `Cannot pull ${image}: ${error.message}`, hint);
    }
  }
}
