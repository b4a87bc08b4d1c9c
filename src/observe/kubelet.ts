import { isDeepStrictEqual } from 'node:util';
import type { Facts } from '../detect/facts.ts';
import { readCommandLine, readKubeletUnit } from '../detect/kubelet-unit.ts';
import type { ServiceStatus } from '../host/init-system.ts';
import { textsOf } from '../kubelet/command-line.ts';
import { formatFlag, toFlagMap } from '../kubelet/flag.ts';
import type { NodeRequest, ObservedNode } from '../render/inputs.ts';
import { kubeletFiles } from '../render/kubelet-files.ts';
import { renderKubelet } from '../render/kubelet.ts';
import type { Machine } from '../render/profile.ts';
import type { Run } from '../run/run.ts';
import type { Fact, Finding } from '../support/findings.ts';
import { KUBELET_CONFIG, KUBELET_ENV_FILE, KUBELET_UNIT, OPENRC_CONF, OPENRC_SCRIPT } from '../support/paths.ts';
import { sleep } from '../support/waiting.ts';

/** The running host, as far as it bears on the kubelet. */
export interface DetectedHost {
  facts: Facts;
  findings: Finding[];
  service?: ServiceStatus;
}

/** Renders the kubelet for this host, and finds what the init system will then run. */
export async function observeNode(
  run: Run,
  request: NodeRequest,
  host: DetectedHost,
  settings = request.existing.settings,
): Promise<ObservedNode> {
  const [{ target }, { facts, service }] = [run.host, host];
  const patcher = request.patches.length > 0 ? (await import('./patches.ts')).kubeletPatcher(run, request) : undefined;
  const machine = await measureHost(run, request);
  const kubelet = renderKubelet(request, { facts, settings, patcher, machine, reporter: run.reporter });
  run.result.flags = toFlagMap(kubelet.flags);
  const node = { ...request, name: facts.nodeName.value, kubelet, service };

  const found = facts.kubeletPath.value;
  // A kubelet on the PATH may lie in the very image that is being written.
  const program = found.startsWith(`${target.root}/`) ? found.slice(target.root.length) : found;
  const inputs = { program, standalone: request.role === 'standalone', config: await target.read(KUBELET_CONFIG) };
  if (facts.initSystem.value === 'openrc') {
    const [openRcScript, openRcConf] = await Promise.all([target.read(OPENRC_SCRIPT), target.read(OPENRC_CONF)]);
    const texts = [program, `--config=${KUBELET_CONFIG}`, ...kubelet.flags.map(formatFlag)];
    const words = texts.map((text) => ({ text, origin: KUBELET_ENV_FILE }));
    const command = { words, isExact: false, sources: [OPENRC_SCRIPT, OPENRC_CONF, KUBELET_ENV_FILE] };
    return { ...node, command, files: kubeletFiles(kubelet, { ...inputs, openRcScript, openRcConf }) };
  }

  const unit = (await readKubeletUnit(target)).find(({ path }) => path.endsWith('/kubelet.service'))?.content;
  const files = kubeletFiles(kubelet, { ...inputs, unit });
  const planned = files.filter((file) => 'content' in file);
  const { words, sources } = await readCommandLine(target, planned);
  // Specifiers such as %H are for systemd to fill in.
  const isExact = !words.some(({ text, origin }) => /\.(service|conf)$/.test(origin) && text.includes('%'));
  const withoutUnits = planned.filter(({ path }) => !path.startsWith(KUBELET_UNIT));
  const loaded = service?.exists && !service.needsReload ? (await readCommandLine(target, withoutUnits)).words : [];
  const reloadCanWait = isDeepStrictEqual(textsOf(loaded), textsOf(words));
  return { ...node, files, command: { words, isExact, sources }, reloadCanWait };
}

async function measureHost({ host, result }: Run, { config }: NodeRequest): Promise<Machine | undefined> {
  if ((config.documents.NodebootConfiguration?.reserve ?? 'none') === 'none') return undefined;
  const [cpus, memoryMiB] = [host.system.cpuCount(), Math.floor((await host.system.memory()).totalBytes / 2 ** 20)];
  const fact = (value: string): Fact => ({ value, source: 'the kernel' });
  result.facts = { ...result.facts, cpus: fact(String(cpus)), memory: fact(`${memoryMiB}Mi`) };
  return { cpus, memoryMiB };
}

/** A kubelet has shown within this time whether it will stay. */
export const PROBATION_MS = 8000;

/** Whether the init system keeps starting a kubelet that keeps exiting. One that is just back is watched. */
export async function isCrashLooping({ host, signal }: Run, service: ServiceStatus): Promise<boolean> {
  const { active, pid, restarts = 0 } = service;
  const startedAt = pid && (await host.system.process(pid))?.startedAt;
  if (!pid || !startedAt) return active;
  if (restarts >= 3 && Date.now() - startedAt < 60_000) return true;
  while (restarts > 0 && Date.now() - startedAt < PROBATION_MS) {
    await sleep(100, signal);
    if (!(await host.system.process(pid))) return true;
  }
  return false;
}
