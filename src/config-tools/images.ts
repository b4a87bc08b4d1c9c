import type { Config } from '../config/config.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { configuredCluster } from '../control-plane/configured.observe.ts';
import { type Context, type Result, recordChanges, runCommand } from '../engine/run.ts';
import { enforce } from '../health/preflight.ts';
import { imagesOf } from '../manifests/images.ts';
import { imagesToPull, pullImages } from '../runtime/image.kind.ts';
import { detectRunningRuntime } from '../runtime/runtime.observe.ts';

export async function listImages(config: Config, context: Context): Promise<{ images: string[] }> {
  return { images: imagesOf(await configuredCluster(config, context)).map(({ image }) => image) };
}

export function pullClusterImages(config: Config, context: Context): Promise<Result & { images: string[] }> {
  return runCommand(context, runSpecOf(config).timeoutMs, async (run) => {
    const { images } = await listImages(config, run);
    const { facts, findings } = await detectRunningRuntime(run.host, nodeSpecOf(config).given);
    const ofRuntime = findings.filter(({ check }) => check === 'CRI');
    enforce(ofRuntime, run.reporter);
    const socket = facts.criSocket.value;
    const policy = config.documents.InitConfiguration?.nodeRegistration ?? {};
    const due = await imagesToPull(run, socket, images, policy);
    const { pulled, findings: failures } = await pullImages(run, socket, due, policy);
    recordChanges(run, pulled);
    enforce(failures, run.reporter);
    return { images };
  });
}
