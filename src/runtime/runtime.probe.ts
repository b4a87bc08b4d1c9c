import { type Observation, type Probing, ask, failing, healthy } from '../health/probe.ts';
import { DEFAULT_CRI_SOCKET } from '../support/paths.ts';
import { excerpt } from '../support/text.ts';
import { identifyRuntime, restartCommand } from './hints.ts';
import { detectRunningRuntime } from './runtime.observe.ts';

export const socketOf = ({ subject }: Probing): string => subject.criSocket ?? DEFAULT_CRI_SOCKET;

const RECENT_MS = 300_000;

export async function probeRuntime(probing: Probing): Promise<Observation[]> {
  const { host, subject } = probing;
  const criSocket = subject.criSocket ? { value: subject.criSocket, source: 'the kubelet' } : undefined;
  const { value } = await ask(probing, () => detectRunningRuntime(host, { criSocket }));
  const service = identifyRuntime(socketOf(probing))?.service;
  if (!value) {
    const hint = service
      ? `Look at its log, then run ${await restartCommand(host, service)}. Pods go on running.`
      : 'Restart it.';
    return [failing(`The container runtime at ${socketOf(probing)} hangs: it takes calls, and answers none`, hint)];
  }
  const found = value.findings.find(({ check }) => check === 'CRI');
  if (found?.outcome !== 'fail') return [healthy(found?.message ?? `Docker answers for ${socketOf(probing)}`)];
  const line = service && (await ask(probing, () => lastError(probing, service))).value;
  return [failing(found.message + (line ? `. Its last error: ${excerpt(line)}` : ''), found.hint)];
}

/** What the runtime said if it gave up since it was last started. */
async function lastError({ host }: Probing, service: string): Promise<string | undefined> {
  const lines = (await (await host.initSystem())?.log(service, Date.now() - RECENT_MS)) ?? [];
  const last = lines.slice(lines.findLastIndex((line) => line.startsWith('Starting ')) + 1);
  return last.findLast((line) => line.startsWith(`${service}: `) || /level=fatal|Failed at step/.test(line));
}
