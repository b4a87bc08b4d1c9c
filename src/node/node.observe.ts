import { isDeepStrictEqual } from 'node:util';
import type { Resource } from '../engine/resource.ts';
import type { Run } from '../engine/run.ts';
import { textsOf } from '../kubelet/command-line.ts';
import { flagValue, formatFlag, toFlagMap } from '../kubelet/flag.ts';
import { readCommandLine, readKubeletUnit, readOwnSettings } from '../state/kubelet-command.observe.ts';
import { BALANCER_SERVER, hasLocalBalancer } from '../support/balancer-address.ts';
import type { Fact } from '../support/findings.ts';
import {
  BALANCER_DROP_IN,
  BALANCER_FILE,
  KUBELET_CONFIG,
  KUBELET_ENV_FILE,
  KUBELET_UNIT,
  OPENRC_CONF,
  OPENRC_SCRIPT,
  REGISTRIES_FILE,
} from '../support/paths.ts';
import type { DetectedHost } from './detect/host.observe.ts';
import { kubeletFiles } from './files.render.ts';
import type { KubeletSettings, NodeRequest, ObservedNode } from './inputs.ts';
import { type KubeletInputs, renderKubelet } from './kubelet-settings.render.ts';

/** Renders the kubelet for this host, and finds what the init system will then run. */
export async function observeNode(
  run: Run,
  request: NodeRequest,
  host: DetectedHost,
  settings = request.existing.settings,
): Promise<ObservedNode> {
  const { target } = run.host;
  const { facts, service } = host;
  const patch =
    request.patches.length > 0 ? (await import('./patches.observe.ts')).kubeletPatcher(run, request) : undefined;
  const reserve = await measureForReserve(run, request);
  const kubelet = renderKubelet(request, { facts, settings, patch, reserve, reporter: run.reporter });
  run.result.flags = toFlagMap(kubelet.flags);
  const registries = await registriesOf(run, request, kubelet);
  const balancer = await balancerOf(run, request, kubelet);
  const node = { ...request, name: facts.nodeName.value, kubelet, registries, balancer, service };
  const ofBalancer = typeof balancer === 'object' ? balancer.files : [];

  const found = facts.kubeletPath.value;
  // A kubelet on the PATH may lie in the very image that is being written.
  const program = found.startsWith(`${target.root}/`) ? found.slice(target.root.length) : found;
  const inputs = { program, standalone: request.role === 'standalone', config: await target.read(KUBELET_CONFIG) };
  if (facts.initSystem.value === 'openrc') {
    const [openRcScript, openRcConf] = await Promise.all([target.read(OPENRC_SCRIPT), target.read(OPENRC_CONF)]);
    const texts = [program, `--config=${KUBELET_CONFIG}`, ...kubelet.flags.map(formatFlag)];
    const words = texts.map((text) => ({ text, origin: KUBELET_ENV_FILE }));
    const command = { words, isExact: false, sources: [OPENRC_SCRIPT, OPENRC_CONF, KUBELET_ENV_FILE] };
    return {
      ...node,
      command,
      files: [...kubeletFiles(kubelet, { ...inputs, openRcScript, openRcConf }), ...ofBalancer],
    };
  }

  const unit = (await readKubeletUnit(target)).find(({ path }) => path.endsWith('/kubelet.service'))?.content;
  const files = [...kubeletFiles(kubelet, { ...inputs, unit }), ...ofBalancer];
  const kept =
    request.config.documents.NodebootConfiguration?.keepKubeletCommand &&
    (await withOwnCommand(run, { ...node, files }));
  if (kept) return kept;
  const command = await readCommandLine(target, files);
  const withoutUnits = files.filter(({ path }) => !path.startsWith(KUBELET_UNIT));
  const loaded = service?.exists && !service.needsReload ? (await readCommandLine(target, withoutUnits)).words : [];
  // systemd reads a unit that is new to it by itself.
  const reloadCanWait = service?.exists === false || isDeepStrictEqual(textsOf(loaded), textsOf(command.words));
  return { ...node, files, command, reloadCanWait };
}

/** A balancer outlasts the run that takes the kubelet off it, since that run and kube-proxy may still be using it. */
async function balancerOf(
  run: Run,
  request: NodeRequest,
  { facts, settings }: KubeletSettings,
): Promise<ObservedNode['balancer']> {
  if (hasLocalBalancer(settings.clusterConfig) || request.existing.identity?.access.server === BALANCER_SERVER)
    return (await import('./balancer.observe.ts')).observeBalancer(run, request, facts.initSystem.value);
  return (await run.host.target.stat(BALANCER_FILE)) && 'unwanted';
}

/** A node that has never been given the field keeps what its machine image has. */
async function registriesOf(run: Run, request: NodeRequest, { facts, flags }: KubeletSettings): Promise<Resource[]> {
  const { config, isLive, installing, existing, spec } = request;
  if (!config.documents.NodebootConfiguration?.registries && !(await run.host.target.stat(REGISTRIES_FILE))) return [];
  const { observeRegistries } = await import('../runtime/registries/registries.observe.ts');
  return observeRegistries(run, {
    config,
    isLive,
    socket: facts.criSocket,
    isInstalling: installing?.facts.criSocket !== undefined,
    kubeletFolder: flagValue(flags, 'root-dir'),
    ignoredChecks: existing.state?.cluster ? undefined : spec.ignoredChecks,
  });
}

/** For `keepKubeletCommand`. Undefined unless the host's unit has a command of its own. */
async function withOwnCommand(run: Run, node: Omit<ObservedNode, 'command'>): Promise<ObservedNode | undefined> {
  const { target } = run.host;
  const files = node.files.filter(({ path }) => !path.startsWith(KUBELET_UNIT) || path === BALANCER_DROP_IN);
  const command = await readCommandLine(target, files);
  const own = await readOwnSettings(target, command);
  if (!own) return undefined;

  const { extraArgs, taints = [] } = node.spec;
  if (extraArgs.length > 0 || (node.role === 'worker' && taints.length > 0)) {
    run.reporter.warn(
      `${command.words[0]?.origin} gives the kubelet flags of its own, so extra args and taints do not reach it.`,
      'SETTING_OUTRANKED',
    );
  }
  run.result.flags = toFlagMap(own.flags);
  // Installers replace a worker's kubelet without calling kubeadm, and flags that nothing reads cannot be out of date.
  const unread = command.sources.includes(KUBELET_ENV_FILE) ? undefined : await target.read(KUBELET_ENV_FILE);
  const kept = files.map((file) => (unread && file.path === KUBELET_ENV_FILE ? { ...file, content: unread } : file));
  return { ...node, kubelet: { ...node.kubelet, ...own }, files: kept, command };
}

async function measureForReserve({ host, result }: Run, { config }: NodeRequest): Promise<KubeletInputs['reserve']> {
  const formula = config.documents.NodebootConfiguration?.reserve ?? 'none';
  if (formula === 'none') return undefined;
  const cpus = await host.system.cpuCount();
  const memoryMiB = Math.floor((await host.system.memory()).totalBytes / 2 ** 20);
  const fact = (value: string): Fact => ({ value, source: 'the kernel' });
  result.facts = { ...result.facts, cpus: fact(String(cpus)), memory: fact(`${memoryMiB}Mi`) };
  return { formula, cpus, memoryMiB };
}
