import type { Config } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { withDefaults } from '../control-plane/cluster.ts';
import { imagesOf } from '../control-plane/images.ts';
import { detectKubelet, noVersion } from '../detect/kubelet.ts';
import { detectRunningRuntime } from '../detect/runtime.ts';
import { enforce } from '../preflight/preflight.ts';
import { imagesToPull, pullImages } from '../resources/image.ts';
import { type Context, type Result, recordChanges, runCommand } from '../run/run.ts';

/** The images of the cluster that the config describes. */
export async function listImages(config: Config, { host }: Context): Promise<{ images: string[] }> {
  const given = config.documents.ClusterConfiguration ?? {};
  const { kubeletVersion } = nodeSpecOf(config).given;
  const kubelet = given.kubernetesVersion ? undefined : await detectKubelet(host, kubeletVersion);
  if (kubelet?.findings.some(({ assumed }) => assumed)) throw noVersion();
  const cluster = withDefaults(given, kubelet?.facts.kubeletVersion.value ?? '');
  return { images: imagesOf(cluster).map(({ image }) => image) };
}

export function pullClusterImages(config: Config, context: Context): Promise<Result & { images: string[] }> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const { images } = await listImages(config, run);
    const { facts, findings } = await detectRunningRuntime(run.host, nodeSpecOf(config).given);
    const ofRuntime = findings.filter(({ check }) => check === 'CRI');
    enforce(ofRuntime, run.reporter);
    const [socket, policy] = [facts.criSocket.value, config.documents.InitConfiguration?.nodeRegistration ?? {}];
    const due = await imagesToPull(run, socket, images, policy);
    const { pulled, findings: failures } = await pullImages(run, socket, due, policy);
    recordChanges(run, pulled);
    enforce(failures, run.reporter);
    return { images };
  });
}
