import type { Config } from '../config/config.ts';
import { plainMode } from '../config/mode.ts';
import { nodeSpecOf } from '../config/node-spec.ts';
import { runSpecOf } from '../config/run-spec.ts';
import { configuredCluster } from '../control-plane/configured.observe.ts';
import { type Context, type Result, type Run, recordChanges, runCommand } from '../engine/run.ts';
import { withEngine } from '../engine/session.ts';
import { enforce } from '../health/preflight.ts';
import { imagesOf } from '../manifests/images.ts';
import { RESOURCE_KINDS } from '../registry/kinds.ts';
import { imagesToPull, pullImages } from '../runtime/image.kind.ts';
import { detectRunningRuntime } from '../runtime/runtime.observe.ts';
import type { Fact } from '../support/findings.ts';
import { STATE_FILE } from '../support/paths.ts';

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
    await setUpRegistries(run, config, facts.criSocket);
    const policy = config.documents.InitConfiguration?.nodeRegistration ?? {};
    const due = await imagesToPull(run, socket, images, policy);
    const { pulled, findings: failures } = await pullImages(run, socket, due, policy);
    recordChanges(run, pulled);
    enforce(failures, run.reporter);
    return { images };
  });
}

/** Installers pull before their init. A node has its registries already, and only its own command changes them. */
async function setUpRegistries(run: Run, config: Config, socket: Fact): Promise<void> {
  if (!config.documents.NodebootConfiguration?.registries || (await run.host.target.stat(STATE_FILE))) return;
  const { observeRegistries } = await import('../runtime/registries/registries.observe.ts');
  await withEngine(run, RESOURCE_KINDS, plainMode('config images pull', []), async (session) =>
    session.converge(await observeRegistries(session, { config, socket, isLive: true })),
  );
}
